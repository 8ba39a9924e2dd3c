package signing

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
)

const (
	probeUserPrefix = "purser:probe:"
	// witnessLifetime is short because kube-apiserver keeps a CA in its
	// delegated-authentication ConfigMap until it expires.
	witnessLifetime = 24 * time.Hour
)

// Run performs an effect that was decided on this look.
func (l *Look) Run(ctx context.Context, effect fsm.Effect) (fsm.Result, error) {
	result, err := l.run(ctx, effect)
	if err != nil || !leavesLookCurrent(effect) {
		l.class.kept = nil
	}
	return result, err
}

// leavesLookCurrent is true of an effect that changes none of the class's objects, or puts what it wrote into the look.
func leavesLookCurrent(effect fsm.Effect) bool {
	switch effect.(type) {
	case trust.DraftSigner, trust.DraftWitness, trust.ScanSecrets, trust.Probe, trust.CleanDelegatedAuth,
		trust.WriteSigner, trust.WriteProbe, trust.IssueLeaf, trust.EditBundle:
		return true
	}
	return false
}

func (l *Look) run(ctx context.Context, effect fsm.Effect) (fsm.Result, error) {
	switch e := effect.(type) {
	case trust.DraftSigner:
		return nil, l.draftSigner()
	case trust.DraftWitness:
		return nil, l.draftWitness()
	case trust.WriteSigner:
		if l.SignerDraft == nil {
			return nil, errors.New("there is no drafted signer")
		}
		return nil, l.putPair(ctx, l.secrets[e.Secret], *l.class.signer, roleSigner)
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
		return l.scanSecrets(ctx)
	case trust.Probe:
		return l.probe(ctx, e)
	case trust.CleanDelegatedAuth:
		return l.cleanDelegatedAuth(ctx, e)
	}
	return nil, fmt.Errorf("unknown effect %T", effect)
}

// claimDrafts drops the drafts of any other stream.
func (l *Look) claimDrafts() *Class {
	c := l.class
	if c.owner != l.stream {
		c.owner, c.signer, c.witness = l.stream, nil, nil
	}
	return c
}

func (l *Look) draftSigner() error {
	c, now := l.claimDrafts(), l.class.env.Now()
	name := fmt.Sprintf("%s_%s@%d", c.spec.Namespace, c.spec.SignerSecret, now.Unix())
	signer, err := pki.NewCA(c.env.Entropy, name, c.spec.KeyType, now, c.spec.SignerLifetime)
	if err == nil {
		c.signer = &signer
	}
	return err
}

func (l *Look) draftWitness() error {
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

// mintProbe mints a leaf with no groups and the validity of its signer.
func (l *Look) mintProbe(ca pki.Pair) (pki.Pair, error) {
	return ca.Issue(l.class.env.Entropy, pki.Leaf{CommonName: probeUserPrefix + trust.Short(ca.Cert.KeyID), KeyType: trust.ECDSAP256})
}

func isProbe(c *trust.Cert) bool {
	return strings.HasPrefix(c.Subject.CommonName, probeUserPrefix) && len(c.Subject.Organization) == 0
}

func (l *Look) signerPair() (pki.Pair, error) {
	if !l.Signer.Usable() {
		return pki.Pair{}, fmt.Errorf("there is no usable signer in Secret %s", l.Signer.Secret)
	}
	return l.pairs[l.Signer.Secret], nil
}

func (l *Look) writeProbe(ctx context.Context, name string) error {
	signer, err := l.signerPair()
	if err != nil {
		return err
	}
	probe, err := l.mintProbe(signer)
	if err != nil {
		return err
	}
	write := func(secret *corev1.Secret) error {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, probeLabel, l.Spec.Name)
		return l.putPair(ctx, secret, probe, roleNone)
	}
	if err := write(blankSecret(name)); !apierrors.IsAlreadyExists(err) {
		return err
	}
	// It is damaged, or has lost the label by which probes are listed.
	secret, err := l.class.secret(ctx, name)
	if err != nil {
		return err
	}
	return write(secret)
}

func (l *Look) issueLeaf(ctx context.Context, spec trust.LeafSpec) error {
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
func (l *Look) Sign(leaf pki.Leaf) (*trust.Cert, error) {
	signer, err := l.signerPair()
	if err != nil {
		return nil, err
	}
	issued, err := signer.Issue(l.class.env.Entropy, leaf)
	return issued.Cert, err
}

// putPair keeps the Secret's other keys, labels and annotations.
func (l *Look) putPair(ctx context.Context, secret *corev1.Secret, pair pki.Pair, role role) error {
	certPEM, keyPEM, err := pair.PEM()
	if err != nil {
		return err
	}
	secret = secret.DeepCopy()
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey] = certPEM, keyPEM
	if l.Spec.HyperShift {
		markForHyperShift(&secret.ObjectMeta, role, pair.Cert)
	}
	if err = l.class.objects.PutSecret(ctx, secret); err == nil {
		l.addSecret(secret)
	}
	return err
}

func (l *Look) editBundle(ctx context.Context, edit trust.EditBundle) error {
	configMap, err := edited(l.configMaps[edit.ConfigMap], BundleKey, edit)
	if err != nil {
		return err
	}
	if l.Spec.HyperShift && edit.ConfigMap == l.Spec.BundleConfigMap {
		markForHyperShift(&configMap.ObjectMeta, roleBundle, nil)
	}
	if err = l.class.objects.PutConfigMap(ctx, configMap); err == nil {
		l.addBundle(configMap)
	}
	return err
}

func edited(configMap *corev1.ConfigMap, key string, edit trust.EditBundle) (*corev1.ConfigMap, error) {
	text, err := pki.EditBundle(configMap.Data[key], edit)
	if err != nil {
		return nil, err
	}
	configMap = configMap.DeepCopy()
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	configMap.Data[key] = text
	return configMap, nil
}

func (l *Look) scanSecrets(ctx context.Context) (fsm.Result, error) {
	secrets, err := l.class.objects.ListSecrets(ctx, "")
	if err != nil {
		return nil, err
	}
	holdings := trust.Holdings{}
	for _, secret := range secrets {
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			if certs := pki.FindCerts(secret.Data[key]).Where(func(c *trust.Cert) bool { return !isProbe(c) }); len(certs) > 0 {
				holdings = append(holdings, trust.Holding{
					Secret: secret.Name, Key: key, Certs: certs, Version: secret.ResourceVersion, Asked: l.class.asked(&secret),
					Askable: key == corev1.TLSCertKey && l.class.askable(&secret),
				})
			}
		}
	}
	return holdings, nil
}
