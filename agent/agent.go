// Package agent runs beside an API server. It writes the server's client CA file and authorization file, and ends its
// open sessions.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/mod/sumdb/note"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/agent/kubeadm"
	"github.com/purser/purser/agent/sockets"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// recheckEvery covers a changed base CA, a damaged output file, and a watch that has gone quiet.
	recheckEvery = 5 * time.Second
	// glanceEvery is for an order that a person puts on the node.
	glanceEvery = time.Second
	// callTimeout keeps an API server that hangs from holding up such an order.
	callTimeout = 3 * time.Second
)

// Source is the namespace that holds the bundle, the order and the reports.
type Source interface {
	GetConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error)
	WatchConfigMap(ctx context.Context, name string, seen func(*corev1.ConfigMap))
	ApplyConfigMapKey(ctx context.Context, name, key, value string) error
	WhoAmI(ctx context.Context) (string, error)
}

// Credential is the agent's own token or client certificate.
type Credential interface {
	// Expiry is zero if it is not known.
	Expiry() time.Time
	Findings() []*pb.Finding
}

// Agent keeps the file Out equal to the file BaseCA plus the CAs of Purser's last order, and ends sessions when an
// order asks. Until there is an order, and under delegated signing, the CAs are those of the ConfigMap's bundle.
type Agent struct {
	Config
	Source Source
	// Credential may be nil.
	Credential Credential
	Log        zerolog.Logger
	Node       kubeadm.Node

	state state
	// saved is the state as it is on disk.
	saved []byte
	// bundle is the last valid bundle. It is nil until the ConfigMap has been read.
	bundle  trust.Certs
	wroteAt time.Time
	// newest is the highest resourceVersion that has had an order.
	newest uint64
	// orderFile is the order file as it was last read.
	orderFile string

	signer   note.Signer
	reporter reporter
	// cannotEnd is nil if the agent can end sessions.
	cannotEnd error
	// mayClose fires once a closing that had to wait is due.
	mayClose <-chan time.Time
	problems map[task]string

	blocker blocker
	rotator rotator
	// user is the agent's own, and admin that of the node's admin.conf.
	user          string
	admin         *pb.KubernetesUser
	cannotReplace error
}

// task is something that can fail by itself.
type task string

const (
	taskRead     task = "read the bundle"
	taskOrder    task = "take the order"
	taskHand     task = "take the order file"
	taskWrite    task = "write the client CA file"
	taskAuthz    task = "write the authorization file"
	taskAdmin    task = "replace admin.conf"
	taskKubelet  task = "restart the kubelet"
	taskOwnCA    task = "keep the cluster's own CA"
	taskSessions task = "end sessions"
	taskReport   task = "report"
)

// Check returns an error if the agent could never work, and writes the first output files.
func (a *Agent) Check() error {
	a.problems = map[task]string{}
	if err := a.complete(); err != nil {
		return err
	}
	if err := cmp.Or(a.loadState(), a.loadSigner(), a.startRotator()); err != nil || a.Worker {
		return err
	}
	if _, err := a.base(); err != nil {
		return err
	}
	base, baseErr := os.Stat(a.BaseCA)
	out, outErr := os.Stat(a.Out)
	if baseErr == nil && outErr == nil && os.SameFile(base, out) {
		return errors.New("--out is the same file as --base-ca, so a revoked CA could never leave it: choose another path")
	}
	if a.cannotEnd = sockets.Try(); a.cannotEnd != nil {
		a.Log.Warn().Err(a.cannotEnd).Msg("cannot end sessions, so a revocation may need a restart of the API server")
	}
	// The API server cannot start without the files, and the ConfigMap may be behind that API server.
	if err := a.write(); err != nil && !errors.Is(err, errTooMany) { // Run reports errTooMany
		return err
	}
	return a.startBlocker()
}

