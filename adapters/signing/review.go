package signing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file asks the guarded cluster whom it denies, and what a user may do.

type (
	// AccessQuestion is one half of a SubjectAccessReview.
	AccessQuestion = authorizationv1.SubjectAccessReviewSpec
	// AccessAnswer is the other.
	AccessAnswer = authorizationv1.SubjectAccessReviewStatus
)

// Authorizers is what blocks need of the guarded cluster.
type Authorizers interface {
	TokenSecrets
	Review(ctx context.Context, replica *pb.Replica, q AccessQuestion) (AccessAnswer, error)
	// OwnUsers has the user that Purser calls the replicas as and, with management, the one that it reads Secrets as.
	OwnUsers(ctx context.Context, via *pb.Replica, management bool) ([]string, error)
	ListNodes(ctx context.Context, via *pb.Replica) ([]string, error)
	// TokenKeys returns a JSON Web Key Set.
	TokenKeys(ctx context.Context, via *pb.Replica) ([]byte, error)
}

const (
	authenticated = "system:authenticated"
	// controlUser is denied by no block, and has no role.
	controlUser = probeUserPrefix + "control"
)

// madeUpFingerprint shows that a denial does not rest on a certificate's fingerprint.
var madeUpFingerprint = "X509SHA256=" + strings.Repeat("0", 64)

// questionAbout has only the one field that the block denies. It asks for what RBAC allows everyone, so that a denial
// also shows that Purser's authorizer comes first.
func questionAbout(t *pb.BlockTarget) AccessQuestion {
	q := AccessQuestion{
		User: controlUser, Groups: []string{authenticated},
		Extra:                 map[string]authorizationv1.ExtraValue{trust.CredentialIDKey: {madeUpFingerprint}},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/api"},
	}
	switch t.GetKind() {
	case pb.BlockTarget_KIND_USER:
		q.User = t.GetUser()
	case pb.BlockTarget_KIND_CREDENTIAL:
		q.Groups = append(q.Groups, trust.CredentialGroup+t.GetId())
	case pb.BlockTarget_KIND_TOKEN:
		q.Extra[trust.CredentialIDKey] = []string{trust.JTIPrefix + t.GetId()}
	}
	return q
}

// reviews is what one snapshot has learned of each replica, by address: that it lets the control identity pass (nil),
// or why it gives no verdict. So a dead replica costs one timeout, however many blocks there are.
type reviews struct{ sync.Map }

func (s *Snapshot) reachable() ([]*pb.Replica, error) {
	if problem := s.APIServers.Refusal + s.APIServers.Problem; problem != "" {
		return nil, errors.New(problem)
	}
	return trust.KubeAPIServers(s.APIServers.Replicas), nil
}

func (s *Snapshot) review(ctx context.Context, e trust.Review) (fsm.Result, error) {
	replicas, err := s.reachable()
	verdicts := make(trust.Verdicts, len(replicas))
	_ = s.class.env.each(len(replicas), func(i int) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout(trust.Probe{Patient: e.Patient}))
		defer cancel()
		verdict, err := s.verdict(ctx, replicas[i], e.Target)
		if verdicts[i] = (&pb.ReplicaVerdict{Replica: replicas[i], Verdict: verdict}); err != nil {
			verdicts[i].Detail = redact.Message(err.Error())
		}
		return nil
	})
	return verdicts, err
}

func (s *Snapshot) verdict(ctx context.Context, at *pb.Replica, t *pb.BlockTarget) (pb.ReplicaVerdict_Verdict, error) {
	if t.GetKind() == pb.BlockTarget_KIND_TOKEN_SECRET {
		switch secret, err := s.readTokenSecret(ctx, at, t); {
		case err != nil:
			return 0, err
		case secret.UID != "":
			return pb.ReplicaVerdict_VERDICT_NOT_DENIED, nil
		}
		return pb.ReplicaVerdict_VERDICT_DENIED, nil
	}
	if err := s.control(ctx, at); err != nil {
		return 0, err
	}
	switch answer, err := s.class.servers.Review(ctx, at, questionAbout(t)); {
	case err != nil:
		s.reviews.Store(at.GetAddress(), err)
		return 0, err
	case answer.Denied && strings.Contains(answer.Reason, trust.DenialReason):
		return pb.ReplicaVerdict_VERDICT_DENIED, nil
	case answer.Denied && answer.EvaluationError != "":
		return pb.ReplicaVerdict_VERDICT_DENIED_ON_ERROR, nil
	}
	return pb.ReplicaVerdict_VERDICT_NOT_DENIED, nil
}

func (s *Snapshot) control(ctx context.Context, at *pb.Replica) error {
	if known, ok := s.reviews.Load(at.GetAddress()); ok {
		err, _ := known.(error)
		return err
	}
	answer, err := s.class.servers.Review(ctx, at, questionAbout(nil))
	if err == nil && answer.Denied && strings.Contains(answer.Reason, trust.DenialReason) {
		err = errors.New("it denies everyone in Purser's name: see its --authorization-config")
	}
	s.reviews.Store(at.GetAddress(), err)
	return err
}

