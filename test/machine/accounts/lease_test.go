package accounts

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

const day = 24 * time.Hour

func (w *world) lease(id string, ttl time.Duration) error {
	request := poolClaim(id, "acme")
	request.Ttl, w.model.TTLs[id] = durationpb.New(ttl), ttl
	return errOf(w.Claims().CreateClaim(ctx, request))
}

func (w *world) extend(id string, ttl time.Duration) error {
	return errOf(w.Claims().ExtendClaim(ctx, &pb.ExtendClaimRequest{Id: id, Ttl: durationpb.New(ttl)}))
}

// lastsFor checks that a claim is Ready for so long from now, and no longer.
func (w *world) lastsFor(id string, d time.Duration) {
	w.t.Helper()
	w.run(d - time.Second)
	w.check(w.Claim(id).GetState() == "Ready", "the claim is %v", w.Claim(id))
	w.run(2 * time.Second)
	w.check(w.Claim(id).GetState() != "Ready", "the claim is %v", w.Claim(id))
	w.check(!w.awaitClaim(id, claim.Released).GetUnclean(), "the claim is %v", w.Claim(id))
}

func TestALeaseEndsByItself(t *testing.T) {
	w := newWorld(t, oneAccount)
	w.must(w.lease("c1", time.Minute)) // the account takes longer than that to make
	w.must(w.lease("c1", time.Minute))
	w.refused(w.extend("c1", day), "only a Ready claim")
	w.refused(w.lease("c1", time.Hour), "for another request")
	w.refused(w.lease("c2", -time.Hour), "the ttl must be")
	w.model.TTLs["c1"] = time.Minute
	w.moveIn("c1")
	w.refused(w.extend("c1", time.Second), "give a longer one")
	w.must(w.extend("c1", day))
	w.must(w.Restart())
	w.lastsFor("c1", day)
}

func TestMaxTTLBindsOnlyLaterClaims(t *testing.T) {
	w := newWorld(t, config(4, "size: 3"))
	w.claim("before", "acme")
	w.must(w.lease("leased-before", time.Hour))
	w.moveIn("before")
	w.moveIn("leased-before")
	w.must(w.Reconfigure(config(4, "size: 3, maxTTL: 2h")))
	w.must(w.extend("leased-before", 30*day))
	w.refused(w.extend("before", day), "never expires")
	w.refused(w.lease("long", 3*time.Hour), "at most 2h0m0s")
	w.claim("after", "acme")
	w.claim("after", "acme")
	w.model.TTLs["after"] = 2 * time.Hour
	w.moveIn("after")
	w.refused(w.extend("after", 2*time.Hour+time.Second), "the maxTTL of pool p is 2h0m0s")
	w.lastsFor("after", 2*time.Hour)
	w.run(day)
	w.check(w.Claim("before").GetState() == "Ready" && w.Claim("leased-before").GetState() == "Ready",
		"an older claim has ended")
}

func TestAnOverdueClaimGetsADay(t *testing.T) {
	for name, c := range map[string]struct {
		upset func(*world)
		want  string
	}{
		"a start": {func(w *world) { w.Jump(2 * time.Hour); w.must(w.Restart()) }, "found overdue"},
		"a short restart": {func(w *world) {
			w.run(time.Hour - time.Second)
			w.Jump(w.Claim("c1").GetExpireTime().AsTime().Sub(w.Now()) + time.Second)
			w.must(w.Restart())
		}, "found overdue"},
		"a jump": {func(w *world) { w.run(time.Minute); w.Jump(365 * day) }, "found overdue"},
		"a restore": {func(w *world) {
			backup := w.backup()
			w.must(w.extend("c1", 30*day))
			w.restore(backup)
			w.steer("resume", first)
		}, "may have lost an extension"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, oneAccount)
			w.must(w.lease("c1", time.Hour))
			w.moveIn("c1")
			c.upset(w)
			w.run(0)
			w.has(w.Claim("c1").GetWarning(), c.want)
			w.lastsFor("c1", day)
		})
	}
}

func TestACleanedAccountCoolsDown(t *testing.T) {
	w := newWorld(t, config(2, "size: 1, coolDown: 6h"))
	w.claim("c1", "acme")
	w.moveIn("c1")
	w.release("c1")
	w.claim("c2", "acme")
	w.await(first, account.Ready)
	cleaned := w.Now()
	w.awaitWait(first, "CoolingDown")
	w.must(w.Restart())
	w.moveIn("c2")
	w.check(w.Now().Sub(cleaned) == 6*time.Hour, "it was claimed after %s", w.Now().Sub(cleaned))
}

func TestAnObjectCanAdoptAClaimUntilItsRelease(t *testing.T) {
	w := newWorld(t, oneAccount)
	adopt := func(id, state string) {
		t.Helper()
		w.check(w.Claim(id).GetState() == state, "the claim is %v", w.Claim(id))
		w.must(w.Append(claim.Adopt(w.Claim(id), &pb.ClaimObject{Name: "tenants/" + id, Uid: state})))
		w.check(w.Claim(id).GetObject().GetUid() == state && w.Claim(id).GetState() == state, "it is %v", w.Claim(id))
	}
	w.claim("c1", "acme")
	adopt("c1", "Pending")
	w.awaitClaim("c1", claim.Bound)
	adopt("c1", "Bound")
	w.awaitClaim("c1", claim.Ready)
	adopt("c1", "Ready")
	w.faulty = true
	w.must(errOf(w.Claims().CreateClaim(ctx, &pb.CreateClaimRequest{Id: "c2", LegalEntity: "acme",
		Access: &pb.ClaimAccess{StsRoleArn: "arn:aws:iam::111122223333:role/missing"}})))
	w.awaitClaim("c2", claim.Failed)
	adopt("c2", "Failed")
	w.release("c1")
	w.check(w.Append(claim.Adopt(w.Claim("c1"), &pb.ClaimObject{Uid: "late"})) != nil, "a released claim is adopted")
}
