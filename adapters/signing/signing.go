// Package signing is the adapter of the class and revocation machines. It turns
// Secrets, ConfigMaps and replicas into observations, and runs the machines'
// effects on them. Private keys stay in here.
package signing

import (
	"context"
	"crypto/tls"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Objects is the namespace that holds a cluster's signers. Every read is live.
// Errors are those of k8s.io/apimachinery. A Put creates an object that has no
// resourceVersion, and otherwise updates that version. If it succeeds, the object is then as it was stored.
type Objects interface {
	GetNamespace(ctx context.Context) (*corev1.Namespace, error)
	GetSecret(ctx context.Context, name string) (*corev1.Secret, error)
	ListSecrets(ctx context.Context, labelSelector string) ([]corev1.Secret, error)
	PutSecret(ctx context.Context, secret *corev1.Secret) error
	DeleteSecret(ctx context.Context, secret *corev1.Secret) error
	GetConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error)
	PutConfigMap(ctx context.Context, configMap *corev1.ConfigMap) error
}

// APIServers is the guarded cluster, one replica at a time.
type APIServers interface {
	// Survey finds the replicas and the credentials for the calls below.
	Survey(ctx context.Context) (trust.APIServers, error)
	// Probe presents a client certificate.
	Probe(ctx context.Context, replica *pb.Replica, client *tls.Certificate) (*pb.Answer, trust.Handshake)
	// CountAdvertised counts the addresses in the EndpointSlice default/kubernetes.
	CountAdvertised(ctx context.Context, via *pb.Replica) (int, error)
	// GetDelegatedAuth reads kube-system/extension-apiserver-authentication.
	GetDelegatedAuth(ctx context.Context, via *pb.Replica) (*corev1.ConfigMap, error)
	PutDelegatedAuth(ctx context.Context, via *pb.Replica, configMap *corev1.ConfigMap) error
}

// Env is what a class takes from its process.
type Env struct {
	Entropy pki.Entropy
	Now     func() time.Time
	// Sequential makes all calls one by one, so that a simulation can be repeated.
	Sequential bool
	// Turns, if set, bounds the looks under way by its capacity. All classes behind one API server share it.
	Turns chan struct{}
}

// Class is one signer class of one cluster. It is for one goroutine at a time.
type Class struct {
	spec    trust.Spec
	objects Objects
	servers APIServers
	env     Env

	// The drafts belong to one stream, and are lost with the process.
	owner   string
	signer  *pki.Pair
	witness *witness

	asks map[string]ask
	// kept is the look of the last step.
	kept    *Look
	notices notices
}

type witness struct {
	ca    *trust.Cert
	probe pki.Pair
}

// NewClass returns the adapter for a class.
func NewClass(spec trust.Spec, objects Objects, servers APIServers, env Env) *Class {
	return &Class{spec: spec, objects: objects, servers: servers, env: env, asks: map[string]ask{}}
}

// NewClasses returns the adapters for the classes of one cluster.
func NewClasses(specs []trust.Spec, objects Objects, servers APIServers, env Env) (classes []*Class) {
	for _, spec := range specs {
		classes = append(classes, NewClass(spec, objects, servers, env))
	}
	return classes
}

// Apart returns an adapter for the same class, for a request that runs beside the engine.
func (c *Class) Apart() *Class { return NewClass(c.spec, c.objects, c.servers, c.env) }

// Spec returns the class as configured.
func (c *Class) Spec() trust.Spec { return c.spec }

// maxParallel bounds the calls that one step has in flight for one purpose.
const maxParallel = 8

// each runs call(0) to call(n-1), and returns the error of the first that
// failed by position, so that the same faults give the same message.
func (e Env) each(n int, call func(i int) error) error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	slots := make(chan struct{}, maxParallel)
	for i := range n {
		if e.Sequential {
			errs[i] = call(i)
			continue
		}
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			errs[i] = call(i)
		})
	}
	wg.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
