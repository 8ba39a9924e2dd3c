package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/server/internal/access"
	"github.com/purser/purser/server/internal/api"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/datadir"
	"github.com/purser/purser/server/internal/gate"
	"github.com/purser/purser/server/internal/guard"
	"github.com/purser/purser/server/internal/metrics"
	"github.com/purser/purser/server/internal/node"
	"github.com/purser/purser/server/internal/peer"
	"github.com/purser/purser/server/internal/pools"
	"github.com/purser/purser/server/internal/tally"
	"github.com/purser/purser/server/internal/web"
)

// discoveryGrace lets the first requests find discovered clusters. A cluster that is down costs no more than this.
const discoveryGrace = 2 * time.Second

// service is one run of a server.
type service struct {
	Options
	// config is the one of the start.
	config *config.Config

	// These come of the files that the config names.
	clusters  *guard.Plan
	accounts  pools.Env
	admission admissionPlan
	remote    *gate.Remote
	// kubeconfigs has those of the sections aws and grpc.
	kubeconfigs []*kube.Kubeconfig

	// These are set by serve.
	guard   *guard.Guard
	policy  *access.Policy
	metrics *metrics.Metrics
}

// replicated reports whether other servers may share the log.
func (s *service) replicated() bool { return s.config.Postgres != nil }

// plan makes no call, so nothing that is down stops it.
func (s *service) plan(ctx context.Context) (err error) {
	if s.clusters, err = guard.Connect(s.config, nil, s.Log); err != nil {
		return err
	}
	if s.accounts, err = s.connectAWS(ctx, s.config.AWS); err != nil {
		return err
	}
	if s.admission, err = planAdmission(s.config.Admission, s.Log); err != nil {
		return err
	}
	s.remote, err = s.planRemote(s.config.GRPC)
	return err
}

// openKubeconfig is for a section that a reload leaves as it is.
func (s *service) openKubeconfig(file config.File) (*kube.Kubeconfig, error) {
	k, err := kube.Open(file.Path, s.Log)
	if err != nil {
		return nil, file.Wrap(err)
	}
	s.kubeconfigs = append(s.kubeconfigs, k)
	return k, nil
}

// listeners are nil where the config has no such section.
type listeners struct{ socket, grpc, admission, metrics net.Listener }

// listen opens all of them, or none.
func (s *service) listen(dir *datadir.Dir) (l listeners, err error) {
	l.socket, err = dir.Listen()
	open := func(into *net.Listener, section, address string) {
		if err != nil {
			return
		}
		if *into, err = net.Listen("tcp", address); err != nil {
			err = fmt.Errorf("cannot listen on %s.address: %w", section, err)
		}
	}
	if section := s.config.GRPC; section != nil {
		open(&l.grpc, "grpc", section.Address)
	}
	if section := s.config.Admission; section != nil {
		open(&l.admission, "admission", section.Address)
	}
	if address := s.config.MetricsAddress; address != "" {
		open(&l.metrics, "metrics", address)
	}
	for _, opened := range []net.Listener{l.socket, l.grpc, l.admission} {
		if err != nil && opened != nil {
			err = errors.Join(err, opened.Close())
		}
	}
	return l, err
}

func (s *service) serve(ctx context.Context, dir *datadir.Dir, log *datadir.Log) error {
	on, err := s.listen(dir)
	if err != nil {
		return err
	}
	n := node.New(log.Ledger, s.accounts, time.Now, s.Log)
	s.metrics, s.policy = metrics.New(n), access.NewPolicy(n.Ledger)
	s.setGrants(ctx, s.config, func() {})
	denials := tally.NewRecorder(tally.Access, n.Ledger, s.Log)
	defer denials.Start(ctx)()

	group, ctx := errgroup.WithContext(ctx)
	start := func(run func()) { group.Go(func() error { run(); return nil }) }
	if on.admission != nil {
		group.Go(func() error { return s.admission.serve(ctx, on.admission, n.Ledger, s.metrics, s.Log) })
	}
	s.guard = guard.Start(ctx, s.clusters, n, s.Log)
	start(s.guard.Wait)
	for _, k := range s.kubeconfigs {
		start(func() { k.Follow(ctx, kube.TryServer, func() {}) })
	}
	s.metrics.WatchKubeconfigs(func() []*kube.Kubeconfig { return append(s.guard.Kubeconfigs(), s.kubeconfigs...) })
	s.guard.AwaitDiscovery(discoveryGrace)
	start(func() { s.runEngine(ctx, n, log.Shared) })
	start(func() { log.KeepCheckpoint(ctx, s.Log) })
	start(func() { s.policy.Run(ctx) })
	start(func() { s.reloadOnSignal(ctx) })
	group.Go(func() error { return dir.Explain(n.Ledger.Journal().Follow(ctx)) })

	services := &api.API{
		Ledger: n.Ledger, Fleet: n.Fleet, Pools: n.Pools, Signer: log.Signer, Rules: s.admission.rules(), Features: s.admission.features,
		Replicated: s.replicated(), Rights: access.From, Now: time.Now, NewID: uuid.NewString,
	}
	local := gate.Gate{Authenticate: peer.Authenticate, Policy: s.policy, Denials: denials, Count: s.metrics.CountCall}
	if s.replicated() {
		local.CatchUp = n.Ledger.Journal().CatchUp
	}
	group.Go(func() error { return serveSocket(ctx, on.socket, services, local) })
	if on.grpc != nil {
		group.Go(func() error { return s.serveRemote(ctx, on.grpc, services, local) })
	}
	if on.metrics != nil {
		s.Log.Info().Stringer("address", on.metrics.Addr()).Msg("metrics are served")
		group.Go(func() error { return web.Serve(ctx, on.metrics, s.metrics.Handler(), s.Log) })
	}
	s.Log.Info().Str("address", "unix://"+on.socket.Addr().String()).Int("clusters", len(n.Fleet.Names())).
		Uint64("records", n.Ledger.Journal().Size()).Str("signer", log.Signer.Key().ID()).Msg("serving")
	defer func() { s.Log.Info().Msg("stopped") }()
	return group.Wait()
}
