package signing

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// How long one probe may take. A timeout is an unknown answer, never a refusal.
const (
	hastyProbeTimeout   = 800 * time.Millisecond
	patientProbeTimeout = 4 * time.Second
)

// question is a CA with the probe that stands for it.
type question struct {
	signer *trust.Cert
	probe  pki.Pair
}

// certificate sends an intermediate signer along, as a thief would: a CA above it may still be trusted.
func (q question) certificate() *tls.Certificate {
	client := q.probe.TLS()
	if !q.signer.SelfSigned() {
		client.Certificate = append(client.Certificate, q.signer.Raw)
	}
	return client
}

// interview is one replica's part of a round.
type interview struct {
	answers   *pb.ReplicaAnswers
	handshake trust.Handshake
	// asWanted says that it accepted Accept and gave a 401 for each of Refuse.
	asWanted bool
}

func (l *Look) probe(ctx context.Context, e trust.Probe) (fsm.Result, error) {
	cas := e.Refuse
	if e.Accept != nil {
		cas = append(trust.Certs{e.Accept}, cas...)
	}
	questions, err := l.questions(cas)
	if err != nil {
		return nil, err
	}
	result := &trust.Answers{Round: &pb.Round{StartTime: timestamppb.New(l.class.env.Now()), Wanted: e.Replicas.GetWanted()}}
	replicas := e.Replicas.GetReplicas()
	interviews := make([]interview, len(replicas))
	_ = l.class.env.each(len(replicas), func(i int) error {
		interviews[i] = l.interview(ctx, e, replicas[i], questions)
		return nil
	})

	var via *pb.Replica
	allAsWanted := true
	for _, in := range interviews {
		result.Round.Replicas = append(result.Round.Replicas, in.answers)
		result.Handshakes = append(result.Handshakes, in.handshake)
		if allAsWanted = allAsWanted && (in.asWanted || trust.Stopped(in.answers)); in.asWanted && via == nil {
			via = in.answers.GetReplica()
		}
	}
	if e.Inspect && allAsWanted && via != nil {
		if result.Inspection, err = l.inspect(ctx, via); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (l *Look) questions(cas trust.Certs) ([]question, error) {
	var questions []question
	for _, ca := range cas {
		switch kept := l.ProbeOf(ca); {
		case kept != nil:
			questions = append(questions, question{ca, l.pairs[kept.Secret]})
		case l.WitnessDraft != nil && l.WitnessDraft.Fingerprint == ca.Fingerprint:
			questions = append(questions, question{ca, l.class.witness.probe})
		default:
			return nil, fmt.Errorf("there is no probe for %s", ca)
		}
	}
	return questions, nil
}

// interview asks the first question alone and the rest in batches. It stops when
// the replica does not answer, or has shown that the round will fail.
func (l *Look) interview(ctx context.Context, e trust.Probe, replica *pb.Replica, questions []question) interview {
	timeout := hastyProbeTimeout
	if e.Patient {
		timeout = patientProbeTimeout
	}
	in := interview{answers: &pb.ReplicaAnswers{Replica: replica}, asWanted: true}
	for asked := 0; asked < len(questions); {
		batch := questions[asked:min(asked+maxParallel, len(questions))]
		if asked == 0 {
			batch = batch[:1]
		}
		answers, handshakes := make([]*pb.Answer, len(batch)), make([]trust.Handshake, len(batch))
		_ = l.class.env.each(len(batch), func(i int) error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			answers[i], handshakes[i] = l.class.servers.Probe(ctx, replica, batch[i].certificate())
			answers[i].Signer, answers[i].Probe = batch[i].signer.Fingerprint, batch[i].probe.Cert.Fingerprint
			return nil
		})
		in.answers.Answers = append(in.answers.Answers, answers...)
		if asked == 0 {
			in.handshake = handshakes[0]
			in.handshake.Replica = replica
		}
		for _, a := range answers {
			if e.Accept != nil && a.GetSigner() == e.Accept.Fingerprint {
				in.asWanted = in.asWanted && a.GetVerdict() == pb.Answer_VERDICT_ACCEPTED
			} else {
				in.asWanted = in.asWanted && a.GetHttpStatus() == trust.StatusUnauthorized
			}
		}
		silent := slices.ContainsFunc(answers, func(a *pb.Answer) bool { return a.GetHttpStatus() == 0 })
		if silent || e.Accept != nil && asked > 0 && !in.asWanted {
			break
		}
		asked += len(batch)
	}
	return in
}
