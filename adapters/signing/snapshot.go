package signing

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// BundleKey is where a ConfigMap holds its bundle.
const BundleKey = "ca-bundle.crt"

// Snapshot is one live read of a class, updated with the API server's responses to its own writes. An effect runs on
// the snapshot that it was decided on, so each write carries the resourceVersion that was seen.
type Snapshot struct {
	trust.Observation
	class      *Class
	stream     string
	taken      time.Time
	readTook   time.Duration
	afterPrune bool
	secrets    map[string]*corev1.Secret
	configMaps map[string]*corev1.ConfigMap
	pairs      map[string]pki.Pair
	// delegatedAuth is as the last inspection has read it.
	delegatedAuth *corev1.ConfigMap
	// versions has each object version that was read or written.
	versions map[version]bool
	// probesRead has the signers whose probes were looked for, unless all were listed.
	probesRead   []string
	listedProbes bool
	reviews      reviews
	// answering is the index of the replica that has answered last.
	answering int
}

// Observe reads the class on behalf of a stream.
func (c *Class) Observe(ctx context.Context, stream string, needs trust.Needs) (*Snapshot, error) {
	asked := c.env.Now()
	if c.cached = nil; c.env.Turns != nil {
		select {
		case c.env.Turns <- struct{}{}:
			defer func() { <-c.env.Turns }()
		case <-ctx.Done():
			return nil, errors.New("the API server has not answered earlier calls yet")
		}
	}
	c.notices.take()
	c.sentinels.closeUnlessOf(stream)
	lastOrder := c.lastOrder.Load() // before the reads, which then cannot be older
	s := &Snapshot{
		versions:    map[version]bool{},
		taken:       c.env.Now(),
		afterPrune:  needs.Since != trust.Versions{},
		Observation: trust.Observation{Spec: c.spec, Prompts: c.prompts.Prompts},
		class:       c,
		stream:      stream,
		secrets:     map[string]*corev1.Secret{},
		configMaps:  map[string]*corev1.ConfigMap{},
		pairs:       map[string]pki.Pair{},
	}
	secretNames := []string{c.spec.SignerSecret}
	for _, leaf := range c.spec.Leaves {
		secretNames = append(secretNames, leaf.Secret)
	}
	var probes []corev1.Secret
	var bundle, total, mounted, order, reports *corev1.ConfigMap
	secrets := make([]*corev1.Secret, len(secretNames))
	reads := []func() error{
		func() error { return s.readNamespace(ctx) },
		func() (err error) { bundle, err = c.configMap(ctx, c.spec.BundleConfigMap); return err },
		func() (err error) { total, err = c.configMap(ctx, c.spec.TotalBundleConfigMap); return err },
		func() (err error) { s.APIServers, err = c.servers.Survey(ctx); return err },
	}
	if !c.spec.Pods {
		reads = append(reads, func() (err error) { reports, err = c.configMap(ctx, c.spec.ReportsConfigMap()); return err })
	}
	if !c.spec.Pods && c.spec.Delegated {
		reads = append(reads, func() (err error) { order, err = c.configMap(ctx, c.spec.OrderConfigMap()); return err })
	}
	if name := c.spec.MountedConfigMap(); name != "" {
		reads = append(reads, func() (err error) { mounted, err = c.configMap(ctx, name); return err })
	}
	for i, name := range secretNames {
		reads = append(reads, func() (err error) { secrets[i], err = c.secret(ctx, name); return err })
	}
	if err := c.env.all(append(reads, s.probeReads(ctx, needs.Probes, &probes)...)); err != nil {
		return nil, err
	}

	if !c.spec.Delegated {
		needs.Since.Bundle = "" // Purser merges no pruned key from there
	}
	c.follow(ctx, bundle, needs.Since.Bundle)
	c.follow(ctx, total, needs.Since.Total)
	s.addBundle(bundle)
	s.addBundle(total)
	if mounted != nil {
		c.follow(ctx, mounted, needs.Since.Mounted)
		s.addBundle(mounted)
	}
	if order != nil {
		s.addBundle(order)
	}
	s.addReports(reports)
	s.addOrder(lastOrder)
	s.Leaves = make([]trust.KeyPair, len(c.spec.Leaves))
	for _, secret := range secrets {
		s.addSecret(secret)
	}
	if err := s.addProbes(ctx, probes); err != nil {
		return nil, err
	}
	if c.delegatedAuth.total != s.Total.Version { // whoever wrote it may have brought a signer back
		c.delegatedAuth.cleaned = nil
	}
	if needs.DelegatedAuth {
		s.watchDelegatedAuth(ctx)
	}
	s.addDelegatedAuth()
	s.addDrafts()
	s.noteSighting()
	s.readTook = c.env.Now().Sub(asked)
	return s, nil
}

