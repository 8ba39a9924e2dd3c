package machine

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// TestApplyRefusesAnUnearnedRevoked edits true streams so that the table still allows them.
func TestApplyRefusesAnUnearnedRevoked(t *testing.T) {
	type stream = []*pb.Record
	without := func(events ...string) func(stream) stream {
		return func(s stream) stream {
			return slices.DeleteFunc(s, func(r *pb.Record) bool { return slices.Contains(events, r.GetEvent()) })
		}
	}
	inProof := func(edit func(*pb.Round)) func(stream) stream {
		return func(s stream) stream {
			edit(s[len(s)-1].GetRevocation().GetRound())
			return s
		}
	}
	answer := func(round *pb.Round, i int) *pb.Answer { return round.GetReplicas()[2].GetAnswers()[i] }
	graceful, emergency, witness := faultCases[0], faultCases[1], faultCases[2]
	for _, c := range []struct {
		of   faultCase
		edit func(stream) stream
		want string
	}{
		{graceful, without(), ""},
		{graceful, without("regenerate-leaves", "intend-prune", "prune"), "has not passed the prune"},
		{graceful, without("intend-prune"), "does not belong to the order"},
		{graceful, without("intend-signer"), "not the intended one"},
		{emergency, without("regenerate-leaves", "trust-signer"), "every other step"},
		{emergency, without("intend-prune", "prune-early", "regenerate-leaves"), "does not belong to the order"},
		{witness, without("confirm-witness"), "nothing shows that replica a:6443 has loaded"},
		{graceful, inProof(func(r *pb.Round) { r.Replicas = r.Replicas[:2] }), "exactly the recorded replicas"},
		{graceful, inProof(func(r *pb.Round) { r.Replicas[2] = r.Replicas[1] }), "exactly the recorded replicas"},
		{graceful, inProof(func(r *pb.Round) { r.Replicas[2].Answers = r.Replicas[2].Answers[:1] }),
			"nothing shows that replica c:6443"},
		{graceful, inProof(func(r *pb.Round) { answer(r, 0).Verdict = pb.Answer_VERDICT_UNKNOWN }),
			"replica c:6443 answers 201"},
		{graceful, inProof(func(r *pb.Round) { answer(r, 1).HttpStatus = 201 }), "still accepts the old signer"},
		{graceful, inProof(func(r *pb.Round) { answer(r, 1).HttpStatus = 403 }), "answers 403"},
		{graceful, inProof(func(r *pb.Round) { answer(r, 1).Probe = "never seen accepted" }),
			"nothing shows that replica c:6443"},
	} {
		w := newWorld(t, managed, 1)
		w.run(time.Second)
		c.of.prepare(w)
		w.must(w.revoke("r1", "ops", c.of.emergency))
		w.run(time.Second)
		state, err := refold(c.edit(slices.DeleteFunc(w.records, func(r *pb.Record) bool {
			return r.GetStream() != "revocation/r1"
		})))
		if c.want == "" && state != revocation.Revoked || c.want != "" &&
			(err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("it ends as %s with %v, want %q", state, err, c.want)
		}
	}
}

// refold gives the records the versions and states that follow from their events, and applies them.
func refold(records []*pb.Record) (fsm.State, error) {
	var stream fsm.Stream
	for _, r := range records {
		r = proto.CloneOf(r)
		machine := revocation.Machine
		if strings.HasPrefix(r.GetStream(), "block/") {
			machine = block.Machine
		} else if strings.HasPrefix(r.GetStream(), "rotation/") {
			machine = rotation.Machine
		}
		to, _ := machine.Next(stream.State(), r.GetEvent())
		r.StreamVersion, r.PrevSeq, r.FromState, r.ToState = stream.Version+1, stream.LastSeq, string(stream.State()),
			string(to)
		var err error
		if stream, err = catalog.All().Advance(stream, r); err != nil {
			return stream.State(), err
		}
	}
	return stream.State(), nil
}
