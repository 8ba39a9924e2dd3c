package logwitness

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

// State is how a witness last answered.
type State string

// The states.
const (
	Pending   State = "Pending"
	Cosigning State = "Cosigning"
	// Failing is a witness that is down or slow, or whose answer is no good.
	Failing State = "Failing"
	// Unregistered is a witness that does not know the log's origin or its key.
	Unregistered State = "Unregistered"
	// Forked is a witness that has cosigned a history which this log does not extend.
	Forked State = "Forked"
)

// States lists them all.
var States = []State{Pending, Cosigning, Failing, Unregistered, Forked}

func failing(w *pb.LogWitness) bool { return State(w.GetState()) != Cosigning }

// peer is a witness with what this process knows of it.
type peer struct {
	Witness
	position
	status atomic.Pointer[pb.LogWitness]
}

// position is what is known under one origin.
type position struct {
	origin string
	// size is where the witness was last seen.
	size        uint64
	cosigned    *evidence.Checkpoint
	cosignature *evidence.Cosignature
	// fork lasts until the witness cosigns again, so that an outage does not end the alert.
	fork error
}

func newPeer(w Witness) *peer {
	p := &peer{Witness: w}
	p.status.Store(&pb.LogWitness{Id: w.Key.ID(), Url: w.URL, State: string(Pending), Problem: "it has not answered yet"})
	return p
}

// note publishes the outcome of a round, and logs a change of state.
func (p *peer) note(head *evidence.Checkpoint, key *evidence.Key, failure error, logger zerolog.Logger) *pb.LogWitness {
	refused, _ := errors.AsType[refusal](failure)
	if failure == nil || refused.state == Forked {
		p.fork = failure
	}
	before := p.status.Load()
	status, level, state := proto.CloneOf(before), zerolog.WarnLevel, Failing
	switch {
	case failure == nil:
		state, level, status.Problem = Cosigning, zerolog.InfoLevel, ""
		status.Size, status.CosignTime = head.Size, p.cosignature.GetTime()
	case p.fork != nil:
		state, level = Forked, zerolog.ErrorLevel
		status.Problem = fmt.Sprintf("the log has forked from what the witness knows: %v. Either the log was rolled back "+
			"or rewritten, or someone else has the signing key. Find out which, and record it with "+
			"purser restore --in-place", p.fork)
	case refused.state == Unregistered:
		state = Unregistered
		status.Problem = fmt.Sprintf("%v. Check its URL, and have its operator register the origin %s with the key %s",
			failure, head.Origin, key)
	case refused.state == Failing:
		status.Problem = refused.cause
	default: // an error of HTTP can quote what the witness has sent
		status.Problem = strings.ToValidUTF8(fmt.Sprintf("%.300v. Check the witness at %s", failure, p.URL), "\uFFFD")
	}
	if status.State = string(state); status.GetState() != before.GetState() {
		line := logger.WithLevel(level).Str("witness", status.GetId()).Str("state", status.GetState())
		if state == Cosigning {
			line.Str("origin", head.Origin).Msg("a log witness cosigns")
		} else {
			line.Str("problem", status.GetProblem()).Msg("a log witness does not cosign")
		}
	}
	p.status.Store(status)
	return status
}
