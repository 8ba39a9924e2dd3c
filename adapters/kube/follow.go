package kube

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/util/wait"

	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	pollEvery = 500 * time.Millisecond
	// settleFor gives a writer time to finish a file, or to write the key that goes with a new certificate.
	settleFor = 100 * time.Millisecond
)

// Kubeconfig follows a kubeconfig and the files that it names. A new token goes
// into the client that is in use. Any other change makes a new client.
type Kubeconfig struct {
	path  string
	log   zerolog.Logger
	state atomic.Pointer[kubeconfigState]

	// mu lets one goroutine at a time read the files.
	mu    sync.Mutex
	files digests
	// retryAt is when to retry unusable files, even if they have not changed.
	retryAt time.Time
	logged  []string
}

type kubeconfigState struct {
	*loaded
	client *Client
	// unusable says why newer files are not in use. It is nil if there are none.
	unusable error
}

// Open reads the current context of a kubeconfig file. With no path, it takes the credentials
// of the pod that it runs in. It makes no call, so it succeeds for a cluster that is down.
func Open(path string, log zerolog.Logger) (*Kubeconfig, error) {
	l, files, err := load(path)
	if err != nil {
		return nil, err
	}
	client, err := l.connect()
	if err != nil {
		return nil, err
	}
	k := &Kubeconfig{path: path, log: log, files: files}
	k.state.Store(&kubeconfigState{loaded: l, client: client})
	return k, nil
}

// Client returns the client of the newest usable files.
func (k *Kubeconfig) Client() *Client { return k.state.Load().client }

// Findings reports credentials that have expired or soon will, and why newer files are not in use.
func (k *Kubeconfig) Findings() (found []*pb.Finding) {
	s := k.state.Load()
	for _, e := range s.expiries {
		if f := e.finding(time.Now()); f != nil {
			found = append(found, f)
		}
	}
	if s.unusable != nil {
		message := fmt.Sprintf("Purser keeps the last good version of %s until its files are repaired", s.origin)
		found = append(found, &pb.Finding{Reason: ReasonUnusable, Message: message + ": " + s.unusable.Error()})
	}
	return found
}

// Expiry returns the earliest expiry of the credentials, or zero if none is known.
func (k *Kubeconfig) Expiry() (first time.Time) {
	for _, e := range k.state.Load().expiries {
		if first.IsZero() || e.ends.Before(first) {
			first = e.ends
		}
	}
	return first
}

// Follow reloads changed files until ctx ends. It rejects files that are broken, or fail a trial that the old pass.
// It logs the findings, and calls changed after each change to Client or Findings.
func (k *Kubeconfig) Follow(ctx context.Context, trial Trial, changed func()) {
	client := k.Client()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		k.poll(ctx, trial)
		if findingsChanged := k.logFindings(); findingsChanged || client != k.Client() {
			client = k.Client()
			changed()
		}
	}, pollEvery)
}

// Reload reloads the files now, without a trial.
func (k *Kubeconfig) Reload() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.adopt(load(k.path))
}

func (k *Kubeconfig) poll(ctx context.Context, trial Trial) {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.state.Load()
	if retry := old.unusable != nil && time.Now().After(k.retryAt); !retry && !k.files.changed() {
		return
	}
	l, files, err := load(k.path)
	select {
	case <-ctx.Done():
	case <-time.After(settleFor):
	}
	if err == nil && !l.same(old.loaded) && !files.changed() {
		err = compareByTrial(ctx, trial, l, old.client)
	}
	if ctx.Err() != nil || files.changed() {
		return // the next poll starts again
	}
	k.adopt(l, files, err)
}

// compareByTrial fails if the new files fail a trial that the old client passes. Only a server can detect
// a truncated token.
func compareByTrial(ctx context.Context, trial Trial, l *loaded, old *Client) error {
	client, err := l.connect()
	if err != nil {
		return err
	}
	if err := trial(ctx, client); err != nil && trial(ctx, old) == nil {
		return fmt.Errorf("with the new version, %w", err)
	}
	return nil
}

// adopt switches to the loaded files or, after an error, records why they are unusable. It needs the lock.
func (k *Kubeconfig) adopt(l *loaded, files digests, err error) {
	if k.files = files; err == nil {
		err = k.switchTo(l)
	}
	next := *k.state.Load()
	next.unusable, k.retryAt = err, time.Now().Add(checkEvery)
	k.state.Store(&next)
}

func (k *Kubeconfig) switchTo(l *loaded) (err error) {
	old := k.state.Load()
	next := &kubeconfigState{loaded: l, client: old.client}
	switch {
	case l.same(old.loaded):
		return nil
	case l.sameConnection(old.loaded):
		next.client.token.set(l.config.BearerToken)
	default:
		if next.client, err = l.connect(); err != nil {
			return err
		}
	}
	k.state.Store(next)
	k.log.Info().Str("of", l.origin).Bool("reconnected", next.client != old.client).Msg("loaded new credentials")
	return nil
}

// logFindings logs each finding once, and reports whether the findings have changed.
func (k *Kubeconfig) logFindings() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	var messages []string
	for _, f := range k.Findings() {
		if messages = append(messages, f.GetMessage()); !slices.Contains(k.logged, f.GetMessage()) {
			k.log.Warn().Str("reason", f.GetReason()).Msg(f.GetMessage())
		}
	}
	changed := !slices.Equal(messages, k.logged)
	if k.logged = messages; changed && len(messages) == 0 {
		k.log.Info().Str("of", k.state.Load().origin).Msg("the credentials are valid again")
	}
	return changed
}
