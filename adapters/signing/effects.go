package signing

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// witnessLifetime is short because kube-apiserver keeps a CA in its
// delegated-authentication ConfigMap until it expires.
const witnessLifetime = 24 * time.Hour

// Run performs an effect that was decided on this snapshot.
func (s *Snapshot) Run(ctx context.Context, effect fsm.Effect) (fsm.Result, error) {
	result, err := s.run(ctx, effect)
	if err != nil || !keepsSnapshotCurrent(effect) {
		s.class.cached = nil
	}
	return result, err
}

// keepsSnapshotCurrent reports whether an effect leaves the class's objects alone or updates the snapshot with them.
func keepsSnapshotCurrent(effect fsm.Effect) bool {
	switch effect.(type) {
	case trust.DraftSigner, trust.DraftWitness, trust.ScanSecrets, trust.Rehearse, trust.Probe, trust.CleanDelegatedAuth,
		trust.WriteSigner, trust.WriteProbe, trust.IssueLeaf, trust.EditBundle, trust.WriteOrder, trust.Sentinel,
		trust.PromptKubelets, trust.ReadPause, trust.ListSigningRequests, trust.CloseSigningRequests:
		return true
	}
	return false
}

func (s *Snapshot) run(ctx context.Context, effect fsm.Effect) (fsm.Result, error) {
	switch e := effect.(type) {
	case trust.DraftSigner:
		return nil, s.draftSigner()
	case trust.DraftWitness:
		return nil, s.draftWitness()
	case trust.WriteSigner:
		if s.SignerDraft == nil {
			return nil, errors.New("there is no drafted signer")
		}
		s.probesRead = append(s.probesRead, s.SignerDraft.Fingerprint) // a new key has none
		secret, err := s.withPair(s.secrets[e.Secret], *s.class.signer, roleSigner)
		if err == nil && e.Clear {
			secret, err = s.withKey(secret, *s.class.signer, false)
		}
		if err != nil {
			return nil, err
		}
		return nil, s.putSecret(ctx, secret)
	case trust.MoveProbe:
		return nil, s.putProbe(ctx, e.To, s.pairs[e.From])
	case trust.WriteProbe:
		return nil, s.writeProbe(ctx, e.Secret)
	case trust.DeleteProbe:
		return nil, s.class.objects.DeleteSecret(ctx, s.secrets[e.Secret])
	case trust.Reseal:
		return nil, s.reseal(ctx, e)
	case trust.WriteOrder:
		return nil, s.putConfigMap(ctx, s.configMaps[e.ConfigMap].DeepCopy(), e.Order)
	case trust.Sentinel:
		return s.checkSentinel(ctx, e), nil
	case trust.Evict:
		return s.class.evict(ctx, e)
	case trust.PromptKubelets:
		return s.promptKubelets(ctx, e), nil
	case trust.ReadPause:
		return s.class.readPause(ctx), nil
	case trust.ListSigningRequests:
		return s.class.listSigningRequests(ctx), nil
	case trust.CloseSigningRequests:
		return s.class.closeSigningRequests(ctx, e), nil
	case trust.IssueLeaf:
		return nil, s.issueLeaf(ctx, e.Leaf)
	case trust.AskRegeneration:
		return nil, s.class.askRegeneration(ctx, e)
	case trust.EditBundle:
		return nil, s.editBundle(ctx, e)
	case trust.ScanSecrets:
		return s.scan(ctx, e)
	case trust.RereadTotal:
		again, err := s.class.Observe(ctx, s.stream, trust.Needs{})
		if err != nil {
			return nil, err
		}
		return again.Total, nil
	case trust.Rehearse:
		return s.rehearse(ctx, e)
	case trust.Probe:
		return s.probe(ctx, e)
	case trust.CleanDelegatedAuth:
		return s.cleanDelegatedAuth(ctx, e)
	}
	if result := s.runFallible(ctx, effect); result != nil {
		return result, nil
	}
	return nil, fmt.Errorf("unknown effect %T", effect)
}

// claimDrafts drops the drafts of any other stream.
func (s *Snapshot) claimDrafts() *Class {
	c := s.class
	if c.owner != s.stream {
		c.owner, c.signer, c.witness = s.stream, nil, nil
	}
	return c
}

func (c *Class) signerName() string {
	return fmt.Sprintf("%s%d", c.spec.SignerNamePrefix(), c.env.Now().Unix())
}

func (s *Snapshot) draftSigner() error {
	c := s.claimDrafts()
	signer, err := pki.NewCA(c.env.Entropy, c.signerName(), c.spec.KeyType, c.env.Now(), c.spec.SignerLifetime)
	if err == nil {
		c.signer = &signer
	}
	return err
}

func (s *Snapshot) draftWitness() error {
	c, now := s.claimDrafts(), s.class.env.Now()
	name := fmt.Sprintf("purser-witness@%d", now.Unix())
	from := now.Add(-pki.Backdate)
	if earliest := s.earliestWitness(); earliest.After(from) {
		from = earliest
	}
	ca, err := pki.NewCABetween(c.env.Entropy, name, trust.ECDSAP256, from, now.Add(witnessLifetime))
	if err != nil {
		return err
	}
	probe, err := s.mintProbe(ca)
	if err == nil {
		c.witness = &witness{ca: ca.Cert, probe: probe}
	}
	return err
}

