package signing

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/internal/neterr"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// How long one probe may take. A timeout is an unknown answer, never a refusal.
const (
	hastyProbeTimeout   = 800 * time.Millisecond
	patientProbeTimeout = 4 * time.Second
)

// maxChain keeps a probe within what an API server will verify.
const maxChain = 16

func probeTimeout(e trust.Probe) time.Duration {
	if e.Patient {
		return patientProbeTimeout
	}
	return hastyProbeTimeout
}

// question is a CA with the probe that stands for it.
type question struct {
	signer *trust.Cert
	probe  pki.Pair
}

// put asks as a thief would: with each certificate that could lead to a trusted CA, and as a front proxy.
func (q question) put(e trust.Probe, now time.Time) probe.Question {
	client, chain := q.probe.TLS(), q.signer.Chain(e.Links, now)
	for _, link := range chain[:min(len(chain), maxChain)] {
		client.Certificate = append(client.Certificate, link.Raw)
	}
	return probe.Question{Client: client, AsFrontProxy: q.signer != e.Accept}
}

// interview is one replica's part of a round.
type interview struct {
	answers   *pb.ReplicaAnswers
	handshake trust.Handshake
	// tickets has one for each answer, or none.
	tickets []*tls.ClientSessionState
	// asWanted says that the replica accepted Accept and answered 401 to each of Refuse. silent says that an answer is
	// missing.
	asWanted, silent bool
}

// probe repeats a rehearsal whose connection was closed. A dry run has no later step in which to try again, and another
// revocation may be ending the sessions of each replica in turn.
func (s *Snapshot) probe(ctx context.Context, e trust.Probe) (fsm.Result, error) {
	result, err := s.probeOnce(ctx, e)
	for range e.Replicas.GetReplicas() {
		if e.Rehearse && neterr.Closed(err) {
			result, err = s.probeOnce(ctx, e)
		}
	}
	return result, err
}

func (s *Snapshot) probeOnce(ctx context.Context, e trust.Probe) (fsm.Result, error) {
	cas := e.Refuse
	if e.Accept != nil {
		cas = append(trust.Certs{e.Accept}, cas...)
	}
	questions, err := s.questions(cas)
	if err != nil {
		return nil, err
	}
	round := &pb.Round{StartTime: timestamppb.New(s.class.env.Now()), Wanted: e.Replicas.GetWanted()}
	result, replicas := &trust.Answers{Round: round}, e.Replicas.GetReplicas()
	interviews := make([]interview, len(replicas))
	_ = s.class.env.each(len(replicas), func(i int) error {
		interviews[i] = s.interview(ctx, e, replicas[i], questions)
		return nil
	})

	var via *pb.Replica
	whole := true
	for _, in := range interviews {
		result.Round.Replicas = append(result.Round.Replicas, in.answers)
		result.Handshakes = append(result.Handshakes, in.handshake)
		whole = whole && (e.Accept == nil || in.asWanted || trust.Stopped(in.answers))
		if via == nil && !in.silent && len(questions) > 0 && in.answers.GetReplica().GetAggregated() == "" {
			via = in.answers.GetReplica()
		}
	}
	s.class.delegatedAuth.explain(result.Round, e.Refuse)
	var calls []func() error
	if e.Identify && (whole || e.Patient) { // a wait that lasts should name a load balancer
		calls = append(calls, func() error { return s.class.identify(ctx, e, interviews) })
	}
	if e.Inspect && whole && via != nil {
		calls = append(calls, func() (err error) { result.Inspection, err = s.inspect(ctx, via, e.Rehearse); return err })
	}
	if err := s.class.env.all(calls); err != nil {
		return nil, err
	}
	return result, nil
}

func (s *Snapshot) questions(cas trust.Certs) (questions []question, err error) {
	for _, ca := range cas {
		switch kept := s.ProbeOf(ca); {
		case kept != nil:
			questions = append(questions, question{ca, s.pairs[kept.Secret]})
		case s.WitnessDraft != nil && s.WitnessDraft.Fingerprint == ca.Fingerprint:
			questions = append(questions, question{ca, s.class.witness.probe})
		default:
			return nil, fmt.Errorf("there is no probe for %s", ca)
		}
	}
	return questions, nil
}

// interview asks the first question alone and the rest in batches. It stops when
// the replica does not answer, or has shown that the round will fail.
func (s *Snapshot) interview(ctx context.Context, e trust.Probe, replica *pb.Replica, questions []question) interview {
	in := interview{answers: &pb.ReplicaAnswers{Replica: replica}, asWanted: true}
	now := s.class.env.Now()
	for asked := 0; asked < len(questions); {
		batch := questions[asked:min(asked+probesAtOnce, len(questions))]
		if asked == 0 {
			batch = batch[:1]
		}
		replies := make([]probe.Reply, len(batch))
		_ = s.class.env.each(len(batch), func(i int) error {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout(e))
			defer cancel()
			replies[i] = s.class.servers.Probe(ctx, replica, batch[i].put(e, now))
			return nil
		})
		for i, reply := range replies {
			in.add(batch[i], reply, batch[i].signer == e.Accept)
		}
		if in.silent || e.Accept != nil && asked > 0 && !in.asWanted {
			break
		}
		asked += len(batch)
	}
	if in.silent || slices.Contains(in.tickets, nil) {
		in.tickets = nil
	}
	return in
}

func (in *interview) add(q question, reply probe.Reply, wantAccepted bool) {
	a := reply.Answer
	a.Signer, a.Probe = q.signer.Fingerprint, q.probe.Cert.Fingerprint
	in.answers.Answers, in.tickets = append(in.answers.Answers, a), append(in.tickets, reply.Ticket)
	if len(reply.Handshake.Serving)+len(reply.Handshake.ClientCAs) > 0 { // the last is the freshest
		in.handshake = reply.Handshake
	}
	in.handshake.Replica, in.silent = in.answers.GetReplica(), in.silent || a.GetHttpStatus() == 0
	if wantAccepted {
		in.asWanted = in.asWanted && a.GetVerdict() == pb.Answer_VERDICT_ACCEPTED
	} else {
		in.asWanted = in.asWanted && a.GetHttpStatus() == trust.StatusUnauthorized
	}
}

// Enter presents the signer's probe at a URL of the cluster, as a kubeconfig would.
func (s *Snapshot) Enter(ctx context.Context, url string) (probe.Entrance, error) {
	questions, err := s.questions(trust.Certs{s.Signer.Cert})
	if err != nil {
		return probe.Entrance{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, patientProbeTimeout)
	defer cancel()
	return s.class.servers.Enter(ctx, url, questions[0].probe.TLS()), nil
}
