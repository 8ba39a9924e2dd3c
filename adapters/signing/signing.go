// Package signing is the adapter of the class and revocation machines. It turns Secrets, ConfigMaps and replicas into
// observations, and runs the machines' effects on them. Private keys stay in here.
package signing

import (
	"cmp"
	"context"
	"crypto/tls"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Objects is the namespace that holds a cluster's signers. Every read is live.
// Errors are those of k8s.io/apimachinery. A Put creates an object that has no
// resourceVersion, and otherwise updates that version. If it succeeds, the object is then as it was stored.
// With metav1.DryRunAll, a Put is authorized, admitted and validated, but not stored.
type Objects interface {
	ControlPlane
	GetNamespace(ctx context.Context) (*corev1.Namespace, error)
	GetSecret(ctx context.Context, name string) (*corev1.Secret, error)
	PutSecret(ctx context.Context, secret *corev1.Secret, dryRun ...string) error
	DeleteSecret(ctx context.Context, secret *corev1.Secret) error
	GetConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error)
	PutConfigMap(ctx context.Context, configMap *corev1.ConfigMap, dryRun ...string) error
	// ReplayConfigMap visits each version in (after, upTo]. A deleted version has no data.
	ReplayConfigMap(ctx context.Context, name, after, upTo string, visit func(*corev1.ConfigMap)) error
	// These two hold one object at a time, however much the namespace has.
	EachSecret(ctx context.Context, labelSelector string, visit func(*corev1.Secret)) error
	EachConfigMap(ctx context.Context, visit func(*corev1.ConfigMap)) error
}

// APIServers is the guarded cluster, one replica at a time.
type APIServers interface {
	Authorizers
	// Survey finds the replicas and the credentials for the calls below.
	Survey(ctx context.Context) (trust.APIServers, error)
	// Probe presents a client certificate.
	Probe(ctx context.Context, replica *pb.Replica, q probe.Question) probe.Reply
	// KubeletAddresses returns each host:port in a Node's status. A Node that is gone has none.
	KubeletAddresses(ctx context.Context, via *pb.Replica, node string) ([]string, error)
	// ProbeKubelet returns the HTTP status of a kubelet's answer to a client certificate, or 0.
	ProbeKubelet(ctx context.Context, address string, client *tls.Certificate) int32
	// Resumes reports whether the process at a replica's address is the one that has issued the ticket.
	Resumes(ctx context.Context, replica *pb.Replica, ticket *tls.ClientSessionState) (bool, error)
	// Enter presents a client certificate at a URL of the cluster, as a kubeconfig would.
	Enter(ctx context.Context, url string, client *tls.Certificate) probe.Entrance
	// These three return the replicas as the cluster lists them.
	ListLeases(ctx context.Context, via *pb.Replica) ([]trust.Listed, error)
	ListAdvertised(ctx context.Context, via *pb.Replica) ([]trust.Listed, error)
	ListPods(ctx context.Context, via *pb.Replica, hosted bool) ([]trust.Listed, error)
	// OpenSentinel opens a watch on a connection of its own.
	OpenSentinel(ctx context.Context, replica *pb.Replica) (*probe.Sentinel, error)
	// Evict asks for the eviction of a replica's pod, unless its UID has changed.
	Evict(ctx context.Context, replica *pb.Replica, dryRun ...string) error
	// GetDelegatedAuth reads kube-system/extension-apiserver-authentication.
	GetDelegatedAuth(ctx context.Context, via *pb.Replica) (*corev1.ConfigMap, error)
	PutDelegatedAuth(ctx context.Context, via *pb.Replica, configMap *corev1.ConfigMap, dryRun ...string) error
}

// Keys is Purser's own signing key, and then those that it has replaced.
type Keys interface {
	Public() []string
	// Sign returns a note with a signature of each key.
	Sign(text string) ([]byte, error)
	// Derive returns a 256-bit secret of each key.
	Derive(purpose string) [][]byte
}

// Env is what a class takes from its process.
type Env struct {
	Entropy pki.Entropy
	Keys    Keys
	Now     func() time.Time
	// Sequential makes all calls one by one, so that a simulation can be repeated.
	Sequential bool
	// Turns, if set, is a semaphore for the snapshots being read. All classes behind one API server share it.
	Turns chan struct{}
}

// cluster is what the classes of one cluster share. Any goroutine may use it.
type cluster struct {
	lastSeen  atomic.Pointer[Sighting]
	objects   Objects
	servers   APIServers
	env       Env
	processes *lru.Cache[string, address]
	// lastOrder is the highest counter that this process has read or written.
	lastOrder atomic.Uint64
}

// Class is one signer class of one cluster. It is for one goroutine at a time.
type Class struct {
	*cluster
	spec          trust.Spec
	probeList     *probeList
	delegatedAuth delegatedAuthWatch
	histories     histories

	// The drafts belong to one stream, and are lost with the process.
	owner   string
	signer  *pki.Pair
	witness *witness

	asks      map[string]ask
	sentinels sentinels
	prompts   prompts
	// cached is the snapshot of the previous step.
	cached  *Snapshot
	notices notices
}

// histories has the revisions of each bundle, by ConfigMap.
type histories map[string][]trust.Revision

type witness struct {
	ca    *trust.Cert
	probe pki.Pair
}

// NewClasses returns the adapters for the classes of one cluster.
func NewClasses(specs []trust.Spec, objects Objects, servers APIServers, env Env) (classes []*Class) {
	shared := &cluster{objects: objects, servers: servers, env: env}
	shared.processes, _ = lru.New[string, address](maxAddresses) // it fails only for a size of 0
	for _, spec := range specs {
		classes = append(classes, shared.newClass(spec, &probeList{}))
	}
	return classes
}

func (c *cluster) newClass(spec trust.Spec, list *probeList) *Class {
	return &Class{cluster: c, spec: spec, probeList: list, histories: histories{}, asks: map[string]ask{}}
}

// Apart returns an adapter for the same class, for a request that runs beside the engine.
func (c *Class) Apart() *Class { return c.newClass(c.spec, c.probeList) }

// Spec returns the class as configured.
func (c *Class) Spec() trust.Spec { return c.spec }

const (
	// maxParallel bounds the calls that one step has in flight for one purpose. A snapshot's reads usually fit.
	maxParallel = 16
	// probesAtOnce bounds the probes that are read by name, and those that a replica gets together.
	probesAtOnce = 8
)

// all is each for a list of calls.
func (e Env) all(calls []func() error) error {
	return e.each(len(calls), func(i int) error { return calls[i]() })
}

// each runs call(0) to call(n-1), and returns the error of the first that
// failed by position, so that the same faults give the same message.
func (e Env) each(n int, call func(i int) error) error {
	errs := make([]error, n)
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for i := range n {
		if e.Sequential {
			errs[i] = call(i)
		} else {
			group.Go(func() error { errs[i] = call(i); return nil })
		}
	}
	_ = group.Wait() // errs has the errors
	return cmp.Or(errs...)
}
