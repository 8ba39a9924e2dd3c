// Package servertest runs Purser's real engine, machines and API on fake
// clusters and a fake AWS, with a log in memory and a clock that the test moves.
//
// Nothing runs in the background, and nothing touches the network or the disk.
// The same config, seed and calls give the same log, byte for byte. A Harness is
// for one goroutine.
package servertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/notify"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/server/internal/transport/rpc"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/memory"
)

// maxStepsAtOnce turns a machine that never waits into a failure, not a hang.
const maxStepsAtOnce = 100_000

const logID = "servertest"

// Harness is a server and its clusters.
type Harness struct {
	// Intercept, if set, sees each call to a cluster or to the log, and may fail it.
	Intercept func(fake.Call) fake.Fault
	// DropNotices keeps changes from waking the server, as a stale cache would.
	DropNotices bool
	// Receive, if set, answers each notification with an HTTP status: 200 accepts it, and 400 refuses it.
	Receive func(receiver, id string, n *pb.Notification) int

	now         time.Time
	env         signing.Env
	log         *faultyLog
	config      *config.Config
	clusters    map[string]*fake.Cluster
	controller  *controller.Controller
	engine      *engine.Engine
	notifier    *notify.Stepper
	aws         *fake.AWS
	namespaces  map[string]*fake.Cluster
	ids, tokens int
	// stepping is the epoch of the engine whose step is under way, or 0.
	stepping uint64
	// calls counts the calls that are blocked in Intercept.
	calls int
}

// New returns a server with this YAML config, at the start of 2030. Each cluster
// is an empty fake with a replica at each endpoint, and no kubeconfig is read.
func New(configYAML string, seed uint64) (*Harness, error) {
	h := &Harness{
		now:      time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		clusters: map[string]*fake.Cluster{}, namespaces: map[string]*fake.Cluster{},
	}
	h.aws = fake.NewAWS(h.fakeEnv())
	private, _, err := note.GenerateKey(fake.NewEntropy(seed+1<<32), "purser")
	if err != nil {
		return nil, err
	}
	signer, err := evidence.ReadSigner(strings.NewReader(private))
	if err != nil {
		return nil, err
	}
	h.env = signing.Env{Entropy: fake.NewEntropy(seed), Keys: signer.Keyring(), Now: h.Now, Sequential: true}
	h.log = &faultyLog{Log: memory.New(logID), env: h.fakeEnv()}
	if err := h.Reconfigure(configYAML); err != nil {
		return nil, err
	}
	return h, nil
}

func (h *Harness) fakeEnv() fake.Env {
	return fake.Env{Now: h.Now, Intercept: func(call fake.Call) fake.Fault {
		switch {
		case h.log.check(h.stepping) != nil && call.Cluster != "":
			return fake.Lost // as the real adapters' fence would have it
		case h.Intercept == nil:
			return fake.None
		}
		defer h.step(0)()
		h.calls++
		defer func() { h.calls-- }()
		return h.Intercept(call)
	}}
}

// step records which epoch's step is under way, until its result is called.
func (h *Harness) step(epoch uint64) func() {
	outer := h.stepping
	h.stepping = epoch
	return func() { h.stepping = outer }
}

// Reconfigure is Restart with another config. A cluster that was there before stays as it is.
func (h *Harness) Reconfigure(configYAML string) error {
	cfg, err := config.Parse("config", []byte(configYAML))
	if err != nil {
		return err
	}
	unsupported := func(c config.Cluster) bool { return c.WatchRequests || len(c.APIServers.Addresses) == 0 }
	if len(cfg.Discover) > 0 || slices.ContainsFunc(cfg.Clusters, unsupported) {
		return errors.New("the fakes have no pods, request objects or discovery: " +
			"list each cluster with its apiServers.endpoints")
	}
	if cfg.AWS != nil {
		if err := cfg.AWS.ResolveKeep(h.aws.Organization().Kinds()); err != nil {
			return err
		}
	}
	h.config = cfg
	return h.Restart()
}

// Restart is a crash and a new start: all is lost but the log and the clusters.
//
// Called by Intercept, it is a change of leader. The old one is frozen in that call for as long as
// Intercept runs. Then the call lands, and the old leader finds that it has lost its lease.
func (h *Harness) Restart() error {
	defer h.unobserved()()
	l, err := projection.Open(context.Background(), h.log, catalog.All(), h.Now, nil)
	if err != nil {
		return err
	}
	n := controller.New(l, h.poolsEnv(), h.Now, zerolog.Nop())
	h.controller, n.Fleet.Sequential = n, true
	n.Approvals.Replace(h.config.Approvals, func() {})
	for _, c := range h.config.Clusters {
		world := h.clusters[c.Name]
		if world == nil {
			world = fake.NewCluster(c.Name, c.Classes[0].TotalBundleConfigMap, c.APIServers.Addresses, h.fakeEnv())
			h.clusters[c.Name] = world
		}
		cluster := clusters.NewCluster(c.Name, c.Classes, world.Objects(), world.APIServers(c.APIServers.Addresses), h.env)
		world.Changed = func(object, version string) {
			if !h.DropNotices {
				n.Changed(cluster, object, version)
			}
		}
		cluster.Labels = c.Labels
		n.Add(cluster)
	}
	if h.log.epoch++; h.calls > 0 {
		err = n.TakeOver(context.Background())
	}
	h.engine = n.Lead()
	return errors.Join(err, h.startNotifications())
}

