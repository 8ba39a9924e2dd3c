package fake

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// SetBlocking makes a replica that has an agent use that agent's authorization file, or stop using it.
func (r *Replica) SetBlocking(blocks bool) {
	r.agent.blocks = blocks
	r.upsets++
	r.agent.writeReport()
}

// Denies reports whether the replica denies the first certificate in certPEM, by a block.
func (r *Replica) Denies(certPEM []byte) bool {
	certs := r.cluster.parse(string(certPEM))
	return len(certs) > 0 &&
		r.denies(signing.AccessQuestion{User: certs[0].Subject.CommonName, Groups: certs[0].Subject.Organization})
}

func (r *Replica) denies(q signing.AccessQuestion) bool {
	if r.load(); r.agent == nil || !r.agent.blocks || slices.Contains(q.Groups, trust.Masters) {
		return false
	}
	return q.User == trust.Canary.GetUser() ||
		slices.ContainsFunc(r.agent.order.GetDenials(), func(d *pb.Denial) bool {
			switch t := d.GetTarget(); t.GetKind() {
			case pb.BlockTarget_KIND_CREDENTIAL:
				return slices.Contains(q.Groups, trust.CredentialGroup+t.GetId())
			case pb.BlockTarget_KIND_TOKEN:
				return slices.Contains(q.Extra[trust.CredentialIDKey], trust.JTIPrefix+t.GetId())
			default:
				return q.User == t.GetUser() && !d.GetAnnounced()
			}
		})
}

func (s apiServers) Review(_ context.Context, at *pb.Replica, q signing.AccessQuestion) (signing.AccessAnswer, error) {
	return read(s.Cluster, "review on "+at.GetAddress(), func() (signing.AccessAnswer, error) {
		r, err := s.dial(at)
		if err != nil {
			return signing.AccessAnswer{}, err
		}
		if r.denies(q) {
			return signing.AccessAnswer{Denied: true, Reason: trust.DenialReason}, nil
		}
		isAdmin := func(group string) bool { return slices.Contains(s.AdminGroups, group) }
		return signing.AccessAnswer{Allowed: q.ResourceAttributes == nil || slices.ContainsFunc(q.Groups, isAdmin)}, nil
	})
}

func (s apiServers) OwnUsers(_ context.Context, via *pb.Replica, _ bool) ([]string, error) {
	_, err := s.dial(via)
	return []string{"purser"}, err
}

func (s apiServers) ListNodes(_ context.Context, via *pb.Replica) ([]string, error) {
	_, err := s.dial(via)
	return s.Nodes, err
}

func (s apiServers) TokenKeys(_ context.Context, via *pb.Replica) ([]byte, error) {
	_, err := s.dial(via)
	return []byte(`{"keys": []}`), err
}

// GetMetadata finds nothing, since the fake has no service accounts.
func (apiServers) GetMetadata(_ context.Context, _ *pb.Replica, _ pki.Pair,
	ref signing.ObjectRef) (*metav1.ObjectMeta, error) {
	return nil, notFound(ref)
}

func (apiServers) Delete(_ context.Context, _ *pb.Replica, _ pki.Pair, ref signing.ObjectRef, _ types.UID) error {
	return notFound(ref)
}

func notFound(ref signing.ObjectRef) error {
	return apierrors.NewNotFound(corev1.Resource(ref.Resource), ref.Name)
}
