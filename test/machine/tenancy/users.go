package tenancy

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

// PoolClaim asks for an account of pool p. Its Secret has the claim's id as its name.
func PoolClaim(id, entity string) *pb.CreateClaimRequest {
	access := &pb.ClaimAccess{Secret: Namespace + "/" + id}
	return &pb.CreateClaimRequest{Id: id, Pool: "p", LegalEntity: entity, Access: access}
}

// Do runs a command that needs only the account's id.
func (m *Model) Do(verb, id string) (*pb.Account, error) {
	switch s, ctx := m.h.Accounts(), context.Background(); verb {
	case "pause":
		return s.PauseAccount(ctx, &pb.PauseAccountRequest{Id: id})
	case "resume":
		return s.ResumeAccount(ctx, &pb.ResumeAccountRequest{Id: id})
	case "retry":
		return s.RetryAccount(ctx, &pb.RetryAccountRequest{Id: id})
	case "rotate", "console":
		return s.RotateAccount(ctx, &pb.RotateAccountRequest{Id: id, Console: verb == "console"})
	case "close":
		return s.CloseAccount(ctx, &pb.CloseAccountRequest{Id: id})
	case "delete", "forget":
		return s.DeleteAccount(ctx, &pb.DeleteAccountRequest{Id: id, Forget: verb == "forget"})
	}
	panic(verb)
}

// Users makes a simulation's random requests. Each may fail, or be refused.
type Users struct {
	*Model
	Rand *rand.Rand
	// Answered returns the function that takes the answer to a request for a stream.
	Answered func(stream string) func(fsm.Snapshot, error)
	// Claims and Released have the ids that were asked for, whatever the answer.
	Claims, Released []string
}

func pick[T any](u *Users, choices []T) T { return choices[u.Rand.IntN(len(choices))] }

// Claim asks for an account for one of two legal entities.
func (u *Users) Claim() {
	request := PoolClaim(fmt.Sprint("c", len(u.Claims)), pick(u, []string{"acme", "acme", "bolt"}))
	if ttl := pick(u, []time.Duration{0, 0, 20 * time.Second, 10 * time.Minute}); ttl > 0 {
		request.Ttl, u.TTLs[request.GetId()] = durationpb.New(ttl), ttl
	}
	u.Claims = append(u.Claims, request.GetId())
	u.Answered(claim.Machine.Stream(request.GetId()))(u.h.Claims().CreateClaim(context.Background(), request))
}

// Release releases or extends any claim. One that has a tenant is twice as likely.
func (u *Users) Release() {
	id := pick(u, slices.Concat(u.Claims, slices.Sorted(maps.Keys(u.Tenants)), []string{"none"}))
	if u.TTLs[id] > 0 && u.Rand.IntN(2) == 0 {
		c, err := u.h.Claims().ExtendClaim(context.Background(),
			&pb.ExtendClaimRequest{Id: id, Ttl: durationpb.New(u.TTLs[id])})
		if u.Answered(claim.Machine.Stream(id))(c, err); err == nil {
			u.Extended[id] = c.GetExpireTime().AsTime()
		}
		return
	}
	u.Released = append(u.Released, id)
	delete(u.Tenants, id)
	u.Answered(claim.Machine.Stream(id))(u.h.Claims().ReleaseClaim(context.Background(), &pb.ReleaseClaimRequest{Id: id}))
}

// verbs repeats each by its weight. Closing and deleting are rare, since they use up the organisation's accounts.
var verbs = strings.Fields("pause pause pause rotate rotate rotate rotate console resume resume retry close delete")

// Steer sends a command to any account, or resumes all.
func (u *Users) Steer() {
	if u.Rand.IntN(5) < 2 {
		u.ResumeAll()
		return
	}
	u.send(pick(u, verbs), pick(u, append(u.accounts(), &pb.Account{Id: "none"})).GetId())
}

// ResumeAll resumes the pool and each paused account, and retries each account that has a problem.
func (u *Users) ResumeAll() {
	for _, a := range u.accounts() {
		if a.GetPaused() {
			u.send("resume", a.GetId())
		}
		if a.GetProblem().GetKind() == "ClaimTagDiffers" && u.isRewound(a) {
			u.send("forget", a.GetId()) // as the manual says
		} else if a.GetProblem() != nil {
			u.send("retry", a.GetId())
		}
	}
	u.Answered(pool.Machine.Stream("p"))(u.h.Pools().ResumePool(context.Background(), &pb.ResumePoolRequest{Id: "p"}))
}

func (u *Users) send(verb, id string) {
	u.Answered(account.Machine.Stream(id))(u.Do(verb, id))
}