// Restore is Restart from a backup that was taken when the log had this many records.
func (h *Harness) Restore(size uint64) error {
	defer h.unobserved()()
	ctx, backup := context.Background(), memory.New(logID)
	entries, err := h.log.Log.Read(ctx, 1, math.MaxInt)
	if size = min(size, uint64(len(entries))); err == nil && size > 0 {
		err = backup.Append(ctx, 0, entries[:size])
	}
	if err != nil {
		return err
	}
	l, err := projection.Open(ctx, backup, catalog.All(), h.Now, nil)
	if err != nil {
		return err
	}
	h.log.Log = backup
	restore := logbook.Restore(l.Journal().Tree().Proto(), nil)
	return errors.Join(l.View().Append(ctx, tester, append([]*pb.Record{restore}, l.AfterRestore()...)...), h.Restart())
}

// unobserved turns Intercept off until its result is called.
func (h *Harness) unobserved() func() {
	intercept := h.Intercept
	h.Intercept = nil
	return func() { h.Intercept = intercept }
}

// Cluster returns the named cluster, or nil.
func (h *Harness) Cluster(name string) *fake.Cluster { return h.clusters[name] }

// Now returns the time.
func (h *Harness) Now() time.Time { return h.now }

// Jump moves the clock, forward or back, and runs nothing.
func (h *Harness) Jump(by time.Duration) { h.now = h.now.Add(by) }

// Step takes one step of the engine: at most one effect and one append. If none
// is due, it first moves the clock to the next, but no further than until. It
// returns false if there was no step by then.
func (h *Harness) Step(until time.Time) bool {
	ctx := h.log.term()
	_ = h.controller.Projection.Journal().CatchUp(ctx) // as the server's follower does, it tries again next time
	due, next := h.engine.Due()
	if len(due) == 0 {
		if next.IsZero() || next.After(until) {
			next = until
		}
		if next.After(h.now) {
			h.now = next
		}
		if due, _ = h.engine.Due(); len(due) == 0 {
			return false
		}
	}
	defer h.step(store.Epoch(ctx))()
	h.engine.Step(ctx, due[0])
	return true
}

// Run lets time pass, and takes every step that falls due.
func (h *Harness) Run(d time.Duration) {
	until := h.now.Add(d)
	for at, steps := h.now, 0; h.Step(until); steps++ {
		if h.now.After(at) {
			at, steps = h.now, 0
		}
		if steps > maxStepsAtOnce {
			panic(fmt.Sprintf("servertest: %d steps at one instant", steps))
		}
	}
}

var tester = &pb.Actor{Kind: pb.Actor_KIND_OS_USER, Name: "test"}

// As returns the context of a call by another user than "test", such as one who approves. Every user is an admin.
func As(ctx context.Context, user string) context.Context {
	return auth.With(ctx, auth.Owner(&pb.Actor{Kind: pb.Actor_KIND_OS_USER, Name: user}))
}

func (h *Harness) api() *rpc.API {
	rights := func(ctx context.Context) *auth.Rights { return auth.Owner(cmp.Or(auth.From(ctx).Actor, tester)) }
	return &rpc.API{
		Dispatcher: &command.Dispatcher{Projection: h.controller.Projection, Rights: rights},
		Fleet:      h.controller.Fleet, Pools: h.controller.Pools, Now: h.Now,
		NewID: func() string { h.ids++; return fmt.Sprintf("id-%d", h.ids) },
		Judge: func(caller auth.Caller, _ string) (*auth.Rights, error) { return auth.Owner(caller.Actor), nil },
	}
}

// Revocations returns the API, until the next restart. Its caller is the user "test".
func (h *Harness) Revocations() pb.RevocationServiceServer { return h.api().Revocations() }

// Campaigns returns the API, as Revocations does.
func (h *Harness) Campaigns() pb.CampaignServiceServer { return h.api().Campaigns() }

// Credentials returns the API, as Revocations does.
func (h *Harness) Credentials() pb.CredentialServiceServer { return h.api().Credentials() }

// Blocks returns the API, as Revocations does.
func (h *Harness) Blocks() pb.BlockServiceServer { return h.api().Blocks() }

// Rotations returns the API, as Revocations does.
func (h *Harness) Rotations() pb.RotationServiceServer { return h.api().Rotations() }

// Incidents returns the API, as Revocations does.
func (h *Harness) Incidents() pb.IncidentServiceServer { return h.api().Incidents() }

// Approvals returns the API, as Revocations does.
func (h *Harness) Approvals() pb.ApprovalServiceServer { return h.api().Approvals() }

// Clusters returns the API, as Revocations does.
func (h *Harness) Clusters() pb.ClusterServiceServer { return h.api().Clusters() }

// Append commits records as the user "test", in the way that the webhook's verdicts and the API's denials are.
func (h *Harness) Append(records ...*pb.Record) error {
	return h.controller.Projection.View().Append(context.Background(), tester, records...)
}

// State returns a stream's state as the server has it, or nil. Do not change it.
func (h *Harness) State(stream string) fsm.Snapshot {
	defer h.unobserved()()
	s, _ := h.controller.Projection.Get(context.Background(), stream)
	return s.Snapshot
}

func state[S fsm.Snapshot](h *Harness, stream string) S {
	s, _ := h.State(stream).(S)
	return s
}

// Revocation returns a revocation as the server has it, or nil. Do not change it.
func (h *Harness) Revocation(id string) *pb.Revocation {
	return state[*pb.Revocation](h, revocation.Machine.Stream(id))
}

// Class returns a class as the server has it, or nil. Do not change it.
func (h *Harness) Class(cluster, name string) *pb.Class {
	return state[*pb.Class](h, class.Machine.Stream(trust.ClassID(cluster, name)))
}

// Records returns the log's records after seq after, oldest first.
func (h *Harness) Records(after uint64) []*pb.Record { return h.log.records(after) }
