// Package clusters holds the clusters that a server guards, and the drivers of their machines.
package clusters

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Cluster is a guarded cluster with the adapter of each of its classes.
type Cluster struct {
	Name    string
	Labels  labels.Set
	Classes []*signing.Class
	// blocks is the adapter of the cluster's block list, whose lane runs beside the classes'.
	blocks *signing.Class
	// RequestsProblem says why its request objects are not being served. It may be nil.
	RequestsProblem func() string
	// AccessFindings says what is wrong with Purser's own access to it. It may be nil.
	AccessFindings func() []*pb.Finding
	// AmendFindings adds the current access findings that a class cannot record at the moment. It may be nil.
	AmendFindings func(*pb.Class) *pb.Class
}

// NewCluster joins the classes of one cluster to their objects and API servers.
func NewCluster(
	name string, specs []trust.Spec, objects signing.Objects, servers signing.APIServers, env signing.Env,
) *Cluster {
	classes := signing.NewClasses(specs, objects, servers, env)
	return &Cluster{Name: name, Classes: classes, blocks: classes[0].Apart()}
}

// WithLabels returns the same cluster with other labels.
func (c *Cluster) WithLabels(set labels.Set) *Cluster {
	relabelled := *c
	relabelled.Labels = set
	return &relabelled
}

// Present returns a class of the cluster as it is to be shown. class may be nil.
func (c *Cluster) Present(class *pb.Class) *pb.Class {
	if c == nil || c.AmendFindings == nil {
		return class
	}
	return c.AmendFindings(class)
}

// Class returns the named class, or nil. c may be nil.
func (c *Cluster) Class(name string) *signing.Class {
	if c == nil {
		return nil
	}
	for _, class := range c.Classes {
		if class.Spec().Name == name {
			return class
		}
	}
	return nil
}

// ClassNames returns the names of the classes, in order. c may be nil.
func (c *Cluster) ClassNames() (names []string) {
	if c == nil {
		return nil
	}
	for _, class := range c.Classes {
		names = append(names, class.Spec().Name)
	}
	slices.Sort(names)
	return names
}

// Fleet is a set of clusters, which may change while the server runs. Its zero value is empty.
type Fleet struct {
	// Sequential makes requests ask their clusters one by one, as a simulation needs.
	Sequential bool

	mu         sync.RWMutex
	clusters   map[string]*Cluster
	incomplete string
}

// Add puts a cluster in, in place of any of the same name.
func (f *Fleet) Add(cluster *Cluster) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.clusters == nil {
		f.clusters = map[string]*Cluster{}
	}
	f.clusters[cluster.Name] = cluster
}

// Remove takes a cluster out.
func (f *Fleet) Remove(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.clusters, name)
}

// SetIncomplete says why there may be clusters that are not known yet. With "", all are known.
func (f *Fleet) SetIncomplete(why string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.incomplete = why
}

// Incomplete returns what SetIncomplete said. Call it before Cluster, since clusters are added before the fleet is
// marked complete.
func (f *Fleet) Incomplete() string {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.incomplete
}

// Cluster returns the named cluster, or nil.
func (f *Fleet) Cluster(name string) *Cluster {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.clusters[name]
}

// Names returns the names of the clusters, in order.
func (f *Fleet) Names() []string {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.Sorted(maps.Keys(f.clusters))
}

// Clusters returns all, in no order.
func (f *Fleet) Clusters() []*Cluster {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.Collect(maps.Values(f.clusters))
}

// find returns the class with this id and its cluster, or a nil class.
func (f *Fleet) find(classID string) (*Cluster, *signing.Class) {
	clusterName, name, _ := strings.Cut(classID, "/")
	cluster := f.Cluster(clusterName)
	return cluster, cluster.Class(name)
}
