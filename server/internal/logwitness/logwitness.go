// Package logwitness has the event log's checkpoints cosigned, by C2SP's tlog-witness protocol.
//
// It only reads the log, and stores nothing: a witness says where it is, and cosigns the same checkpoint again. So
// nothing but a request for evidence ever waits for a witness.
package logwitness

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/fsm/diagnosis"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
)

// Witness is an entry of the config.
type Witness struct {
	// URL has no slash at its end.
	URL string
	Key *evidence.Witness
}

// Log is what the service needs of the projection.
type Log interface {
	Journal() *store.Journal
	Logbook() *pb.Logbook
}

// Service asks the witnesses in rounds, one round at a time. In a round, all of them get the same checkpoint.
type Service struct {
	log    Log
	signer *evidence.Signer
	logger zerolog.Logger
	client *http.Client
	pace   pace

	peers   atomic.Pointer[[]*peer]
	changed chan struct{}
	// turn is held during a round. It guards each peer's position.
	turn chan struct{}
	last atomic.Pointer[round]
}

type pace struct {
	// timeout is what a witness gets for one checkpoint.
	timeout time.Duration
	// gap is the least time between rounds that no caller waits for.
	gap time.Duration
	// retry and idle are the most: while a witness fails, and while none does.
	retry, idle time.Duration
}

// New returns a service with no witnesses.
func New(log Log, signer *evidence.Signer, logger zerolog.Logger) *Service {
	s := &Service{
		log: log, signer: signer, logger: logger, client: newClient(),
		pace:    pace{timeout: 5 * time.Second, gap: time.Second, retry: 10 * time.Second, idle: time.Minute},
		changed: make(chan struct{}, 1), turn: make(chan struct{}, 1),
	}
	s.peers.Store(new([]*peer))
	return s
}

// Set replaces the witnesses. A witness that stays keeps its state.
func (s *Service) Set(witnesses []Witness) {
	old, peers := *s.peers.Load(), make([]*peer, len(witnesses))
	for i, w := range witnesses {
		same := func(p *peer) bool { return p.URL == w.URL && p.Key.String() == w.Key.String() }
		if at := slices.IndexFunc(old, same); at >= 0 {
			peers[i] = old[at]
		} else {
			peers[i] = newPeer(w)
		}
	}
	s.peers.Store(&peers)
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Run keeps the witnesses up to date until ctx ends. Only the leader asks after each append, so that replicas
// seldom overtake each other at a witness.
func (s *Service) Run(ctx context.Context, leads func() bool) {
	defer s.client.CloseIdleConnections()
	ticker := time.NewTicker(s.pace.gap)
	defer ticker.Stop()
	var size uint64
	var due time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		case <-ticker.C:
			if time.Now().Before(due) && (!leads() || s.log.Journal().Size() == size) {
				continue
			}
		}
		size, due = s.log.Journal().Size(), time.Now().Add(s.pace.idle)
		if len(*s.peers.Load()) == 0 {
			continue
		}
		if _, err := s.ask(ctx, false); err != nil || slices.ContainsFunc(s.Status(), failing) {
			due = time.Now().Add(s.pace.retry)
		}
		ticker.Reset(s.pace.gap)
	}
}

// Checkpoint signs the log's head, with each cosignature that can be had in time, and a warning for each other.
func (s *Service) Checkpoint(ctx context.Context) (_ *evidence.Checkpoint, warnings []string, _ error) {
	if len(*s.peers.Load()) == 0 {
		c, err := s.signer.Checkpoint(s.log.Journal().Tree())
		return c, nil, err
	}
	r, err := s.ask(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	return r.checkpoint, r.warnings, nil
}

// Ask asks each witness now.
func (s *Service) Ask(ctx context.Context) (*pb.LogWitnesses, error) {
	r, err := s.ask(ctx, false)
	if err != nil {
		return nil, err
	}
	return &pb.LogWitnesses{Origin: r.checkpoint.Origin, VerifierKey: s.signer.Key().String(), Witnesses: s.Status()}, nil
}

// Status returns how each witness last answered. It never waits.
func (s *Service) Status() (all []*pb.LogWitness) {
	for _, p := range *s.peers.Load() {
		all = append(all, p.status.Load())
	}
	return all
}

// Checks is Status for purser doctor. No witness holds up a revocation, so none fails. s may be nil.
func (s *Service) Checks() (checks []*pb.Check) {
	if s == nil {
		return nil
	}
	for _, w := range s.Status() {
		check := &pb.Check{Status: diagnosis.Warning, Subject: "log witness " + w.GetId(), Message: w.GetProblem()}
		if !failing(w) {
			when := w.GetCosignTime().AsTime().Format(time.RFC3339)
			check.Status, check.Message = diagnosis.OK, fmt.Sprintf("it cosigned the log at size %d, at %s", w.GetSize(), when)
		}
		checks = append(checks, check)
	}
	return checks
}
