package accounts

import (
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

func TestAnAccountIsClosedOnlyWithApproval(t *testing.T) {
	w := newWorld(t, oneAccount+"\napprovals: [{actions: [close-account, block], clusterSelector: env=prod}]")
	w.await(first, account.Ready)
	approve := func(verb, state string) {
		t.Helper()
		before, err := w.Account(first).GetState(), w.do(verb, first)
		w.refused(err, "needs approval: Close account "+first)
		w.run(time.Minute)
		w.check(w.Account(first).GetState() == before, "it is %s with no approval", w.Account(first).GetState())
		_, id, _ := strings.Cut(err.Error(), "purser approve ")
		a, err := w.Approvals().Approve(servertest.As(ctx, "bob"), &pb.ApproveRequest{Id: id})
		w.check(err == nil && a.GetState() == state, "the approval gives %v, %v", a, err)
	}
	stop := w.refuse("CloseAccount", account.Denied, "AccessDeniedException")
	approve("close", "Done")
	w.await(first, account.Quarantined)
	stop()

	// An import can quarantine an account at this step too, so a retry is a way to close one.
	approve("retry", "Approved")
	w.steer("retry", first)
	w.await(first, account.Closed)
}

// A tenant's access must end at once, and the cleaning empties the account in any pool.
func TestAReleaseWaitsForNoApproval(t *testing.T) {
	w := newWorld(t, config(2, "size: 1, onRelease: close")+"\napprovals: [{actions: [close-account]}]")
	w.claim("c1", "acme")
	w.moveIn("c1")
	w.release("c1")
	w.await(first, account.Closed)
}
