// Package agent writes a ConfigMap's CA bundle to an API server's client CA file, where no kubelet mounts it.
package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
)

// recheckEvery covers a changed base CA, a damaged output file, and a watch that has gone quiet.
const recheckEvery = 5 * time.Second

var errTooMany = fmt.Errorf("so many CAs that their names do not fit into a TLS handshake (%d KiB), "+
	"and no client could connect: take out those that are not needed", trust.MaxNameBytes>>10)

// Source is the namespace that holds the bundle.
type Source interface {
	GetConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error)
	WatchConfigMap(ctx context.Context, name string, changed func())
}

// Agent keeps the file Out equal to the file BaseCA plus a ConfigMap's bundle.
//
// kube-apiserver ignores an empty or garbled file while it runs, and then fails to start. It silently drops the CAs
// of a truncated file, and fails every handshake if there are too many CAs. So the agent validates all that it reads,
// writes by atomic rename, and always includes the base CA.
type Agent struct {
	Source    Source
	ConfigMap string
	BaseCA    string
	Out       string
	Log       zerolog.Logger

	// bundle is the last valid bundle. It is nil until the ConfigMap has been read.
	bundle  trust.Certs
	problem string
}

// Check returns an error if the agent could never work, and writes the first output file.
func (a *Agent) Check() error {
	if _, err := a.base(); err != nil {
		return err
	}
	base, baseErr := os.Stat(a.BaseCA)
	out, outErr := os.Stat(a.Out)
	if baseErr == nil && outErr == nil && os.SameFile(base, out) {
		return errors.New("--out is the same file as --base-ca, so a revoked CA could never leave it: choose another path")
	}
	// The API server cannot start without the file, and the ConfigMap may be behind that API server.
	if err := a.write(); !errors.Is(err, errTooMany) { // Run reports errTooMany
		return err
	}
	return nil
}

// Run keeps the file up to date until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		a.Source.WatchConfigMap(ctx, a.ConfigMap, func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	})
	ticker := time.NewTicker(recheckEvery)
	defer ticker.Stop()
	for {
		err := errors.Join(a.read(ctx), a.write())
		if ctx.Err() != nil {
			return
		}
		a.report(err)
		select {
		case <-changed:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// report logs a problem once, not on each try.
func (a *Agent) report(err error) {
	switch {
	case err == nil:
		a.problem = ""
	case err.Error() != a.problem:
		a.problem = err.Error()
		a.Log.Warn().Err(err).Msg("the client CA file is not up to date")
	}
}

// read queries the API server, since a stale cache could bring back a CA that was pruned.
func (a *Agent) read(ctx context.Context) error {
	configMap, err := a.Source.GetConfigMap(ctx, a.ConfigMap)
	if err != nil {
		return err
	}
	bundle, err := parse(pki.BundleIn(configMap, signing.BundleKey))
	if err != nil {
		return fmt.Errorf("%s in ConfigMap %s %w", signing.BundleKey, a.ConfigMap, err)
	}
	a.bundle = bundle
	return nil
}

func (a *Agent) base() (trust.Certs, error) {
	text, err := os.ReadFile(a.BaseCA)
	if err != nil {
		return nil, fmt.Errorf("cannot read the base CA: %w", err)
	}
	base, err := parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("the base CA file %s %w", a.BaseCA, err)
	}
	if base.NameBytes() > trust.MaxNameBytes {
		return nil, fmt.Errorf("the base CA file %s has %w", a.BaseCA, errTooMany)
	}
	return base, nil
}

func (a *Agent) write() error {
	base, err := a.base()
	if err != nil {
		return err
	}
	current, _ := os.ReadFile(a.Out) // an unreadable file is rewritten
	written, _ := parse(string(current))
	bundle := a.bundle
	if bundle == nil {
		bundle = written // a restart while the cluster is down must not take trust away
	}
	all := slices.Concat(base, bundle).Distinct()
	if all.NameBytes() > trust.MaxNameBytes {
		tooMany := fmt.Errorf("no CA is added, since ConfigMap %s and the base CA file together have %w",
			a.ConfigMap, errTooMany)
		return errors.Join(tooMany, a.replace(current, withinLimit(base, bundle, written)))
	}
	if a.bundle == nil && len(all) == len(written.Distinct()) {
		return nil
	}
	return a.replace(current, all)
}

// withinLimit returns the base CA, and the written CAs that are still in the bundle, as many as fit.
// So a revoked CA is removed even when no new CA can be added.
func withinLimit(base, bundle, written trust.Certs) trust.Certs {
	room := trust.MaxNameBytes
	return slices.DeleteFunc(slices.Concat(base, bundle).Distinct(), func(c *trust.Cert) bool {
		if !base.Has(c.Fingerprint) && !written.Has(c.Fingerprint) {
			return true
		}
		room -= trust.Certs{c}.NameBytes()
		return room < 0
	})
}

func (a *Agent) replace(current []byte, all trust.Certs) error {
	var want []byte
	for _, c := range all {
		want = append(want, pki.EncodeCert(c)...)
	}
	if bytes.Equal(current, want) {
		return nil
	}
	tempDir := renameio.WithTempDir(filepath.Dir(a.Out))
	if err := renameio.WriteFile(a.Out, want, 0o644, tempDir, renameio.IgnoreUmask()); err != nil {
		return fmt.Errorf("cannot write %s: %w", a.Out, err)
	}
	a.Log.Info().Str("file", a.Out).Int("cas", len(all)).Msg("wrote the client CA file")
	return nil
}

func parse(text string) (trust.Certs, error) {
	certs, damaged := pki.ParseBundle(text)
	switch {
	case damaged > 0:
		return nil, fmt.Errorf("has %s that cannot be read", words.Count(damaged, "certificate block"))
	case len(certs) == 0:
		return nil, errors.New("has no PEM certificate")
	}
	return certs, nil
}
