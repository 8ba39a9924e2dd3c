package incident

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	reasonRemedyRunning = "RemedyRunning"
	containAgain        = "Once the other steps are Done, run purser contain again"
)

// Follows reports whether a record of this stream may change one of the incident's remedies.
func Follows(i *pb.Incident, stream string) bool {
	machine, id := fsm.SplitStream(stream)
	return !fsm.In(i, Closed) && slices.ContainsFunc(i.GetRemedies(), func(r *pb.Remedy) bool {
		if machine != class.Machine.Name() {
			return r.GetObject() == id
		}
		return (r.GetKind() == pb.Remedy_KIND_REVOKE || r.GetState() != Done) &&
			trust.ClassID(r.GetCluster(), r.GetSignerClass()) == id
	})
}

// Decide returns the incident's next step.
func Decide(i *pb.Incident, log Log, now time.Time) *fsm.Decision {
	d := &decider{starter: newStarter(log, i), holding: holding{}}
	changes := d.followAll()
	switch manual := In(i, NeedsPerson); {
	case len(changes) > 0:
		return fsm.Emit(append(fsm.Under(i.GetConsent(), d.events), update(i, changes))...)
	case len(In(i, Running)) > 0:
		return fsm.Await(cmp.Or(d.wait.GetReason(), reasonRemedyRunning), d.wait.GetMessage())
	case len(manual) > 0:
		return fsm.Await(NeedsPerson, manual[0].GetDescription()+". "+manual[0].GetMessage()).Until(now.Add(fsm.UntilWoken))
	case fsm.In(i, Open):
		return fsm.Emit(event(i.GetId(), eventContain, nil))
	}
	return &fsm.Decision{}
}

type decider struct {
	*starter
	remedies []*pb.Remedy
	// wait is that of the first remedy that is running or, better, of the first that says what it waits for.
	wait    *pb.Wait
	holding holding
}

// holding remembers, by id, which incidents hold.
type holding map[string]bool

// holds reports whether an incident is Contained, and is not about to reopen for a record that it has yet to see.
func (h holding) holds(i *pb.Incident, log Log) bool {
	if _, known := h[i.GetId()]; !known {
		d := &decider{starter: newStarter(log, i), holding: h}
		h[i.GetId()] = fsm.In(i, Contained) && len(d.followAll()) == 0
	}
	return h[i.GetId()]
}

func (d *decider) followAll() (changes []*pb.RemedyChange) {
	before := d.incident.GetRemedies()
	for _, r := range before {
		d.remedies = append(d.remedies, proto.CloneOf(r))
	}
	for _, r := range d.remedies { // not those that it adds
		d.follow(r)
	}
	for index, r := range d.remedies {
		if index >= len(before) || !proto.Equal(r, before[index]) {
			changes = append(changes, change(index, r))
		}
	}
	return changes
}

func (d *decider) running(r *pb.Remedy, what string, wait *pb.Wait) {
	r.State = Running
	if wait != nil && d.wait.GetReason() == "" {
		d.wait = &pb.Wait{Reason: wait.GetReason(), Message: what + ": " + wait.GetMessage()}
	} else if d.wait == nil {
		d.wait = &pb.Wait{Message: "waiting for " + what}
	}
}

func done(r *pb.Remedy) { r.State, r.Message = Done, "" }

func needsPersonf(r *pb.Remedy, format string, args ...any) {
	r.State, r.Message = NeedsPerson, fmt.Sprintf(format, args...)
}

func rejected(r *pb.Remedy, why string) { needsPersonf(r, "The block is Rejected: %s", why) }

// add starts a further remedy, unless the incident has one like it.
func (d *decider) add(r *pb.Remedy) {
	like := func(old *pb.Remedy) bool {
		return old.GetCluster() == r.GetCluster() && old.GetDescription() == r.GetDescription()
	}
	if !slices.ContainsFunc(d.remedies, like) {
		d.start(r, len(d.remedies), block.Ruling{})
		d.remedies = append(d.remedies, r)
	}
}

