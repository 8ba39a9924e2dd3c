package trust

import (
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
)

// This file is about the Secrets that keep the probes.

const (
	// ProbeSecretPrefix starts the name of each probe's Secret.
	ProbeSecretPrefix = "purser-probe-"
	// opaqueSuffix ends it. A Secret without it is of type kubernetes.io/tls, which cannot be changed in place.
	opaqueSuffix = "-v2"
)

// ProbeSecret names the Secret that keeps the probe of the CA with this fingerprint.
func ProbeSecret(spec Spec, fingerprint string) string {
	return ProbeSecretPrefix + spec.Name + "-" + fingerprint[:min(len(fingerprint), 16)] + opaqueSuffix
}

// LooksLikeLeaf reports whether the probe's Secret of this name is one that other controllers take for a leaf.
func LooksLikeLeaf(probeSecret string) bool { return !strings.HasSuffix(probeSecret, opaqueSuffix) }

// ProbeOf returns the kept probe that ca issued, or nil.
func (o Observation) ProbeOf(ca *Cert) *KeyPair {
	name := ProbeSecret(o.Spec, ca.Fingerprint)
	for _, name := range []string{name, strings.TrimSuffix(name, opaqueSuffix)} {
		i := slices.IndexFunc(o.Probes, func(p KeyPair) bool {
			// Any other certificate could get a 401 while its signer is still trusted.
			return p.Secret == name && p.Usable() && p.Cert.ForClients() &&
				p.Cert.NotBefore.Equal(ca.NotBefore) && p.Cert.NotAfter.Equal(ca.NotAfter) && p.Cert.IssuedBy(ca)
		})
		if i >= 0 {
			return &o.Probes[i]
		}
	}
	return nil
}

// CanProbe reports whether ca, which may be nil, has a probe that is valid now.
func (o Observation) CanProbe(ca *Cert, now time.Time) bool {
	return ca != nil && ca.ValidAt(now) && o.ProbeOf(ca) != nil
}

// KeepProbe decides to write the observed signer's probe if it is missing.
func (o Observation) KeepProbe(now time.Time) *fsm.Decision {
	if !o.Signer.Usable() || now.After(o.Signer.Cert.NotAfter) || o.ProbeOf(o.Signer.Cert) != nil {
		return nil
	}
	return fsm.Do(WriteProbe{Secret: ProbeSecret(o.Spec, o.Signer.Cert.Fingerprint)})
}

// TidyProbes decides to delete an expired probe, to move one that looks like a leaf, or to seal one, or returns nil.
func (o Observation) TidyProbes(now time.Time) *fsm.Decision {
	for _, probe := range o.Probes {
		moved := func(other KeyPair) bool { return other.Secret == probe.Secret+opaqueSuffix }
		switch {
		case probe.Cert != nil && now.After(probe.Cert.NotAfter):
		case !LooksLikeLeaf(probe.Secret) && o.needsSeal(probe):
			return fsm.Do(Reseal{Secret: probe.Secret})
		case !LooksLikeLeaf(probe.Secret):
			continue
		case probe.Usable() && !slices.ContainsFunc(o.Probes, moved):
			return fsm.Do(MoveProbe{From: probe.Secret, To: probe.Secret + opaqueSuffix})
		}
		return fsm.Do(DeleteProbe{Secret: probe.Secret})
	}
	return nil
}

func (o Observation) needsSeal(probe KeyPair) bool {
	exposed := probe.Seal == Clear && o.APIServers.HoldsSigner && !o.APIServers.Unreached
	return probe.Usable() && (exposed || probe.Seal == SealedByRetiredKey)
}