func (s *Snapshot) readNamespace(ctx context.Context) error {
	namespace, err := s.class.objects.GetNamespace(ctx)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case namespace.DeletionTimestamp == nil:
		s.NamespaceUID, s.NamespaceCreated = string(namespace.UID), namespace.CreationTimestamp.Time
	default:
		s.NamespaceEnding = true
	}
	return nil
}

func blankSecret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeTLS}
}

// secret reads a Secret. If the Secret is missing, it returns a blank one that is ready to be created.
func (c *Class) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := c.objects.GetSecret(ctx, name)
	if apierrors.IsNotFound(err) {
		return blankSecret(name), nil
	}
	return secret, err
}

// configMap reads a ConfigMap. If the ConfigMap is missing, it returns a blank one that is ready to be created.
func (c *Class) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	configMap, err := c.objects.GetConfigMap(ctx, name)
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	return configMap, err
}

// addSecret puts a Secret into its place in the observation.
func (s *Snapshot) addSecret(secret *corev1.Secret) {
	pair := s.addPair(secret)
	switch leaf := slices.IndexFunc(s.Spec.Leaves, func(leaf trust.LeafSpec) bool { return leaf.Secret == secret.Name }); {
	case secret.Name == s.Spec.SignerSecret:
		if pair.Usable() && !pair.Cert.CanSign() {
			pair.Problem = "holds a certificate that is not a CA"
		}
		s.Signer = pair
	case leaf >= 0:
		s.Leaves[leaf] = pair
	case strings.HasPrefix(secret.Name, trust.ProbeSecretPrefix):
		s.Probes = slices.DeleteFunc(s.Probes, func(old trust.KeyPair) bool { return old.Secret == secret.Name })
		s.Probes = append(s.Probes, pair)
	}
}

func (s *Snapshot) addPair(secret *corev1.Secret) trust.KeyPair {
	s.secrets[secret.Name], s.versions[version{secret.Name, secret.ResourceVersion}] = secret, true
	public := trust.KeyPair{Secret: secret.Name, Version: secret.ResourceVersion, Asked: s.class.asked(secret)}
	certKey, keyKey := pairKeys(secret.Name)
	certPEM, keyPEM := secret.Data[certKey], secret.Data[keyKey]
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		if key != keyKey {
			public.Chain = append(public.Chain, pki.FindCerts(secret.Data[key]).Where((*trust.Cert).CanSign)...)
		}
	}
	if len(certPEM) == 0 && len(keyPEM) == 0 {
		return public
	}
	keyPEM, seal, sealErr := s.class.unseal(keyPEM)
	pair, err := pki.ParsePair(certPEM, keyPEM)
	if public.Cert, public.Seal = pair.Cert, seal; err != nil {
		public.Problem = cmp.Or(sealErr, err).Error()
	} else {
		s.pairs[secret.Name] = pair
	}
	return public
}

func (c *Class) parseBundle(configMap *corev1.ConfigMap) (certs trust.Certs, damaged int) {
	if configMap.Name == c.spec.MountedConfigMap() {
		return pki.ParseBundle(pki.BundleIn(configMap, mountedKey))
	}
	return pki.ParseBundle(pki.BundleIn(configMap, BundleKey))
}

func (s *Snapshot) addBundle(configMap *corev1.ConfigMap) {
	s.configMaps[configMap.Name], s.versions[version{configMap.Name, configMap.ResourceVersion}] = configMap, true
	bundle := trust.Bundle{ConfigMap: configMap.Name, Version: configMap.ResourceVersion}
	bundle.History = s.class.histories[configMap.Name]
	bundle.Certs, bundle.Damaged = s.class.parseBundle(configMap)
	if configMap.Name == s.Spec.MountedConfigMap() {
		s.Mounted = bundle
	}
	if configMap.Name == s.Spec.BundleConfigMap {
		s.Bundle = bundle
	}
	if configMap.Name == s.Spec.TotalBundleConfigMap {
		s.Total = bundle
	}
}

// addDrafts shows a stream its own drafts, and forgets a signer once it is in its Secret.
func (s *Snapshot) addDrafts() {
	c := s.class
	if c.signer != nil && s.Signer.Cert != nil && s.Signer.Cert.KeyID == c.signer.Cert.KeyID {
		c.signer = nil
	}
	if s.SignerDraft, s.WitnessDraft = nil, nil; c.owner != s.stream {
		return
	}
	if c.signer != nil {
		s.SignerDraft = c.signer.Cert
	}
	if c.witness != nil && !c.witness.ca.NotBefore.Before(s.earliestWitness()) {
		s.WitnessDraft = c.witness.ca
	}
}