// Run works until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	seen := make(chan *corev1.ConfigMap, 16)
	var watching sync.WaitGroup
	defer watching.Wait()
	for _, name := range []string{a.ConfigMap, a.ConfigMap + trust.OrderSuffix, a.ConfigMap + trust.ReportsSuffix} {
		watching.Go(func() {
			a.Source.WatchConfigMap(ctx, name, func(configMap *corev1.ConfigMap) {
				select {
				case seen <- configMap:
				case <-ctx.Done():
				}
			})
		})
	}
	a.user = "" // the kubeconfig may have changed
	a.poll(ctx)
	for recheck, glance := time.Tick(recheckEvery), time.Tick(glanceEvery); ctx.Err() == nil; {
		a.act(ctx)
		select {
		case configMap := <-seen:
			a.see(ctx, configMap)
		case <-recheck:
			a.poll(ctx)
		case <-glance:
			a.note(taskHand, a.takeOrderFile())
		case <-a.mayClose:
		case <-ctx.Done():
		}
	}
}

// see takes the order from each version, since an intruder may overwrite it before the agent could read it again.
func (a *Agent) see(ctx context.Context, configMap *corev1.ConfigMap) {
	if configMap.Name == a.ConfigMap+trust.ReportsSuffix {
		a.reporter.see(configMap, a.id())
		return
	}
	a.takeOrder(configMap)
	if configMap.Name == a.ConfigMap && a.state.FollowsBundle() {
		a.readBundle(ctx) // nothing orders the bundle's versions, and a stale cache could bring back a pruned CA
	}
}

func (a *Agent) get(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return a.Source.GetConfigMap(ctx, name)
}

// poll reads all three ConfigMaps. The other two may be missing, or forbidden by an older role.
func (a *Agent) poll(ctx context.Context) {
	if !a.readBundle(ctx) {
		return
	}
	if a.user == "" {
		asking, cancel := context.WithTimeout(ctx, callTimeout)
		a.user, _ = a.Source.WhoAmI(asking) // the next poll asks again
		cancel()
	}
	if order, err := a.get(ctx, a.ConfigMap+trust.OrderSuffix); err == nil {
		a.takeOrder(order)
	}
	if reports, err := a.get(ctx, a.ConfigMap+trust.ReportsSuffix); err == nil || apierrors.IsNotFound(err) {
		a.reporter.see(cmp.Or(reports, &corev1.ConfigMap{}), a.id())
	}
}

// readBundle reports whether the API server has answered.
func (a *Agent) readBundle(ctx context.Context) bool {
	configMap, err := a.get(ctx, a.ConfigMap)
	answered := err == nil || errors.As(err, new(apierrors.APIStatus))
	if err == nil {
		a.takeOrder(configMap)
		var bundle trust.Certs
		if bundle, err = parse(pki.BundleIn(configMap, signing.BundleKey)); err == nil {
			a.bundle = bundle
		} else {
			err = fmt.Errorf("%s in ConfigMap %s %w", signing.BundleKey, a.ConfigMap, err)
		}
	}
	if ctx.Err() == nil {
		a.note(taskRead, err)
	}
	return answered
}

// act brings the node up to what the agent knows, and reports.
func (a *Agent) act(ctx context.Context) {
	// The order is saved first, so that no crash lets an older order in after this one was in force.
	if saveErr := a.saveState(); a.Worker {
		a.note(taskWrite, saveErr)
	} else {
		a.serve(saveErr)
	}
	a.note(taskOwnCA, a.rotate(ctx))
	a.note(taskKubelet, a.restartKubelet(ctx))
	if err := a.report(ctx); ctx.Err() == nil {
		a.note(taskReport, err)
	}
}

// serve is the work beside an API server.
func (a *Agent) serve(saveErr error) {
	err := a.write()
	a.note(taskAdmin, a.replaceAdmin())
	a.note(taskAuthz, a.writeAuthz())
	if a.note(taskWrite, errors.Join(saveErr, err)); err == nil || errors.Is(err, errTooMany) {
		a.endSessions()
	}
}

// Close stops the agent's webhook, and lets another agent start.
func (a *Agent) Close() {
	a.blocker.webhook.Close()
	_ = a.rotator.lock.Close() // it may be nil
}

// note logs a problem once, not on each try.
func (a *Agent) note(t task, err error) {
	switch {
	case err == nil:
		delete(a.problems, t)
	case err.Error() != a.problems[t]:
		a.problems[t] = err.Error()
		a.Log.Warn().Err(err).Msg("cannot " + string(t))
	}
}
