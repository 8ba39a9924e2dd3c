package fake

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const delegatedAuthName = "extension-apiserver-authentication"

var (
	errDown   = errors.New("connection refused")
	errNoRole = errors.New("no role allows it")
)

// APIServers returns the guarded cluster as a Purser that knows of these addresses calls it.
func (c *Cluster) APIServers(addresses []string) signing.APIServers { return apiServers{c, addresses} }

type apiServers struct {
	*Cluster
	addresses []string
}

func (s apiServers) Survey(context.Context) (trust.APIServers, error) {
	found := trust.APIServers{Replicas: &pb.ReplicaSet{}, ClientCerts: s.OwnCerts}
	for _, address := range s.addresses {
		found.Replicas.Replicas = append(found.Replicas.Replicas, &pb.Replica{Address: address})
	}
	return found, nil
}

func (s apiServers) dial(replica *pb.Replica) (*Replica, error) {
	i := slices.IndexFunc(s.replicas, func(r *Replica) bool { return r.address == replica.GetAddress() })
	if i < 0 || s.replicas[i].Down {
		return nil, errDown
	}
	return s.replicas[i], nil
}

func (s apiServers) Probe(_ context.Context, replica *pb.Replica, client *tls.Certificate) (*pb.Answer, trust.Handshake) {
	handshake := trust.Handshake{Serving: s.ServingCerts}
	accepted, err := read(s.Cluster, "probe "+replica.GetAddress(), func() (bool, error) {
		r, err := s.dial(replica)
		if err != nil {
			return false, err
		}
		if !s.HideClientCAs {
			for _, ca := range r.Trusted() {
				handshake.ClientCAs = append(handshake.ClientCAs, ca.RawSubject)
			}
		}
		return r.accepts(trust.NewCert(client.Leaf)), nil
	})
	switch {
	case err != nil:
		return &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN, Detail: err.Error()}, trust.Handshake{}
	case accepted:
		return &pb.Answer{Verdict: pb.Answer_VERDICT_ACCEPTED, HttpStatus: trust.StatusCreated}, handshake
	}
	return &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN, HttpStatus: trust.StatusUnauthorized, Detail: "Unauthorized"}, handshake
}

func (s apiServers) authorize(via *pb.Replica, resource, name string) error {
	if _, err := s.dial(via); err != nil || !s.Forbidden {
		return err
	}
	return apierrors.NewForbidden(corev1.Resource(resource), name, errNoRole)
}

func (s apiServers) CountAdvertised(_ context.Context, via *pb.Replica) (int, error) {
	return read(s.Cluster, "get EndpointSlice kubernetes", func() (int, error) {
		if err := s.authorize(via, "endpointslices", "kubernetes"); err != nil {
			return 0, err
		}
		return s.Advertised, nil
	})
}

func (s apiServers) GetDelegatedAuth(_ context.Context, via *pb.Replica) (*corev1.ConfigMap, error) {
	return read(s.Cluster, "get ConfigMap "+delegatedAuthName, func() (*corev1.ConfigMap, error) {
		if err := s.authorize(via, "configmaps", delegatedAuthName); err != nil {
			return nil, err
		}
		s.DelegatedAuth()
		return s.delegatedAuth.DeepCopy(), nil
	})
}

func (s apiServers) PutDelegatedAuth(_ context.Context, via *pb.Replica, configMap *corev1.ConfigMap) error {
	return s.write("update ConfigMap "+delegatedAuthName, func() error {
		if err := s.authorize(via, "configmaps", delegatedAuthName); err != nil {
			return err
		}
		if configMap.ResourceVersion != s.delegatedAuth.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("configmaps"), delegatedAuthName, errModified)
		}
		s.delegatedAuth = *configMap.DeepCopy()
		s.delegatedAuth.ResourceVersion = s.nextVersion()
		return nil
	})
}