func (d *decider) follow(r *pb.Remedy) {
	switch r.GetKind() {
	case pb.Remedy_KIND_BLOCK, pb.Remedy_KIND_REPLACE_LEAF:
		d.followBlock(r, d.log.Block(r.GetObject()))
	case pb.Remedy_KIND_REVOKE:
		d.followRevocation(r, d.log.Pin(r.GetObject()))
	case pb.Remedy_KIND_ROTATE:
		d.followRotation(r, d.log.Rotation(r.GetObject()))
	case pb.Remedy_KIND_EARLIER_INCIDENT:
		d.followEarlier(r, d.log.Incident(r.GetObject()))
	}
}

func (d *decider) followEarlier(r *pb.Remedy, earlier *pb.Incident) {
	switch {
	case d.holding.holds(earlier, d.log):
		done(r)
	case fsm.In(earlier, Contained):
		d.running(r, "incident "+r.GetObject(), nil)
	default:
		needsPersonf(r, "It is now %s: see purser incident explain %s", earlier.GetState(), r.GetObject())
	}
}

func (d *decider) followBlock(r *pb.Remedy, b *pb.Block) {
	if b.GetLapses() > r.GetLapses() {
		r.Lapses, r.Message = b.GetLapses(), b.GetMessage()
		d.distrustLeaves(r.GetCluster())
	}
	// A member's login is blocked until an admin is satisfied, and its leaked credential has a block of its own.
	served := b.GetTarget().GetLogin() ||
		r.GetTarget().GetUntil() != nil && b.GetEndTime().AsTime().After(r.GetTarget().GetUntil().AsTime())
	switch {
	case fsm.In(b, block.Rejected):
		rejected(r, b.GetMessage())
	case fsm.In(b, block.Lifted) && (!served || !block.Settled(b)):
		needsPersonf(r, "Block %s was lifted, so the credential may work again: run purser contain again", b.GetId())
	case fsm.In(b, block.Expired) && !block.Settled(b):
		done(r)
		d.add(endSessions(r, b.GetTarget(), "the credential expired before block "+b.GetId()+" was proven"))
	case !block.Settled(b):
		d.running(r, "block "+b.GetId(), b.GetWait())
	case len(b.GetOpenNodes()) > 0:
		needsPersonf(r, "The API servers deny it, but it may still work on the kubelet of %s. Restart each of those "+
			"kubelets, and see that its authorization.mode is Webhook", strings.Join(b.GetOpenNodes(), ", "))
	case r.GetKind() == pb.Remedy_KIND_REPLACE_LEAF && !block.Ended(b):
		d.followLeaf(r)
	default:
		done(r)
	}
}

func (d *decider) followLeaf(r *pb.Remedy) {
	c := d.log.Class(trust.ClassID(r.GetCluster(), r.GetSignerClass()))
	switch {
	case r.GetState() == Done:
		done(r)
	case predatesRestore(c, r):
		done(r)
		d.add(lostLeaves(r))
	case class.LeafReplaced(c, r.GetLeafSecret(), r.GetTarget().GetId()):
		done(r)
	default:
		d.running(r, "a new leaf in Secret "+r.GetLeafSecret(), c.GetWait())
	}
}

func predatesRestore(c *pb.Class, r *pb.Remedy) bool {
	return r.GetKind() == pb.Remedy_KIND_REPLACE_LEAF && class.PredatesReset(c, r.GetLeafSecret(), r.GetTarget().GetId())
}

// lostLeaves asks for a new plan, since only the cluster knows what the holder can read, and a revocation may need an
// approval that this incident did not.
func lostLeaves(r *pb.Remedy) *pb.Remedy {
	return &pb.Remedy{
		Kind: pb.Remedy_KIND_MANUAL, Credential: r.GetCredential(), Exposure: true, Cluster: r.GetCluster(),
		SignerClass: r.GetSignerClass(), Message: containAgain,
		Description: fmt.Sprintf("The holder may have read leaves of class %s that a restore has lost", r.GetSignerClass()),
	}
}

func endSessions(r *pb.Remedy, of *pb.BlockTarget, why string) *pb.Remedy {
	target := &pb.BlockTarget{Kind: block.Sessions, User: of.GetUser(), Kubelets: of.GetKubelets()}
	return &pb.Remedy{
		Kind: pb.Remedy_KIND_BLOCK, Credential: r.GetCredential(), Exposure: r.GetExposure(), Cluster: r.GetCluster(),
		Target: target, Description: "End the open sessions, since " + why,
	}
}

