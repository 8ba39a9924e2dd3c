package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/agent/rotate"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
)

// This file writes the client CA file.
//
// kube-apiserver ignores an empty or garbled file while it runs, and then fails to start. It silently drops the CAs
// of a truncated file, and fails every handshake if there are too many CAs. So the agent validates all that it reads,
// writes by atomic rename, and always includes the base CA.

var errTooMany = fmt.Errorf("so many CAs that their names do not fit into a TLS handshake (%d KiB), "+
	"and no client could connect: take out those that are not needed", trust.MaxNameBytes>>10)

// wanted returns the CAs to trust beside the base CA, or false if the agent has not learned them yet.
func (a *Agent) wanted() (trust.Certs, bool) {
	if a.state.FollowsBundle() {
		return a.bundle, a.bundle != nil
	}
	cas, _ := pki.ParseBundle(a.state.CAs)
	return cas, a.state.Signed != ""
}

func (a *Agent) base() (trust.Certs, error) {
	text, err := input.Credential.ReadFile(a.BaseCA)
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
	current, _ := input.NodeFile.ReadFile(a.Out) // an unreadable file is rewritten
	written, _ := parse(string(current))
	bundle, known := a.wanted()
	if !known {
		bundle = written // a restart while the cluster is down must not take trust away
	}
	base = rotate.Trusted(base, a.standing())
	bundle = bundle.Where(func(ca *trust.Cert) bool { return !slices.Contains(a.standing().GetRetired(), ca.KeyID) })
	all := slices.Concat(base, bundle).Distinct()
	if all.NameBytes() > trust.MaxNameBytes {
		tooMany := fmt.Errorf("no CA is added, since ConfigMap %s and the base CA file together have %w",
			a.ConfigMap, errTooMany)
		return errors.Join(tooMany, a.replace(current, withinLimit(base, bundle, written)))
	}
	if !known && len(all) == len(written.Distinct()) && a.standing() == nil {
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
	want := []byte(pki.EncodeCerts(all))
	if bytes.Equal(current, want) {
		return nil
	}
	if err := writeFile(a.Out, want, 0o644); err != nil {
		return err
	}
	a.wroteAt = time.Now()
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

func writeFile(path string, data []byte, mode fs.FileMode) error {
	tempDir := renameio.WithTempDir(filepath.Dir(path))
	if err := renameio.WriteFile(path, data, mode, tempDir, renameio.IgnoreUmask()); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
