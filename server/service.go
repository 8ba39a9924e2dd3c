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
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/auth/peer"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/coalesce"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/controller/watches"
	"github.com/purser/purser/server/internal/logwitness"
	"github.com/purser/purser/server/internal/recovery"
	"github.com/purser/purser/server/internal/transport/httpserver"
	"github.com/purser/purser/server/internal/transport/interceptor"
	"github.com/purser/purser/server/internal/transport/metrics"
	"github.com/purser/purser/server/internal/transport/rpc"
	"github.com/purser/purser/store/evidence"
)

// discoveryGrace lets the first requests find discovered clusters. It bounds the delay from a cluster that is down.
const discoveryGrace = 2 * time.Second

// service is one run of a server.
type service struct {
	Options
	// config is the config at start-up.
	config *config.Config

	// These are loaded from the files that the config names.
	clusters  *watches.Plan
	accounts  accounts.Env
	admission admissionPlan
	remote    *interceptor.Remote
	console   consolePlan
	// claimObjects is nil unless the config has watchClaims.
	claimObjects *kube.Kubeconfig
	// kubeconfigs are those of the aws and grpc sections.
	kubeconfigs []*kube.Kubeconfig

	notifications notifications

	// These are set by serve.
	approvals approvals
	watches   *watches.Manager
	policy    *auth.Policy
	metrics   *metrics.Metrics
	witnesses *logwitness.Service
}

// replicated reports whether other servers may share the log.
func (s *service) replicated() bool { return s.config.Postgres != nil }

// plan loads files and makes no network call, so an outage cannot stop it.
func (s *service) plan(ctx context.Context) (err error) {
	if s.clusters, err = watches.Connect(s.config, nil, s.Log); err != nil {
		return err
	}
	if s.accounts, err = s.connectAWS(ctx, s.config.AWS); err != nil {
		return err
	}
	if s.admission, err = planAdmission(s.config.Admission, s.Log); err != nil {
		return err
	}
	applyNotifications, err := s.planNotifications(s.config)
	if err != nil {
		return err
	}
	applyNotifications()
	if s.remote, err = s.planRemote(s.config.GRPC); err != nil {
		return err
	}
	s.console, err = s.planConsole(s.config.Console)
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
type listeners struct{ socket, grpc, console, admission, metrics net.Listener }

// listen opens all listeners, or none.
func (s *service) listen(dir *recovery.Dir) (l listeners, err error) {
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
	if section := s.config.Console; section != nil {
		open(&l.console, "console", section.Address)
	}
	if section := s.config.Admission; section != nil {
		open(&l.admission, "admission", section.Address)
	}
	if address := s.config.MetricsAddress; address != "" {
		open(&l.metrics, "metrics", address)
	}
	for _, opened := range []net.Listener{l.socket, l.grpc, l.console, l.admission} {
		if err != nil && opened != nil {
			err = errors.Join(err, opened.Close())
		}
	}
	return l, err
}

func (s *service) serve(ctx context.Context, dir *recovery.Dir, log *recovery.Log) error {
	on, err := s.listen(dir)
	if err != nil {
		return err
	}
	n := controller.New(log.Projection, s.accounts, time.Now, s.Log)
	n.Keys = log.Signer.Keyring()
	s.startNotifications(n)
	s.witnesses = logwitness.New(log.Projection, log.Signer, s.Log)
	s.witnesses.Set(s.config.LogWitnesses)
	api, local, stop := s.startAPI(ctx, n, log.Signer, rpc.Services)
	defer stop()
	s.metrics.WatchLogWitnesses(s.witnesses)

	group, ctx := errgroup.WithContext(ctx)
	start := func(run func()) { group.Go(func() error { run(); return nil }) }
	if on.admission != nil {
		group.Go(func() error { return s.admission.serve(ctx, on.admission, n.Projection, s.metrics, s.Log) })
	}
	s.watches = watches.Start(ctx, s.clusters, n, s.Log)
	start(s.watches.Wait)
	for _, k := range s.kubeconfigs {
		start(func() { k.Follow(ctx, kube.TryServer, func() {}) })
	}
	s.metrics.WatchKubeconfigs(func() []*kube.Kubeconfig { return append(s.watches.Kubeconfigs(), s.kubeconfigs...) })
	s.watches.AwaitDiscovery(discoveryGrace)
	start(func() { s.runEngine(ctx, n, api, log.Shared) })
	start(func() { log.KeepCheckpoint(ctx, s.Log) })
	start(func() { s.witnesses.Run(ctx, n.Leads) })
	start(func() { s.policy.Run(ctx) })
	start(func() { s.reloadOnSignal(ctx) })
	group.Go(func() error { return dir.Explain(n.Projection.Journal().Follow(ctx)) })

	group.Go(func() error { return serveSocket(ctx, on.socket, api, local) })
	if on.grpc != nil {
		remote := s.remoteInterceptor(local)
		start(func() { s.checkIssuer(ctx) })
		group.Go(func() error { return s.serveRemote(ctx, on.grpc, api, remote) })
		if on.console != nil {
			group.Go(func() error { return s.serveConsole(ctx, on.console, api, remote) })
		}
	}
	if on.metrics != nil {
		s.Log.Info().Stringer("address", on.metrics.Addr()).Msg("metrics are served")
		group.Go(func() error { return httpserver.Serve(ctx, on.metrics, s.metrics.Handler(), s.Log) })
	}
	s.Log.Info().Str("address", "unix://"+on.socket.Addr().String()).Int("clusters", len(n.Fleet.Names())).
		Uint64("records", n.Projection.Journal().Size()).Str("signer", log.Signer.Key().ID()).Msg("serving")
	if s.Ready != nil {
		s.Ready()
	}
	defer func() { s.Log.Info().Msg("stopped") }()
	return group.Wait()
}

// startAPI wires services to the command layer and the metrics, and puts the grants into force.
// It returns the socket's interceptor. stop returns once every denial is recorded.
func (s *service) startAPI(ctx context.Context, c *controller.Controller, signer *evidence.Signer,
	services []func(*rpc.API) rpc.Service) (api *rpc.API, local interceptor.Interceptor, stop func()) {
	s.metrics, s.policy = metrics.New(c), auth.NewPolicy(c.Projection)
	s.setGrants(ctx, s.config, func() {})
	api = &rpc.API{
		Dispatcher: &command.Dispatcher{Projection: c.Projection, Rights: auth.From},
		Fleet:      c.Fleet, Pools: c.Pools, Signer: signer, LogWitnesses: s.witnesses, Rules: s.admission.rules,
		Features: s.admission.features.current, Replicated: s.replicated(), Now: time.Now, NewID: uuid.NewString,
	}
	denials := coalesce.NewRecorder(coalesce.Access, c.Projection, httpserver.Sampled(s.Log))
	authorizer := &command.Authorizer{Policy: s.policy, Rules: api.Install(services), RecordDenial: denials.Record}
	for _, method := range standardMethods {
		authorizer.Rules[method] = auth.Rule{Roles: auth.Roles, Stateless: true}
	}
	if s.replicated() {
		authorizer.CatchUp = c.Projection.Journal().CatchUp
	}
	s.startApprovals(c, api, authorizer)
	local = interceptor.Interceptor{Authenticate: peer.Authenticate, Authorizer: authorizer, Count: s.metrics.CountCall}
	return api, local, denials.Start(ctx)
}
