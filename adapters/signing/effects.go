package signing

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
)

// witnessLifetime is short because kube-apiserver keeps a CA in its
// delegated-authentication ConfigMap until it expires.
const witnessLifetime = 24 * time.Hour

// Run performs an effect that was decided on this look.
func (l *Snapshot) Run(ctx context.Context, effect fsm.Effect) (fsm.Result, error) {
	result, err := l.run(ctx, effect)
	if err != nil || !keepsSnapshotCurrent(effect) {
		l.class.kept = nil
	}
	return result, err
}

// keepsSnapshotCurrent is true of an effect that changes none of the class's objects, or puts what it wrote into the look.
func keepsSnapshotCurrent(effect fsm.Effect) bool {
	switch effect.(type) {
	case trust.DraftSigner, trust.DraftWitness, trust.ScanSecrets, trust.Rehearse, trust.Probe, trust.CleanDelegatedAuth,
		trust.WriteSigner, trust.WriteProbe, trust.IssueLeaf, trust.EditBundle:
		return true
	}
	return false
}

func (l *Snapshot) run(ctx context.Context, effect fsm.Effect) (fsm.Result, error) {
	switch e := effect.(type) {
	case trust.DraftSigner:
		return nil, l.draftSigner()
	case trust.DraftWitness:
		return nil, l.draftWitness()
	case trust.WriteSigner:
		if l.SignerDraft == nil {
			return nil, errors.New("there is no drafted signer")
		}
		l.probesRead = append(l.probesRead, l.SignerDraft.Fingerprint) // a new key has none
		return nil, l.putPair(ctx, l.secrets[e.Secret], *l.class.signer, roleSigner)
	case trust.MoveProbe:
		return nil, l.putProbe(ctx, e.To, l.pairs[e.From])
	case trust.WriteProbe:
		return nil, l.writeProbe(ctx, e.Secret)
	case trust.DeleteProbe:
		return nil, l.class.objects.DeleteSecret(ctx, l.secrets[e.Secret])
	case trust.IssueLeaf:
		return nil, l.issueLeaf(ctx, e.Leaf)
	case trust.AskRegeneration:
		return nil, l.class.askRegeneration(ctx, e)
	case trust.EditBundle:
		return nil, l.editBundle(ctx, e)
	case trust.ScanSecrets:
		scan, err := l.scan(ctx, e)
		if err != nil {
			return nil, err
		}
		return scan, nil
	case trust.RereadTotal:
		again, err := l.class.Observe(ctx, l.stream, trust.Needs{})
		if err != nil {
			return nil, err
		}
		return again.Total, nil
	case trust.Rehearse:
		return l.rehearse(ctx, e)
	case trust.Probe:
		return l.probe(ctx, e)
	case trust.CleanDelegatedAuth:
		return l.cleanDelegatedAuth(ctx, e)
	}
	return nil, fmt.Errorf("unknown effect %T", effect)
}

// claimDrafts drops the drafts of any other stream.
func (l *Snapshot) claimDrafts() *Class {
	c := l.class
	if c.owner != l.stream {
		c.owner, c.signer, c.witness = l.stream, nil, nil
	}
	return c
}

func (c *Class) signerName() string {
	return fmt.Sprintf("%s_%s@%d", c.spec.Namespace, c.spec.SignerSecret, c.env.Now().Unix())
}

func (l *Snapshot) draftSigner() error {
	c := l.claimDrafts()
	signer, err := pki.NewCA(c.env.Entropy, c.signerName(), c.spec.KeyType, c.env.Now(), c.spec.SignerLifetime)
	if err == nil {
		c.signer = &signer
	}
	return err
}

func (l *Snapshot) draftWitness() error {
	c, now := l.claimDrafts(), l.class.env.Now()
	ca, err := pki.NewCA(c.env.Entropy, fmt.Sprintf("purser-witness@%d", now.Unix()), trust.ECDSAP256, now, witnessLifetime)
	if err != nil {
		return err
	}
	probe, err := l.mintProbe(ca)
	if err == nil {
		c.witness = &witness{ca: ca.Cert, probe: probe}
	}
	return err
}

func (l *Snapshot) signerPair() (pki.Pair, error) {
	if !l.Signer.Usable() {
		return pki.Pair{}, fmt.Errorf("there is no usable signer in Secret %s", l.Signer.Secret)
	}
	return l.pairs[l.Signer.Secret], nil
}

func (l *Snapshot) issueLeaf(ctx context.Context, spec trust.LeafSpec) error {
	signer, err := l.signerPair()
	if err != nil {
		return err
	}
	env, name := l.class.env, spec.CommonName
	if spec.RandomSuffix {
		suffix := make([]byte, 8)
		if _, err := io.ReadFull(env.Entropy, suffix); err != nil {
			return err
		}
		name += hex.EncodeToString(suffix)
	}
	leaf, err := signer.Issue(env.Entropy, pki.Leaf{
		CommonName: name, Groups: spec.Groups, KeyType: l.Spec.KeyType, Now: env.Now(), Lifetime: l.Spec.LeafLifetime,
	})
	if err != nil {
		return err
	}
	return l.putPair(ctx, l.secrets[spec.Secret], leaf, roleLeaf)
}

// Sign issues a certificate for someone else's key, under the observed signer.
func (l *Snapshot) Sign(leaf pki.Leaf) (*trust.Cert, error) {
	signer, err := l.signerPair()
	if err != nil {
		return nil, err
	}
	issued, err := signer.Issue(l.class.env.Entropy, leaf)
	return issued.Cert, err
}

// withPair returns a copy that keeps the Secret's other keys, labels and annotations.
func (l *Snapshot) withPair(secret *corev1.Secret, pair pki.Pair, role role) (*corev1.Secret, error) {
	certPEM, keyPEM, err := pair.PEM()
	if err != nil {
		return nil, err
	}
	secret = secret.DeepCopy()
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	certKey, keyKey := pairKeys(secret.Name)
	secret.Data[certKey], secret.Data[keyKey] = certPEM, keyPEM
	if l.Spec.HyperShift {
		markForHyperShift(&secret.ObjectMeta, role, pair.Cert)
	}
	return secret, nil
}

func (l *Snapshot) putPair(ctx context.Context, secret *corev1.Secret, pair pki.Pair, role role) error {
	secret, err := l.withPair(secret, pair, role)
	if err == nil {
		err = l.class.objects.PutSecret(ctx, secret)
	}
	if err == nil {
		l.addSecret(secret)
	}
	return err
}

func (l *Snapshot) edited(edit trust.EditBundle) (*corev1.ConfigMap, error) {
	configMap := l.configMaps[edit.ConfigMap].DeepCopy()
	text, err := pki.EditBundle(pki.BundleIn(configMap, BundleKey), edit)
	if err != nil {
		return nil, err
	}
	pki.SetBundleIn(configMap, BundleKey, text)
	if l.Spec.HyperShift && edit.ConfigMap == l.Spec.BundleConfigMap {
		markForHyperShift(&configMap.ObjectMeta, roleBundle, nil)
	}
	return configMap, nil
}

func (l *Snapshot) editBundle(ctx context.Context, edit trust.EditBundle) error {
	configMap, err := l.edited(edit)
	if err != nil {
		return err
	}
	from := configMap.ResourceVersion
	if err = l.class.objects.PutConfigMap(ctx, configMap); err == nil {
		l.class.wrote(from, configMap)
		l.addBundle(configMap)
	}
	return err
}
