package fake

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const delegatedAuthName = "extension-apiserver-authentication"

var (
	errDown   = errors.New("connection refused")
	errNoRole = errors.New("no role allows it")
)

// APIServers returns the cluster's API servers, as seen by a Purser that is configured with these addresses.
func (c *Cluster) APIServers(addresses []string) signing.APIServers { return apiServers{c, addresses} }

type apiServers struct {
	*Cluster
	addresses []string
}

func (s apiServers) Survey(context.Context) (trust.APIServers, error) {
	found := trust.APIServers{Replicas: &pb.ReplicaSet{}, ClientCerts: s.OwnCerts, HoldsSigner: s.HoldsSecrets}
	for _, address := range s.addresses {
		found.Replicas.Replicas = append(found.Replicas.Replicas, &pb.Replica{Address: address})
	}
	return found, nil
}

// SetRoute puts a proxy at an address. The proxy calls pick for the replica behind each connection; nil removes it.
func (c *Cluster) SetRoute(address string, pick func() *Replica) { c.routes[address] = pick }

func (s apiServers) dial(replica *pb.Replica) (*Replica, error) {
	r := find(s.replicas, func(r *Replica) bool { return r.address == replica.GetAddress() })
	if pick := s.routes[replica.GetAddress()]; pick != nil {
		r = pick()
	}
	if r == nil || r.Down {
		return nil, errDown
	}
	return r, nil
}

func (s apiServers) Probe(_ context.Context, replica *pb.Replica, q probe.Question) probe.Reply {
	reply, err := read(s.Cluster, "probe "+replica.GetAddress(), func() (probe.Reply, error) {
		r, err := s.dial(replica)
		if err != nil {
			return probe.Reply{}, err
		}
		return r.reply(q), nil
	})
	if err != nil {
		return probe.Reply{Answer: &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN, Detail: err.Error()}, Unreachable: true}
	}
	return reply
}

func (s apiServers) KubeletAddresses(_ context.Context, via *pb.Replica, node string) ([]string, error) {
	if _, err := s.dial(via); err != nil || !slices.Contains(s.Nodes, node) {
		return nil, err
	}
	return []string{node + ":10250"}, nil
}

func (s apiServers) ProbeKubelet(_ context.Context, address string, client *tls.Certificate) int32 {
	if s.Kubelets == nil {
		return 0
	}
	return s.Kubelets(address, client)
}

func (s apiServers) Resumes(_ context.Context, replica *pb.Replica, ticket *tls.ClientSessionState) (bool, error) {
	r, err := s.dial(replica)
	return err == nil && r.ticket == ticket, err
}

// Enter accepts the certificate at every URL.
func (apiServers) Enter(context.Context, string, *tls.Certificate) probe.Entrance {
	return probe.Entrance{Reply: probe.Reply{Answer: accepted()}}
}

func (s apiServers) authorize(via *pb.Replica, resource, name string) error {
	if _, err := s.dial(via); err != nil || !s.Forbidden {
		return err
	}
	return apierrors.NewForbidden(corev1.Resource(resource), name, errNoRole)
}

func (s apiServers) ListAdvertised(_ context.Context, via *pb.Replica) ([]trust.Listed, error) {
	return read(s.Cluster, "get EndpointSlice kubernetes", func() (listed []trust.Listed, _ error) {
		if err := s.authorize(via, "endpointslices", "kubernetes"); err != nil {
			return nil, err
		}
		for i := range s.Advertised {
			host := fmt.Sprintf("10.0.0.%d", i+1)
			if i < len(s.replicas) {
				host = s.replicas[i].host()
			}
			listed = append(listed, trust.Listed{Name: host, Hosts: []string{host}})
		}
		return listed, nil
	})
}

func (s apiServers) ListLeases(context.Context, *pb.Replica) ([]trust.Listed, error) {
	if !s.Leases {
		return nil, nil
	}
	return read(s.Cluster, "list Leases", func() (listed []trust.Listed, _ error) {
		for _, r := range s.replicas {
			if !r.Down || r.renewed.IsZero() { // a replica that is down keeps its last renewal
				r.renewed = s.env.Now()
			}
			listed = append(listed, trust.Listed{Name: r.host(), Hosts: []string{r.host()}, Renewed: r.renewed})
		}
		return listed, nil
	})
}

func (apiServers) ListPods(context.Context, *pb.Replica, bool) ([]trust.Listed, error) {
	return nil, nil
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

func (s apiServers) PutDelegatedAuth(
	_ context.Context, via *pb.Replica, put *corev1.ConfigMap, dryRun ...string,
) error {
	check := func() error {
		switch err := s.authorize(via, "configmaps", delegatedAuthName); {
		case s.ReadOnlyDelegatedAuth:
			return apierrors.NewForbidden(corev1.Resource("configmaps"), delegatedAuthName, errNoRole)
		case err != nil || put.ResourceVersion == s.delegatedAuth.ResourceVersion:
			return err
		}
		return apierrors.NewConflict(corev1.Resource("configmaps"), delegatedAuthName, errModified)
	}
	return s.write("update ConfigMap "+delegatedAuthName, dryRun, check, func() {
		s.delegatedAuth = *put.DeepCopy()
		s.delegatedAuth.ResourceVersion = s.nextVersion()
	})
}