// viaAny returns the first replica's answer, and starts with the replica that has answered last.
func viaAny[T any](ctx context.Context, s *Snapshot, ask func(context.Context, *pb.Replica) (T, error)) (T, error) {
	var answer T
	replicas, err := s.reachable()
	for i := range replicas {
		ctx, cancel := context.WithTimeout(ctx, patientProbeTimeout)
		at, failure := (s.answering+i)%len(replicas), err
		answer, err = ask(ctx, replicas[at])
		if cancel(); err == nil {
			s.answering = at
			return answer, nil
		}
		if failure != nil {
			err = failure
		}
	}
	if err == nil {
		err = errors.New("there is no replica to ask")
	}
	return answer, err
}

func (s *Snapshot) mayDo(ctx context.Context, e trust.MayDo) (fsm.Result, error) {
	q := AccessQuestion{User: e.As.GetName(), Groups: append(slices.Clone(e.As.GetGroups()), authenticated)}
	if q.ResourceAttributes = (&authorizationv1.ResourceAttributes{
		Verb: e.Verb, Group: e.Group, Resource: e.Resource, Subresource: e.Subresource, Namespace: e.Namespace, Name: e.Name,
	}); e.GroupsOnly {
		q.User = controlUser
	}
	answer, err := viaAny(ctx, s, func(ctx context.Context, via *pb.Replica) (AccessAnswer, error) {
		return s.class.servers.Review(ctx, via, q)
	})
	if err == nil && answer.Denied &&
		(strings.Contains(answer.Reason, trust.DenialReason) || answer.EvaluationError != "") {
		err = fmt.Errorf("user %q is blocked, which hides its rights", q.User)
	}
	return trust.Allowed(answer.Allowed), err
}

// count presents the signer's probe or, where there is none, a throwaway one. Any answer tells the process.
func (s *Snapshot) count(ctx context.Context, e trust.Count) (fsm.Result, error) {
	replicas, err := s.reachable()
	ca := s.Signer.Cert
	if err == nil && !s.CanProbe(ca, s.class.env.Now()) {
		err = s.draftWitness()
		s.addDrafts()
		ca = s.WitnessDraft
	}
	if err != nil || ca == nil {
		return nil, errors.Join(err, errors.New("there is no probe to present"))
	}
	return s.probeOnce(ctx, trust.Probe{
		Replicas: &pb.ReplicaSet{Replicas: replicas, Wanted: s.APIServers.Replicas.GetWanted()},
		Refuse:   trust.Certs{ca}, Identify: true, Inspect: true, Patient: e.Patient,
	})
}

// Survey returns a snapshot that has only the API servers.
func (c *Class) Survey(ctx context.Context) (s *Snapshot, err error) {
	s = &Snapshot{class: c}
	s.APIServers, err = c.servers.Survey(ctx)
	return s, err
}

// TokenKeys returns the keys that sign the guarded cluster's tokens, as a JSON Web Key Set.
func (s *Snapshot) TokenKeys(ctx context.Context) ([]byte, error) {
	return viaAny(ctx, s, s.class.servers.TokenKeys)
}

// runFallible runs an effect of a block or of a rotation, and returns nil for any other. A failure is a result.
func (s *Snapshot) runFallible(ctx context.Context, effect fsm.Effect) fsm.Result {
	var result fsm.Result
	var err error
	names := func(list func(context.Context, *pb.Replica) ([]string, error)) (fsm.Result, error) {
		listed, err := viaAny(ctx, s, list)
		return trust.Names(listed), err
	}
	switch e := effect.(type) {
	case trust.Review:
		result, err = s.review(ctx, e)
	case trust.Count:
		result, err = s.count(ctx, e)
	case trust.MayDo:
		result, err = s.mayDo(ctx, e)
	case trust.RotationKey:
		result, err = s.rotationKey(e)
	case trust.PresentProbes:
		result, err = s.presentProbes(ctx, e)
	case trust.ListNodes:
		result, err = names(s.class.servers.ListNodes)
	case trust.ListOwnUsers:
		result, err = names(func(ctx context.Context, via *pb.Replica) ([]string, error) {
			return s.class.servers.OwnUsers(ctx, via, s.APIServers.HoldsSigner)
		})
	case trust.ReadTokenSecret:
		result, err = viaAny(ctx, s, func(ctx context.Context, via *pb.Replica) (*trust.TokenSecret, error) {
			return s.readTokenSecret(ctx, via, e.Target)
		})
	case trust.DeleteTokenSecret:
		result, err = viaAny(ctx, s, func(ctx context.Context, via *pb.Replica) (*trust.TokenSecret, error) {
			return &trust.TokenSecret{}, s.deleteTokenSecret(ctx, via, e)
		})
	}
	if err != nil {
		return trust.Failure(redact.Message(err.Error()))
	}
	return result
}
