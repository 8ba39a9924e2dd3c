package signing

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/purser/purser/fsm/trust"
)

// This file tells which process has answered at an address. A session ticket resumes only where it was issued.

const (
	// confirmations is how often a process must answer when it is first seen at an address.
	// A balancer that picks one of two at random passes once in 4096 times.
	confirmations = 12
	// balancedFor is how long an address must stay with one process after it was seen to alternate.
	balancedFor = 30 * time.Second
	// These bound the addresses that are remembered for one cluster, and the processes for one address.
	maxAddresses, maxProcesses = 256, 4
)

type process struct {
	id     string
	ticket *ticket
}

type ticket = tls.ClientSessionState

// address is the processes that were seen at one address, the latest first.
type address struct {
	seen       []process
	alternated time.Time
}

// identify names the process behind each interview that has tickets, and gives two that share one the same name.
func (c *cluster) identify(ctx context.Context, e trust.Probe, interviews []interview) error {
	interviews = slices.DeleteFunc(slices.Clone(interviews), func(in interview) bool { return len(in.tickets) == 0 })
	var calls []func() error
	same := make([][]bool, len(interviews))
	for i, in := range interviews {
		calls = append(calls, func() error { return c.name(ctx, e, in) })
		same[i] = make([]bool, i)
		for j, earlier := range interviews[:i] {
			calls = append(calls, func() (err error) {
				same[i][j], err = c.resumes(ctx, e, in, earlier.tickets[0])
				return err
			})
		}
	}
	if err := c.env.all(calls); err != nil {
		return err
	}
	for i, in := range interviews {
		if j := slices.Index(same[i], true); j >= 0 && !in.answers.GetBalanced() {
			in.answers.Process, in.answers.Balanced = interviews[j].answers.GetProcess(), interviews[j].answers.GetBalanced()
		}
	}
	return nil
}

// resumes reports whether each of the tickets resumes at the interview's address, one after the other.
func (c *cluster) resumes(ctx context.Context, e trust.Probe, in interview, tickets ...*ticket) (bool, error) {
	for _, ticket := range tickets {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout(e))
		resumed, err := c.servers.Resumes(ctx, in.answers.GetReplica(), ticket)
		if cancel(); err != nil {
			return false, fmt.Errorf("replica %s does not answer: %w", trust.ReplicaName(in.answers.GetReplica()), err)
		}
		if !resumed {
			return false, nil
		}
	}
	return true, nil
}

func (c *cluster) name(ctx context.Context, e trust.Probe, in interview) error {
	name, now := in.answers.GetReplica().GetAddress(), c.env.Now()
	known, _ := c.processes.Get(name)
	id, steady, err := c.recognise(ctx, e, in, known.seen)
	if err != nil {
		return err
	}
	if id != "" {
		others := slices.DeleteFunc(slices.Clone(known.seen), func(p process) bool { return p.id == id })
		known.seen = append([]process{{id, in.tickets[0]}}, others[:min(len(others), maxProcesses-1)]...)
	}
	if !steady {
		known.alternated = now
	}
	c.processes.Add(name, known)
	if in.answers.Balanced = now.Sub(known.alternated).Abs() < balancedFor; !in.answers.GetBalanced() {
		in.answers.Process = id
	}
	return nil
}

// recognise returns the id of the one process that gave all the answers, or "", and whether the address is steady. An
// address is not steady if an earlier process is back after another, since a restarted process never comes back.
func (c *cluster) recognise(ctx context.Context, e trust.Probe, in interview, seen []process) (string, bool, error) {
	// With the last one first, a balancer that takes turns fails at once.
	tickets := slices.Clone(in.tickets)
	slices.Reverse(tickets)
	if steady, err := c.resumes(ctx, e, in, tickets...); !steady {
		return "", false, err
	}
	for i, p := range seen {
		if same, err := c.resumes(ctx, e, in, p.ticket); same || err != nil {
			return p.id, i == 0, err
		}
	}
	if steady, err := c.confirm(ctx, e, in, tickets[0]); !steady {
		return "", false, err
	}
	id, err := c.randomID()
	return id, true, err
}

// confirm opens all connections to an IP address at once. That takes the time of one handshake, and also shows up a
// balancer that picks the idlest replica. Those to a name go in turn: together they would share one answer of the DNS,
// which may be the balancer.
func (c *cluster) confirm(ctx context.Context, e trust.Probe, in interview, one *ticket) (bool, error) {
	if _, err := netip.ParseAddrPort(in.answers.GetReplica().GetAddress()); err != nil {
		return c.resumes(ctx, e, in, slices.Repeat([]*ticket{one}, confirmations)...)
	}
	var another atomic.Bool
	err := c.env.each(confirmations, func(int) error {
		resumed, err := c.resumes(ctx, e, in, one)
		if err == nil && !resumed {
			another.Store(true)
		}
		return err
	})
	if another.Load() {
		return false, nil
	}
	return err == nil, err
}

func (c *cluster) randomID() (string, error) {
	random := make([]byte, 6)
	_, err := io.ReadFull(c.env.Entropy, random)
	return hex.EncodeToString(random), err
}
