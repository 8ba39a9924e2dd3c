package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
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
	// Credentials has the CA too. Its host is not used: every call goes to a replica.
	Credentials *Client
	// KubeconfigSecret, if it is set and exists in the namespace, takes the place of Credentials.
	KubeconfigSecret string
}

// APIServers is the guarded cluster of one namespace. It is a signing.APIServers.
type APIServers struct {
	namespace    *Namespace
	guest        Guest
	leaseVerdict leaseVerdict

	mu     sync.Mutex
	config *rest.Config // as of the last survey
	roots  *x509.CertPool
	link   *link
}

// APIServers returns the guarded cluster whose signers the namespace holds.
func (n *Namespace) APIServers(guest Guest) *APIServers {
	return &APIServers{namespace: n, guest: guest, config: guest.Credentials.config}
}

// Survey finds the replicas and the credentials.
func (s *APIServers) Survey(ctx context.Context) (trust.APIServers, error) {
	found := trust.APIServers{Replicas: &pb.ReplicaSet{}}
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
		// An emergency prunes with no word from the replicas, so this fails no look.
		if found.Replicas, err = s.namespace.podReplicas(ctx); err != nil {
			found.Problem = "cannot find the API server's pods: " + err.Error()
		}
		if config.Insecure {
			found.Problem = "the kubeconfig has insecure-skip-tls-verify, and Purser sends no credentials to a pod that it cannot verify: give it the guarded cluster's CA"
		}
	}
	for _, own := range []*rest.Config{management, config} {
		certs, err := clientCerts(own)
		if err != nil {
			return found, err
		}
		found.ClientCerts = append(found.ClientCerts, certs...)
	}
	if found.ServerCAs, err = readCerts(config.CAData, config.CAFile); err != nil {
		return found, err
	}
	managementCAs, err := readCerts(management.CAData, management.CAFile)
	if err != nil {
		return found, err
	}
	found.Unverified, found.ServerName = config.Insecure, config.ServerName
	// When in doubt, the risk is named.
	found.HoldsSigner = config.Host == management.Host ||
		slices.ContainsFunc(found.ServerCAs, func(c *trust.Cert) bool { return managementCAs.HasKey(c.KeyID) })

	var roots *x509.CertPool
	if len(config.CAData) > 0 || config.CAFile != "" {
		roots = x509.NewCertPool()
		for _, c := range found.ServerCAs {
			roots.AddCert(c.Certificate)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config, s.roots = config, roots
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
		refusal = fmt.Sprintf("the kubeconfig in Secret %s %v", secret.Name, err)
	} else {
		config.Proxy = s.namespace.client.config.Proxy // the pods are behind it too
	}
	return config, refusal, nil
}

// clientCerts reads files anew each time, since they may be rotated.
func clientCerts(config *rest.Config) (trust.Certs, error) {
	certs, err := readCerts(config.CertData, config.CertFile)
	if err != nil || config.ExecProvider == nil {
		return certs, err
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

func readCerts(data []byte, file string) (trust.Certs, error) {
	if len(data) == 0 && file != "" {
		var err error
		if data, err = os.ReadFile(file); err != nil { //nolint:gosec // the path is from the user's own kubeconfig
			return nil, err
		}
	}
	certs, _ := pki.ParseBundle(string(data))
	return certs, nil
}

func (s *APIServers) server(address string) probe.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return probe.Server{Address: address, Name: s.config.ServerName, Roots: s.roots, Insecure: s.config.Insecure, Proxy: s.config.Proxy}
}

// Probe presents a client certificate to one replica.
func (s *APIServers) Probe(ctx context.Context, replica *pb.Replica, q probe.Question) probe.Reply {
	if replica.GetAddress() == "" {
		return probe.Reply{Answer: &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN, Detail: "it has no IP address yet"}}
	}
	reply := probe.Ask(ctx, s.server(replica.GetAddress()), q)
	switch {
	case !reply.Unreachable:
	case replica.GetPod() != "":
		reply.Answer.Detail += " (see that the pod runs, and that Purser may connect to it)"
	default:
		reply.Answer.Detail += " (start it or, if it is gone for good, take it out of apiServers.endpoints and reload)"
	}
	return reply
}

// Resumes reports whether the process at a replica's address is the one that has issued the ticket.
func (s *APIServers) Resumes(ctx context.Context, replica *pb.Replica, ticket *tls.ClientSessionState) (bool, error) {
	return probe.Resumes(ctx, s.server(replica.GetAddress()), ticket)
}

// Enter presents a client certificate at a URL of the cluster, as a kubeconfig would.
func (s *APIServers) Enter(ctx context.Context, url string, client *tls.Certificate) probe.Entrance {
	_, address, _ := strings.Cut(strings.TrimRight(url, "/"), "://")
	return probe.Enter(ctx, s.server(address), client)
}
