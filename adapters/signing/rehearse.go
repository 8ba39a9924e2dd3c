package signing

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
)

// hastyScanTimeout keeps a large namespace from holding up an emergency. It is scanned in full after the prune.
const hastyScanTimeout = time.Second

// trial is one object that a revocation writes, or has the platform write.
type trial struct {
	object    string
	immutable *bool
	// write is nil where only the platform writes.
	write func() error
}

func (s *Snapshot) rehearse(ctx context.Context, e trust.Rehearse) (fsm.Result, error) {
	trials, err := s.trials(ctx)
	if err != nil {
		return nil, err
	}
	result, errs := &trust.Rehearsal{}, make([]error, len(trials))
	frozen := func(t trial) bool { return t.immutable != nil && *t.immutable }
	err = s.class.env.each(len(trials), func(i int) error {
		if trials[i].write != nil && !frozen(trials[i]) {
			errs[i] = trials[i].write()
		}
		if errs[i] == nil || isRefusal(errs[i]) {
			return nil
		}
		return errors.New(redact.Message(errs[i].Error()))
	})
	if err != nil {
		return nil, err
	}
	for i, t := range trials {
		if frozen(t) {
			result.Immutable = append(result.Immutable, t.object)
		} else if errs[i] != nil {
			result.Refused = append(result.Refused, redact.Message(fmt.Sprintf("%s: %v", t.object, errs[i])))
		}
	}
	if len(result.Refused) > 0 {
		return result, nil // a refused rehearsal is retried often, and a scan costs too much for that
	}
	if e.Hasty {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, hastyScanTimeout)
		defer cancel()
	}
	scanned, err := s.scan(ctx, e.Scan)
	if scan, ok := scanned.(*trust.Scan); ok {
		result.Scan = *scan
	} else if !e.Hasty {
		return nil, fmt.Errorf("cannot %s: %w", e.Scan, err)
	}
	return result, nil
}

// isRefusal tells a denial by RBAC, a quota, validation or a webhook from a transient error.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err)
}

// trials makes the writes with a throwaway CA, so that the data changes as it would.
func (s *Snapshot) trials(ctx context.Context) (trials []trial, err error) {
	c := s.class
	ca, err := pki.NewCA(c.env.Entropy, c.signerName(), trust.ECDSAP256, c.env.Now(), c.spec.SignerLifetime)
	if err != nil {
		return nil, err
	}
	leaf, err := s.mintProbe(ca)
	if err != nil {
		return nil, err
	}
	mint := func(secret *corev1.Secret, pair pki.Pair, role role) func() error {
		return func() error {
			secret, err := s.withPair(secret, pair, role)
			if err != nil {
				return err
			}
			return c.objects.PutSecret(ctx, secret, metav1.DryRunAll)
		}
	}
	addSecret := func(name string, pair pki.Pair, role role) {
		secret := s.secrets[name].DeepCopy()
		t := trial{object: "Secret " + name, immutable: secret.Immutable}
		if !c.spec.Delegated {
			t.write = mint(secret, pair, role)
		} else if secret.ResourceVersion != "" {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotationNotAfter, forceRegeneration)
			t.write = func() error { return c.objects.PutSecret(ctx, secret, metav1.DryRunAll) }
		}
		trials = append(trials, t)
	}
	addBundle := func(name string, ours bool) {
		t := trial{object: "ConfigMap " + name, immutable: s.configMaps[name].Immutable}
		if ours {
			t.write = func() error {
				configMap, err := s.edited(trust.EditBundle{ConfigMap: name, Add: trust.Certs{ca.Cert}})
				if err != nil {
					return err
				}
				return c.objects.PutConfigMap(ctx, configMap, metav1.DryRunAll)
			}
		}
		trials = append(trials, t)
	}

	addSecret(c.spec.SignerSecret, ca, roleSigner)
	addBundle(c.spec.BundleConfigMap, !c.spec.Delegated || s.Bundle.Version != "")
	addBundle(c.spec.TotalBundleConfigMap, !c.spec.Delegated)
	for _, spec := range c.spec.Leaves {
		addSecret(spec.Secret, leaf, roleLeaf)
	}
	// The name is the same each time, and so is a refusal's message.
	probe := s.asProbe(blankSecret(trust.ProbeSecret(c.spec, strings.Repeat("0", len(ca.Cert.Fingerprint)))))
	return append(trials, trial{object: "the Secret of a probe", write: mint(probe, leaf, roleNone)}), nil
}
