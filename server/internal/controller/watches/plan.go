// Package watches connects configured and discovered clusters to the Kubernetes
// adapter, and starts and stops their watches.
package watches

import (
	"reflect"
	"slices"

	"github.com/rs/zerolog"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/server/internal/config"
)

// Plan is a config whose kubeconfigs have been read.
type Plan struct {
	clusters []entry
	discover []discovery
	// known lets all clusters behind one kubeconfig share a connection.
	known  map[string]*connection
	trials map[*connection]kube.Trial
	// kept has the connections reused from the previous plan.
	kept []*connection
}

// entry is a cluster, or the pattern of discovered ones, with the means to reach it.
type entry struct {
	config.Cluster
	// management holds its objects, and guest has the guarded cluster's credentials.
	management, guest *connection
	// rights is the manifest that grants what the entry needs.
	rights string
	// These are set by takeClients.
	client, guestClient *kube.Client
}

// same reports whether two entries differ in nothing but their labels.
func (e entry) same(other entry) bool {
	return e.client == other.client && e.guestClient == other.guestClient && e.WatchRequests == other.WatchRequests &&
		reflect.DeepEqual(e.Classes, other.Classes) && slices.Equal(e.APIServers.Addresses, other.APIServers.Addresses) &&
		e.APIServers.KubeconfigSecret == other.APIServers.KubeconfigSecret && e.Requests == other.Requests
}

type discovery struct {
	entry
	selector string
}

// Connect reads the kubeconfigs. It makes no call, so a cluster that is down stops nothing.
// It reuses the connections of the previous plan, which may be nil, and does not change them.
func Connect(cfg *config.Config, before *Plan, log zerolog.Logger) (*Plan, error) {
	p := planner{Plan: &Plan{known: map[string]*connection{}, trials: map[*connection]kube.Trial{}}, log: log}
	if before != nil {
		p.before = before.known
	}
	for _, c := range cfg.Clusters {
		e, err := p.entry(c)
		if err != nil {
			return nil, err
		}
		p.clusters = append(p.clusters, e)
	}
	for _, d := range cfg.Discover {
		e, err := p.entry(d.Pattern)
		if err != nil {
			return nil, err
		}
		e.rights = kube.HyperShiftRights
		p.discover = append(p.discover, discovery{e, d.Selector})
	}
	return p.Plan, nil
}

type planner struct {
	*Plan
	before map[string]*connection
	log    zerolog.Logger
}

func (p planner) entry(c config.Cluster) (e entry, err error) {
	e = entry{Cluster: c, rights: kube.PlainRights}
	if c.WatchRequests || slices.ContainsFunc(c.Classes, func(s trust.Spec) bool { return s.HyperShift }) {
		e.rights = kube.HyperShiftRights
	}
	if e.management, err = p.connection(c.Kubeconfig); err != nil {
		return entry{}, err
	}
	e.guest, p.trials[e.management] = e.management, kube.TryServer
	if c.APIServers.Kubeconfig.Path != "" {
		if e.guest, err = p.connection(c.APIServers.Kubeconfig); err == nil && p.trials[e.guest] == nil {
			p.trials[e.guest] = kube.TryReplicas(c.APIServers.Addresses)
		}
	}
	return e, err
}

func (p planner) connection(file config.File) (*connection, error) {
	if known, ok := p.known[file.Path]; ok {
		return known, nil
	}
	// Read the file even if its connection is reused, since a broken file must fail a reload.
	kubeconfig, err := kube.Open(file.Path, p.log)
	if err != nil {
		return nil, file.Wrap(err)
	}
	c := p.before[file.Path]
	if c == nil {
		c = &connection{Kubeconfig: kubeconfig, turns: make(chan struct{}, snapshotsAtOnce)}
	} else {
		p.kept = append(p.kept, c)
	}
	p.known[file.Path] = c
	return c, nil
}

// takeClients gives each entry the current clients of its kubeconfigs. It needs the Manager's lock.
func (p *Plan) takeClients() {
	for _, c := range p.known {
		c.takeClient()
	}
	take := func(e *entry) {
		e.client, e.guestClient = e.management.clientFor(e.APIServers.Addresses), e.guest.client
	}
	for i := range p.clusters {
		take(&p.clusters[i])
	}
	for i := range p.discover {
		take(&p.discover[i].entry)
	}
}
