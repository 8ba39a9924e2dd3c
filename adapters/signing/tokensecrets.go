package signing

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file reaches a legacy token's Secret, which may be in any namespace. Purser's own token has no such right, so
// that it is worth less to a thief. Each call has a certificate of its own, for the user that deploy/rbac.yaml names.

const (
	incidentUser     = "purser:incident"
	incidentLifetime = 10 * time.Minute
	// terminatingFor is how long a token may outlive the deletion of a Secret that has a finalizer.
	terminatingFor = time.Minute
)

// ObjectRef names an object of the core API group.
type ObjectRef struct{ Resource, Namespace, Name string }

// TokenSecrets calls one replica with a client certificate. Errors are those of k8s.io/apimachinery.
type TokenSecrets interface {
	// GetMetadata never receives a Secret's data.
	GetMetadata(ctx context.Context, via *pb.Replica, as pki.Pair, ref ObjectRef) (*metav1.ObjectMeta, error)
	Delete(ctx context.Context, via *pb.Replica, as pki.Pair, ref ObjectRef, uid types.UID) error
}

func secretRef(id string) ObjectRef {
	namespace, name, _ := strings.Cut(id, "/")
	return ObjectRef{"secrets", namespace, name}
}

func (s *Snapshot) incidentPair() (pki.Pair, error) {
	signer, err := s.signerPair()
	if err != nil {
		return signer, err
	}
	env := s.class.env
	return signer.Issue(env.Entropy, pki.Leaf{
		CommonName: incidentUser, KeyType: trust.ECDSAP256, Now: env.Now(), Lifetime: incidentLifetime,
	})
}

func (s *Snapshot) readTokenSecret(ctx context.Context, via *pb.Replica,
	t *pb.BlockTarget) (*trust.TokenSecret, error) {
	as, err := s.incidentPair()
	if err != nil {
		return nil, err
	}
	ref := secretRef(t.GetId())
	name := t.GetUser()[strings.LastIndex(t.GetUser(), ":")+1:]
	account, err := s.class.servers.GetMetadata(ctx, via, as, ObjectRef{"serviceaccounts", ref.Namespace, name})
	var secret *metav1.ObjectMeta
	if err == nil && string(account.UID) == t.GetServiceAccountUid() {
		secret, err = s.class.servers.GetMetadata(ctx, via, as, ref)
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, fmt.Errorf("as %s: %w", incidentUser, err)
	case secret == nil ||
		secret.DeletionTimestamp != nil && s.class.env.Now().Sub(secret.DeletionTimestamp.Time) > terminatingFor:
		return &trust.TokenSecret{}, nil
	}
	return &trust.TokenSecret{
		UID: string(secret.UID), Terminating: secret.DeletionTimestamp != nil,
		Foreign: secret.Annotations[corev1.ServiceAccountUIDKey] != t.GetServiceAccountUid(),
	}, nil
}

func (s *Snapshot) deleteTokenSecret(ctx context.Context, via *pb.Replica, e trust.DeleteTokenSecret) error {
	as, err := s.incidentPair()
	if err == nil {
		err = s.class.servers.Delete(ctx, via, as, secretRef(e.Secret), types.UID(e.UID))
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
