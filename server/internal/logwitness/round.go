package logwitness

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/purser/purser/store/evidence"
)

// maxConflicts ends the talk with a witness that names a new size each time.
const maxConflicts = 8

// round is the result of asking each witness.
type round struct {
	peers      *[]*peer
	checkpoint *evidence.Checkpoint
	warnings   []string
	ended      time.Time
}

// errOvertaken says that another replica has shown the witness a later checkpoint of this log.
var errOvertaken = errors.New("other Purser replicas keep overtaking this one at the witness")

// ask returns a round that covers the log's present head. Callers that wait together share a round. With reuse, an
// earlier round will do if it has each cosignature.
func (s *Service) ask(ctx context.Context, reuse bool) (*round, error) {
	began, size := time.Now(), s.log.Journal().Size()
	if r := s.last.Load(); reuse && s.covers(r, size) && len(r.warnings) == 0 {
		return r, nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r := s.last.Load(); s.covers(r, size) && r.ended.After(began) {
		return r, nil
	}
	r, err := s.runRound(ctx)
	if err == nil {
		s.last.Store(r)
	}
	return r, err
}

func (s *Service) covers(r *round, size uint64) bool {
	return r != nil && r.peers == s.peers.Load() && r.checkpoint.Size >= size
}

func (s *Service) runRound(ctx context.Context) (*round, error) {
	r, began := &round{peers: s.peers.Load()}, time.Now()
	peers, failures := *r.peers, make([]error, len(*r.peers))
	for tries, again := 1, true; again; tries++ {
		var err error
		if r.checkpoint, err = s.signHead(ctx); err != nil {
			return nil, err
		}
		// The bounds keep a witness that only claims to be ahead from starving the others.
		mayRestart := func() bool { return tries < maxConflicts && time.Since(began) < s.pace.timeout }
		again = s.submitToAll(ctx, peers, r.checkpoint, failures, mayRestart)
	}
	if ctx.Err() != nil { // the caller has left, which says nothing about the witnesses
		return nil, ctx.Err()
	}
	head := r.checkpoint
	for i, p := range peers {
		if errors.Is(failures[i], context.DeadlineExceeded) {
			failures[i] = fmt.Errorf("it does not answer within %s", s.pace.timeout)
		}
		status := p.note(head, s.signer.Key(), failures[i], s.logger)
		if p.cosigned != nil && p.cosigned.Note == head.Note { // in this round or an earlier one
			r.checkpoint = r.checkpoint.With(p.cosignature)
		} else {
			r.warnings = append(r.warnings, fmt.Sprintf("log witness %s has not cosigned this evidence, "+
				"so it fails purser audit verify --witness: %s. Then fetch it again", status.GetId(), status.GetProblem()))
		}
	}
	r.ended = time.Now()
	return r, nil
}

// submitToAll gives up if a witness is ahead and the round may restart, since all must cosign the same checkpoint.
func (s *Service) submitToAll(
	ctx context.Context, peers []*peer, head *evidence.Checkpoint, failures []error, mayRestart func() bool,
) (restart bool) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var group sync.WaitGroup
	for i, p := range peers {
		group.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, s.pace.timeout)
			defer cancel()
			if failures[i] = s.submit(ctx, p, head); errors.Is(failures[i], errOvertaken) && mayRestart() {
				giveUp(errOvertaken)
			}
		})
	}
	group.Wait()
	return errors.Is(context.Cause(ctx), errOvertaken)
}

// signHead signs the log's head under the origin of its last restore.
func (s *Service) signHead(ctx context.Context) (*evidence.Checkpoint, error) {
	journal := s.log.Journal()
	for {
		tree, seq := journal.Tree(), s.log.Logbook().GetRestoreSeq()
		if seq == 0 {
			return s.signer.Checkpoint(tree)
		}
		if seq > tree.Size { // a state shows just before the tree has its record
			if err := journal.Wait(ctx, seq-1); err != nil {
				return nil, err
			}
			continue
		}
		for restore, err := range journal.Range(ctx, seq-1, seq) {
			if err != nil {
				return nil, err
			}
			return s.signer.CheckpointAs(evidence.OriginAfter(restore), tree)
		}
	}
}

// submit has one witness cosign a checkpoint, from whatever size the witness is at.
func (s *Service) submit(ctx context.Context, p *peer, head *evidence.Checkpoint) error {
	if p.origin != head.Origin {
		p.position = position{origin: head.Origin}
	}
	journal := s.log.Journal()
	prover := journal.Prover(ctx, head.Tree)
	for range maxConflicts {
		proof, err := prover.Extends(p.size)
		if err != nil {
			return unreadableLog(err)
		}
		cosignature, err := addCheckpoint(ctx, s.client, p.Witness, p.size, proof, head)
		known, isConflict := errors.AsType[conflict](err)
		switch size := uint64(known); {
		case err == nil:
			p.size, p.cosigned, p.cosignature = head.Size, head, cosignature
			return nil
		case !isConflict:
			return err
		case size == head.Size && p.size == head.Size: // the request had the right size, so the roots differ
			return refusal{Forked, fmt.Sprintf("it has cosigned %d other records", size)}
		case size <= head.Size:
			if p.cosigned != nil && size < p.cosigned.Size {
				s.logger.Warn().Str("witness", p.Key.ID()).Uint64("size", size).Uint64("cosigned", p.cosigned.Size).
					Msg("a log witness has forgotten what it cosigned, so it would have accepted a rewritten log")
			}
			p.size = size
		default:
			if err := journal.CatchUp(ctx); err != nil {
				return unreadableLog(err)
			}
			if has := journal.Size(); has < size {
				return refusal{Forked, fmt.Sprintf("it has cosigned %d records, and this log has only %d", size, has)}
			}
			p.size = size
			return errOvertaken
		}
	}
	return errors.New("it keeps answering 409 Conflict")
}

// unreadableLog is no fault of the witness.
func unreadableLog(err error) error {
	return refusal{Failing, "Purser cannot read its event log: " + err.Error()}
}
