package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Guest says how to reach the guarded cluster.
type Guest struct {
	// Addresses has the host:port of each replica. With none, the replicas are HyperShift's pods.
	Addresses []string
	// Credentials also holds the CA. Its host is ignored, since every call goes straight to a replica.
	Credentials *Client
	// KubeconfigSecret, if it is set and exists in the namespace, takes the place of Credentials.
	KubeconfigSecret string
}

// APIServers is the guarded cluster of one namespace. It is a signing.APIServers.
type APIServers struct {
	namespace    *Namespace
	guest        Guest
	leaseVerdict leaseVerdict
	locator      locator

	mu     sync.Mutex
	config *rest.Config // as of the last Survey
	roots  *x509.CertPool
	links  map[string]*link // the cached connections, by address
}

// APIServers returns the guarded cluster whose signers the namespace holds.
func (n *Namespace) APIServers(guest Guest) *APIServers {
	return &APIServers{namespace: n, guest: guest, config: guest.Credentials.config, links: map[string]*link{}}
}

// Survey finds the replicas and the credentials.
func (s *APIServers) Survey(ctx context.Context) (trust.APIServers, error) {
	found := trust.APIServers{Replicas: &pb.ReplicaSet{}, HoldsSigner: true, Unreached: true}
	for _, address := range s.guest.Addresses {
		found.Replicas.Replicas = append(found.Replicas.Replicas, &pb.Replica{Address: address})
	}
	config, refusal, err := s.credentials(ctx)
	if found.Refusal = refusal; err != nil || refusal != "" {
		return found, err
	}

	management := s.namespace.client.config
	if len(s.guest.Addresses) == 0 {
		config = rest.CopyConfig(config)
		config.ServerName = cmp.Or(config.ServerName, apiServerName)
		// An emergency revocation prunes without asking the replicas, so a failure here must not fail the snapshot.
		if found.Replicas, err = s.namespace.podReplicas(ctx); err != nil {
			found.Problem = "cannot find the API server's pods: " + err.Error()
		}
		if config.Insecure {
			found.Problem = "the kubeconfig has insecure-skip-tls-verify, and Purser sends no credentials " +
				"to a pod that it cannot verify: give it the guarded cluster's CA"
		}
	}
	for _, own := range []*rest.Config{management, config} {
		certs, err := clientCerts(own)
		if err != nil {
			return found, err
		}
		found.ClientCerts = append(found.ClientCerts, certs...)
	}
	found.ServerCAs, _ = pki.ParseBundle(string(config.CAData))
	found.Unverified, found.ServerName = config.Insecure, config.ServerName
	var roots *x509.CertPool
	if len(config.CAData) > 0 {
		roots = x509.NewCertPool()
		for _, c := range found.ServerCAs {
			roots.AddCert(c.Certificate)
		}
	}
	s.mu.Lock()
	s.config, s.roots = config, roots
	s.mu.Unlock()
	s.locate(ctx, &found)
	return found, nil
}

func (s *APIServers) credentials(ctx context.Context) (config *rest.Config, refusal string, err error) {
	if s.guest.KubeconfigSecret == "" {
		return s.guest.Credentials.config, "", nil
	}
	secret, err := s.namespace.GetSecret(ctx, s.guest.KubeconfigSecret)
	if apierrors.IsNotFound(err) {
		return s.guest.Credentials.config, "", nil
	}
	if err != nil {
		return nil, "", err
	}
	if config, err = embeddedConfig(secret.Data["kubeconfig"]); err != nil {
		return nil, fmt.Sprintf("the kubeconfig in Secret %s %v", secret.Name, err), nil
	}
	config.Proxy = s.namespace.client.config.Proxy // the pods are behind the same proxy
	return config, "", nil
}

// clientCerts returns the config's client certificates, including any from an exec plugin.
func clientCerts(config *rest.Config) (trust.Certs, error) {
	certs, _ := pki.ParseBundle(string(config.CertData))
	if config.ExecProvider == nil {
		return certs, nil
	}
	transport, err := config.TransportConfig()
	if err != nil || transport.TLS.GetCertHolder == nil {
		return certs, err
	}
	fromPlugin, err := transport.TLS.GetCertHolder.GetCert()
	if err != nil || fromPlugin == nil {
		return certs, err
	}
	for _, der := range fromPlugin.Certificate {
		certs = append(certs, pki.FindCerts(der)...)
	}
	return certs, nil
}

func (s *APIServers) server(address string) probe.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.config
	return probe.Server{Address: address, Name: c.ServerName, Roots: s.roots, Insecure: c.Insecure, Proxy: c.Proxy}
}

// serverOf expects an aggregated API server's own name, under the cluster's CA.
func (s *APIServers) serverOf(replica *pb.Replica) probe.Server {
	server := s.server(replica.GetAddress())
	server.Name, server.Aggregated = cmp.Or(replica.GetAggregated(), server.Name), replica.GetAggregated() != ""
	return server
}

// Probe presents a client certificate to one replica.
func (s *APIServers) Probe(ctx context.Context, replica *pb.Replica, q probe.Question) probe.Reply {
	if replica.GetAddress() == "" {
		return probe.Reply{Answer: &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN, Detail: "it has no IP address yet"}}
	}
	reply := probe.Ask(ctx, s.serverOf(replica), q)
	switch {
	case !reply.Unreachable:
	case replica.GetPod() != "":
		reply.Answer.Detail += " (see that the pod runs, and that Purser may connect to it)"
	default:
		reply.Answer.Detail += " (start it or, if it is gone for good, take it out of apiServers.endpoints and reload)"
	}
	return reply
}

// ProbeKubelet presents a client certificate, and sends nothing else, since most kubelets cannot be verified.
func (s *APIServers) ProbeKubelet(ctx context.Context, address string, client *tls.Certificate) int32 {
	status, _ := probe.Status(ctx, address, "/metrics", client)
	return int32(status) //nolint:gosec // three digits
}

// Resumes reports whether the process at a replica's address issued the TLS session ticket.
func (s *APIServers) Resumes(ctx context.Context, replica *pb.Replica, ticket *tls.ClientSessionState) (bool, error) {
	return probe.Resumes(ctx, s.serverOf(replica), ticket)
}

// Enter presents a client certificate at a URL of the cluster, as a kubeconfig would.
func (s *APIServers) Enter(ctx context.Context, url string, client *tls.Certificate) probe.Entrance {
	_, address, _ := strings.Cut(strings.TrimRight(url, "/"), "://")
	return probe.Enter(ctx, s.server(address), client)
}
