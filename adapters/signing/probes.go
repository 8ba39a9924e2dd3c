package signing

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// This file keeps the probes' Secrets. A class has one for each signer that it has had, so a look reads them by name.

const (
	// probeLabel marks a probe's Secret. Its value is the class's name.
	probeLabel      = "purser/probe-of"
	probeUserPrefix = "purser:probe:"
	// Under tls.crt, HyperShift's revocation controller would wait for a probe to be reissued.
	probeCertKey, probeKeyKey = "probe-cert", "probe-key"

	listProbesEvery = 24 * time.Hour
)

// probeList says when to list all of a class's probes, to find those that are to be moved or deleted.
type probeList struct {
	mu  sync.Mutex
	due time.Time
}

func (p *probeList) isDue(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return now.After(p.due)
}

func (p *probeList) set(due time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.due = due
}

func (p *probeList) noLaterThan(due time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if due.Before(p.due) {
		p.due = due
	}
}

// probeReads returns the calls that read the probes of these signers. They fill into, which may get blanks.
func (l *Snapshot) probeReads(ctx context.Context, fingerprints []string, into *[]corev1.Secret) (reads []func() error) {
	c := l.class
	fingerprints = slices.Compact(slices.Sorted(slices.Values(fingerprints)))
	if l.listedProbes = c.probeList.isDue(c.env.Now()) || len(fingerprints) > maxParallel; l.listedProbes {
		return append(reads, func() (err error) { *into, err = c.objects.ListSecrets(ctx, probeLabel+"="+c.spec.Name); return err })
	}
	*into, l.probesRead = make([]corev1.Secret, len(fingerprints)), append(l.probesRead, fingerprints...)
	for i, fingerprint := range fingerprints {
		reads = append(reads, func() error {
			secret, err := c.secret(ctx, trust.ProbeSecret(c.spec, fingerprint))
			if err == nil {
				(*into)[i] = *secret
			}
			return err
		})
	}
	return reads
}

func (l *Snapshot) hasRead(fingerprint string) bool {
	return l.listedProbes || slices.Contains(l.probesRead, fingerprint)
}

// addProbes also reads that of a signer which the log does not know.
func (l *Snapshot) addProbes(ctx context.Context, secrets []corev1.Secret) error {
	if signer := l.Signer.Cert; signer != nil && !l.hasRead(signer.Fingerprint) {
		var more []corev1.Secret
		if err := l.class.env.all(l.probeReads(ctx, []string{signer.Fingerprint}, &more)); err != nil {
			return err
		}
		secrets = append(secrets, more...)
	}
	for i := range secrets {
		if secrets[i].ResourceVersion != "" {
			l.addSecret(&secrets[i])
		}
	}
	if now := l.class.env.Now(); l.listedProbes && l.TidyProbes(now) == nil {
		l.class.probeList.set(now.Add(listProbesEvery))
	}
	for _, probe := range l.Probes {
		if probe.Cert != nil {
			l.class.probeList.noLaterThan(probe.Cert.NotAfter)
		}
	}
	return nil
}

// pairKeys returns the keys under which a Secret has its certificate and its private key.
func pairKeys(name string) (cert, key string) {
	if strings.HasPrefix(name, trust.ProbeSecretPrefix) && !trust.LooksLikeLeaf(name) {
		return probeCertKey, probeKeyKey
	}
	return corev1.TLSCertKey, corev1.TLSPrivateKeyKey
}

// mintProbe mints a leaf with no groups and the validity of its signer.
func (l *Snapshot) mintProbe(ca pki.Pair) (pki.Pair, error) {
	return ca.Issue(l.class.env.Entropy, pki.Leaf{CommonName: probeUserPrefix + trust.Short(ca.Cert.KeyID), KeyType: trust.ECDSAP256})
}

func isProbe(c *trust.Cert) bool {
	return strings.HasPrefix(c.Subject.CommonName, probeUserPrefix) && len(c.Subject.Organization) == 0
}

func (l *Snapshot) writeProbe(ctx context.Context, name string) error {
	signer, err := l.signerPair()
	if err != nil {
		return err
	}
	probe, err := l.mintProbe(signer)
	if err != nil {
		return err
	}
	return l.putProbe(ctx, name, probe)
}

func (l *Snapshot) asProbe(secret *corev1.Secret) *corev1.Secret {
	if metav1.SetMetaDataLabel(&secret.ObjectMeta, probeLabel, l.Spec.Name); secret.ResourceVersion == "" {
		secret.Type = corev1.SecretTypeOpaque
	}
	return secret
}

func (l *Snapshot) putProbe(ctx context.Context, name string, probe pki.Pair) error {
	if err := l.putPair(ctx, l.asProbe(blankSecret(name)), probe, roleNone); !apierrors.IsAlreadyExists(err) {
		return err
	}
	// It is damaged, or has lost the label by which probes are listed.
	secret, err := l.class.secret(ctx, name)
	if err != nil {
		return err
	}
	return l.putPair(ctx, l.asProbe(secret), probe, roleNone)
}
