package signing

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// This file keeps the probes' Secrets. A class has one for each signer it has had, so a snapshot reads them by name.

const (
	// probeLabel marks a probe's Secret. Its value is the class's name.
	probeLabel      = "purser/probe-of"
	probeUserPrefix = "purser:probe:"
	// Under tls.crt, HyperShift's revocation controller would wait for a probe to be reissued.
	probeCertKey, probeKeyKey = "probe-cert", "probe-key"

	listProbesEvery = 24 * time.Hour
)

// probeList is the Unix time at which to list all of a class's probes, to find those that are to be moved or deleted.
// Any goroutine may reset it to zero, so that the next snapshot lists.
type probeList = atomic.Int64

// probeReads returns the calls that read these signers' probes into a slice. A missing probe leaves a blank Secret.
func (s *Snapshot) probeReads(ctx context.Context, signers []string, into *[]corev1.Secret) (reads []func() error) {
	c := s.class
	fingerprints := slices.Compact(slices.Sorted(slices.Values(signers)))
	if s.listedProbes = c.env.Now().Unix() >= c.probeList.Load() || len(fingerprints) > probesAtOnce; s.listedProbes {
		collect := func(secret *corev1.Secret) { *into = append(*into, *secret) }
		return append(reads, func() error { return c.objects.EachSecret(ctx, probeLabel+"="+c.spec.Name, collect) })
	}
	*into, s.probesRead = make([]corev1.Secret, len(fingerprints)), append(s.probesRead, fingerprints...)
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

func (s *Snapshot) hasRead(fingerprint string) bool {
	return s.listedProbes || slices.Contains(s.probesRead, fingerprint)
}

// addProbes also reads the probe of a signer that the log does not know yet.
func (s *Snapshot) addProbes(ctx context.Context, secrets []corev1.Secret) error {
	if signer := s.Signer.Cert; signer != nil && !s.hasRead(signer.Fingerprint) {
		var more []corev1.Secret
		if err := s.class.env.all(s.probeReads(ctx, []string{signer.Fingerprint}, &more)); err != nil {
			return err
		}
		secrets = append(secrets, more...)
	}
	for i := range secrets {
		if secrets[i].ResourceVersion != "" {
			s.addSecret(&secrets[i])
		}
	}
	if now := s.class.env.Now(); s.listedProbes && s.TidyProbes(now) == nil {
		s.class.probeList.Store(now.Add(listProbesEvery).Unix())
	}
	for _, probe := range s.Probes {
		if due := s.class.probeList.Load(); probe.Cert != nil {
			s.class.probeList.CompareAndSwap(due, min(due, probe.Cert.NotAfter.Unix()+1))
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
func (s *Snapshot) mintProbe(ca pki.Pair) (pki.Pair, error) {
	user := probeUserPrefix + trust.Short(ca.Cert.KeyID)
	return ca.Issue(s.class.env.Entropy, pki.Leaf{CommonName: user, KeyType: trust.ECDSAP256})
}

func isProbe(c *trust.Cert) bool {
	return strings.HasPrefix(c.Subject.CommonName, probeUserPrefix) && len(c.Subject.Organization) == 0
}

func (s *Snapshot) writeProbe(ctx context.Context, name string) error {
	signer, err := s.signerPair()
	if err != nil {
		return err
	}
	probe, err := s.mintProbe(signer)
	if err != nil {
		return err
	}
	return s.putProbe(ctx, name, probe)
}

func (s *Snapshot) asProbe(secret *corev1.Secret) *corev1.Secret {
	if metav1.SetMetaDataLabel(&secret.ObjectMeta, probeLabel, s.Spec.Name); secret.ResourceVersion == "" {
		secret.Type = corev1.SecretTypeOpaque
	}
	return secret
}

func (s *Snapshot) putProbe(ctx context.Context, name string, probe pki.Pair) error {
	if err := s.putPair(ctx, s.asProbe(blankSecret(name)), probe, roleNone); !apierrors.IsAlreadyExists(err) {
		return err
	}
	// The Secret is damaged, or has lost the label by which probes are listed.
	secret, err := s.class.secret(ctx, name)
	if err != nil {
		return err
	}
	return s.putPair(ctx, s.asProbe(secret), probe, roleNone)
}