// distrustLeaves is for a holder who was let in again, and may have read the leaves that replaced the first ones.
func (d *decider) distrustLeaves(cluster string) {
	for _, old := range d.remedies {
		if old.GetCluster() != cluster {
			continue
		}
		r, c := proto.CloneOf(old), d.log.Class(trust.ClassID(cluster, old.GetSignerClass()))
		r.Object, r.Lapses, r.Message, r.Exposure = "", 0, "", true
		switch {
		case predatesRestore(c, old):
			d.add(lostLeaves(old))
		case old.GetKind() == pb.Remedy_KIND_REPLACE_LEAF && class.LeafID(c, r.GetLeafSecret()) != r.GetTarget().GetId():
			leaf := trust.LeafSpec{CommonName: r.GetTarget().GetUser(), Groups: r.GetTarget().GetGroups()}
			r.Target = class.LeafTarget(c, leaf, class.LeafID(c, r.GetLeafSecret()))
			r.Description = fmt.Sprintf("Replace the leaf %s in Secret %s too, since the holder could read it while a "+
				"replica let it in", r.GetTarget().GetId(), r.GetLeafSecret())
			d.add(r)
		case old.GetKind() == pb.Remedy_KIND_REVOKE && d.log.Pin(old.GetObject()).GetLeavesSeq() > 0:
			r.Kind = pb.Remedy_KIND_MANUAL
			r.Description = fmt.Sprintf("The holder could read the new leaves of class %s while a replica let it in",
				r.GetSignerClass())
			r.Message = containAgain
			d.add(r)
		}
	}
}

func (d *decider) followRevocation(r *pb.Remedy, revoked *pb.Revocation) {
	id := r.GetObject()
	returns := class.Returns(d.log.Class(revocation.ClassID(revoked)), id)
	switch {
	case revoked.GetSuccessor() != "":
		r.Object = revoked.GetSuccessor()
	case !revocation.Machine.Final(fsm.State(revoked.GetState())):
		d.running(r, "revocation "+id, revoked.GetWait())
	case !fsm.In(revoked, revocation.Revoked):
		needsPersonf(r, "Revocation %s is %s: %s. Then run purser contain again",
			id, revoked.GetState(), revoked.GetEndMessage())
	case revocation.WayBack(revoked) != "":
		needsPersonf(r, "%s", revocation.WayBack(revoked))
	case d.isBack(revoked):
		r.Message = "a revoked signer has come back: see purser class list"
		d.running(r, "the proof that the replicas refuse it again", d.log.Class(revocation.ClassID(revoked)).GetWait())
	case r.GetState() == Running && r.GetMessage() != "", returns > r.GetLapses():
		done(r)
		r.Lapses = returns
		d.distrustLeaves(r.GetCluster())
		d.add(endSessions(r, r.GetTarget(),
			fmt.Sprintf("a signer of revocation %s has been back since step %d", id, len(d.remedies))))
	case revocation.SessionsRemain(revoked):
		done(r)
		d.add(endSessions(r, r.GetTarget(), "revocation "+id+" has left them open"))
	default:
		done(r)
	}
}

func (d *decider) isBack(revoked *pb.Revocation) bool {
	returned := d.log.Class(revocation.ClassID(revoked)).GetReturnedKeys()
	return slices.ContainsFunc(revoked.GetTargets(), func(t *pb.Target) bool {
		return slices.Contains(returned, t.GetCertificate().GetKeyId())
	})
}

func (d *decider) followRotation(r *pb.Remedy, rotated *pb.Rotation) {
	switch id := r.GetObject(); {
	case !rotation.Ended(rotated):
		d.running(r, "rotation "+id, rotated.GetWait())
	case !fsm.In(rotated, rotation.Rotated):
		needsPersonf(r, "Rotation %s is %s: %s. Then run purser contain again", id, rotated.GetState(), rotated.GetMessage())
	case rotated.GetPlan().GetOldCa().GetKeyId() != r.GetCaKeyId():
		needsPersonf(r, "Rotation %s has replaced another CA than this credential's: run purser contain again", id)
	case len(rotation.Caveats(rotated)) > 0:
		needsPersonf(r, "%s", strings.Join(rotation.Caveats(rotated), " "))
	default:
		done(r)
	}
}