// earliestWitness returns the earliest NotBefore that a witness may have. Each finished request of HyperShift's goes on
// pruning the CAs that are older than itself. The current signer has outlived them all, whatever any clock says.
func (s *Snapshot) earliestWitness() time.Time {
	if !s.Spec.Delegated || s.Signer.Cert == nil {
		return time.Time{}
	}
	return s.Signer.Cert.NotBefore
}

func (s *Snapshot) signerPair() (pki.Pair, error) {
	if !s.Signer.Usable() {
		return pki.Pair{}, fmt.Errorf("there is no usable signer in Secret %s", s.Signer.Secret)
	}
	return s.pairs[s.Signer.Secret], nil
}

func (s *Snapshot) issueLeaf(ctx context.Context, spec trust.LeafSpec) error {
	signer, err := s.signerPair()
	if err != nil {
		return err
	}
	env, name := s.class.env, spec.CommonName
	if spec.RandomSuffix {
		suffix := make([]byte, 8)
		if _, err := io.ReadFull(env.Entropy, suffix); err != nil {
			return err
		}
		name += hex.EncodeToString(suffix)
	}
	leaf, err := signer.Issue(env.Entropy, pki.Leaf{
		CommonName: name, Groups: spec.Groups, KeyType: s.Spec.KeyType, Now: env.Now(), Lifetime: s.Spec.LeafLifetime,
	})
	if err != nil {
		return err
	}
	return s.putPair(ctx, s.secrets[spec.Secret], leaf, roleLeaf)
}

// Sign issues a certificate for someone else's key, under the observed signer, with a new credential id.
func (s *Snapshot) Sign(leaf pki.Leaf) (*trust.Cert, error) {
	signer, err := s.signerPair()
	id := make([]byte, class.CredentialIDSize)
	if _, idErr := io.ReadFull(s.class.env.Entropy, id); err != nil || idErr != nil {
		return nil, cmp.Or(err, idErr)
	}
	leaf.Groups = append(slices.Clone(leaf.Groups), trust.CredentialGroup+hex.EncodeToString(id))
	issued, err := signer.Issue(s.class.env.Entropy, leaf)
	return issued.Cert, err
}

// withPair returns a copy that keeps the Secret's other keys, labels and annotations.
func (s *Snapshot) withPair(secret *corev1.Secret, pair pki.Pair, role role) (*corev1.Secret, error) {
	secret, err := s.withKey(secret, pair, role != roleLeaf && s.APIServers.HoldsSigner)
	if err != nil {
		return nil, err
	}
	certKey, _ := pairKeys(secret.Name)
	secret.Data[certKey] = pki.EncodeCert(pair.Cert)
	if s.Spec.HyperShift {
		markForHyperShift(&secret.ObjectMeta, role, pair.Cert)
	}
	return secret, nil
}

func (s *Snapshot) putPair(ctx context.Context, secret *corev1.Secret, pair pki.Pair, role role) error {
	secret, err := s.withPair(secret, pair, role)
	if err != nil {
		return err
	}
	return s.putSecret(ctx, secret)
}

func (s *Snapshot) putSecret(ctx context.Context, secret *corev1.Secret) error {
	err := s.class.objects.PutSecret(ctx, secret)
	if err == nil {
		s.addSecret(secret)
	}
	return err
}

func (s *Snapshot) edited(edit trust.EditBundle) (*corev1.ConfigMap, error) {
	configMap := s.configMaps[edit.ConfigMap].DeepCopy()
	text, err := pki.EditBundle(pki.BundleIn(configMap, BundleKey), edit)
	if err != nil {
		return nil, err
	}
	pki.SetBundleIn(configMap, BundleKey, text)
	if s.Spec.HyperShift && edit.ConfigMap == s.Spec.BundleConfigMap {
		markForHyperShift(&configMap.ObjectMeta, roleBundle, nil)
	}
	return configMap, nil
}

func (s *Snapshot) editBundle(ctx context.Context, edit trust.EditBundle) error {
	configMap, err := s.edited(edit)
	if err != nil {
		return err
	}
	return s.putConfigMap(ctx, configMap, edit.Order)
}

// putConfigMap writes a bundle or the order's own ConfigMap. order may be nil.
func (s *Snapshot) putConfigMap(ctx context.Context, configMap *corev1.ConfigMap, order *pb.Order) error {
	if order != nil {
		signed, err := s.class.signOrder(order, s.Orders.Current.GetCounter(), s.Agents)
		if err != nil {
			return err
		}
		setData(configMap, orders.Key, signed)
	}
	from := configMap.ResourceVersion
	if err := s.class.objects.PutConfigMap(ctx, configMap); err != nil {
		return err
	}
	s.class.wrote(from, configMap)
	if s.addBundle(configMap); configMap.Name == s.Spec.OrderConfigMap() {
		s.addOrder(0)
	}
	return nil
}
