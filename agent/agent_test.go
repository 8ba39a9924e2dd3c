package agent_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/agent"
	"github.com/purser/purser/fsm/trust"
)

// source is down while it has no bundle. It sends no notices.
type source struct{ bundle atomic.Pointer[string] }

func (s *source) GetConfigMap(context.Context, string) (*corev1.ConfigMap, error) {
	if text := s.bundle.Load(); text != nil {
		return &corev1.ConfigMap{Data: map[string]string{"ca-bundle.crt": *text}}, nil
	}
	return nil, errors.New("down")
}

func (*source) WatchConfigMap(context.Context, string, func(*corev1.ConfigMap)) {}

func (*source) ApplyConfigMapKey(context.Context, string, string, string) error { return nil }

func (*source) WhoAmI(context.Context) (string, error) { return "agent", nil }

func config(baseCA, out string) agent.Config {
	return agent.Config{Namespace: "purser", ConfigMap: "total", BaseCA: baseCA, Out: out}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCA(t *testing.T, name string) string {
	ca, err := pki.NewCA(pki.SystemEntropy{}, name, trust.ECDSAP256, time.Now(), time.Hour)
	must(t, err)
	return string(pki.EncodeCert(ca.Cert))
}

func TestTheFileIsAlwaysGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base, one, two := newCA(t, "base"), newCA(t, "one"), newCA(t, "two")
		dir, from := t.TempDir(), &source{}
		settings := agent.Agent{Source: from, Config: config(filepath.Join(dir, "base.crt"), filepath.Join(dir, "out.crt"))}
		must(t, os.WriteFile(settings.BaseCA, []byte("\uFEFF"+strings.ReplaceAll(base, "\n", "\r\n")), 0o600))
		start := func() (stop func()) {
			a := settings
			must(t, a.Check())
			ctx, cancel := context.WithCancel(t.Context())
			go a.Run(ctx)
			return cancel
		}
		expect := func(after string, bundle *string, want string) {
			t.Helper()
			from.bundle.Store(bundle)
			time.Sleep(6 * time.Second) // of the bubble's clock
			if got, err := os.ReadFile(settings.Out); err != nil || string(got) != want {
				t.Errorf("after %s, the file is %q: %v", after, got, err)
			}
		}

		stop := start()
		expect("a first start with the cluster down", nil, base)
		expect("a bundle", new(one+two+base), base+one+two)
		expect("an empty bundle", new(""), base+one+two)
		expect("a cut bundle", new(one+two[:200]), base+one+two)
		expect("a prune", &two, base+two)
		must(t, os.Remove(settings.Out))
		expect("the file's loss with the cluster down", nil, base+two)
		stop()
		defer start()()
		expect("a restart with the cluster down", nil, base+two)
		must(t, os.WriteFile(settings.BaseCA, nil, 0o600))
		expect("the base CA's loss", &one, base+two)
	})
}

func TestOutMustNotBeTheBase(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ca.crt")
	must(t, os.WriteFile(path, []byte(newCA(t, "base")), 0o600))
	if err := (&agent.Agent{Config: config(path, path)}).Check(); err == nil ||
		!strings.Contains(err.Error(), "same file") {
		t.Errorf("got %v", err)
	}
}
