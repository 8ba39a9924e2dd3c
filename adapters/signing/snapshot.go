package signing

import (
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

// Snapshot is one live read of a class, and what the API server has answered to its writes since.
// An effect runs on the look that it was decided on, so each write carries the resourceVersion that was seen.
type Snapshot struct {
	trust.Observation
	class      *Class
	stream     string
	taken      time.Time
	secrets    map[string]*corev1.Secret
	configMaps map[string]*corev1.ConfigMap
	pairs      map[string]pki.Pair
	// delegatedAuth is as the last inspection has read it.
	delegatedAuth *corev1.ConfigMap
	// versions has each that was read or written.
	versions map[version]bool
	// probesRead has the signers whose probes were looked for, unless all were listed.
	probesRead   []string
	listedProbes bool
}

// Observe reads the class on behalf of a stream.
func (c *Class) Observe(ctx context.Context, stream string, needs trust.Needs) (*Snapshot, error) {
	if c.kept = nil; c.env.Turns != nil {
		select {
		case c.env.Turns <- struct{}{}:
			defer func() { <-c.env.Turns }()
		case <-ctx.Done():
			return nil, errors.New("the API server has not answered earlier calls yet")
		}
	}
	c.notices.take()
	l := &Snapshot{
		versions:    map[version]bool{},
		taken:       c.env.Now(),
		Observation: trust.Observation{Spec: c.spec},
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
	var bundle, total *corev1.ConfigMap
	secrets := make([]*corev1.Secret, len(secretNames))
	reads := []func() error{
		func() error { return l.readNamespace(ctx) },
		func() (err error) { bundle, err = c.configMap(ctx, c.spec.BundleConfigMap); return err },
		func() (err error) { total, err = c.configMap(ctx, c.spec.TotalBundleConfigMap); return err },
		func() (err error) { l.APIServers, err = c.servers.Survey(ctx); return err },
	}
	for i, name := range secretNames {
		reads = append(reads, func() (err error) { secrets[i], err = c.secret(ctx, name); return err })
	}
	if err := c.env.all(append(reads, l.probeReads(ctx, needs.Probes, &probes)...)); err != nil {
		return nil, err
	}

	if !c.spec.Delegated {
		needs.Since.Bundle = "" // Purser merges no pruned key from there
	}
	c.follow(ctx, bundle, needs.Since.Bundle)
	c.follow(ctx, total, needs.Since.Total)
	l.addBundle(bundle)
	l.addBundle(total)
	l.Leaves = make([]trust.KeyPair, len(c.spec.Leaves))
	for _, secret := range secrets {
		l.addSecret(secret)
	}
	if err := l.addProbes(ctx, probes); err != nil {
		return nil, err
	}
	if c.delegatedAuth.total != l.Total.Version { // whoever wrote it may have brought a signer back
		c.delegatedAuth.cleaned = nil
	}
	if needs.DelegatedAuth {
		l.watchDelegatedAuth(ctx)
	}
	l.addDelegatedAuth()
	l.addDrafts()
	return l, nil
}

func (l *Snapshot) readNamespace(ctx context.Context) error {
	namespace, err := l.class.objects.GetNamespace(ctx)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case namespace.DeletionTimestamp == nil:
		l.NamespaceUID, l.NamespaceCreated = string(namespace.UID), namespace.CreationTimestamp.Time
	default:
		l.NamespaceEnding = true
	}
	return nil
}

func blankSecret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeTLS}
}

// secret returns a blank one, ready to be created, if it is missing.
func (c *Class) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := c.objects.GetSecret(ctx, name)
	if apierrors.IsNotFound(err) {
		return blankSecret(name), nil
	}
	return secret, err
}

// configMap returns a blank one, ready to be created, if it is missing.
func (c *Class) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	configMap, err := c.objects.GetConfigMap(ctx, name)
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	return configMap, err
}

// addSecret puts a Secret into its place in the observation.
func (l *Snapshot) addSecret(secret *corev1.Secret) {
	pair := l.addPair(secret)
	switch leaf := slices.IndexFunc(l.Spec.Leaves, func(leaf trust.LeafSpec) bool { return leaf.Secret == secret.Name }); {
	case secret.Name == l.Spec.SignerSecret:
		if pair.Usable() && !pair.Cert.CanSign() {
			pair.Problem = "holds a certificate that is not a CA"
		}
		l.Signer = pair
	case leaf >= 0:
		l.Leaves[leaf] = pair
	case strings.HasPrefix(secret.Name, trust.ProbeSecretPrefix):
		l.Probes = append(slices.DeleteFunc(l.Probes, func(old trust.KeyPair) bool { return old.Secret == secret.Name }), pair)
	}
}

func (l *Snapshot) addPair(secret *corev1.Secret) trust.KeyPair {
	l.secrets[secret.Name], l.versions[version{secret.Name, secret.ResourceVersion}] = secret, true
	public := trust.KeyPair{Secret: secret.Name, Version: secret.ResourceVersion, Asked: l.class.asked(secret)}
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
	pair, err := pki.ParsePair(certPEM, keyPEM)
	if public.Cert = pair.Cert; err != nil {
		public.Problem = err.Error()
	} else {
		l.pairs[secret.Name] = pair
	}
	return public
}

func (l *Snapshot) addBundle(configMap *corev1.ConfigMap) {
	l.configMaps[configMap.Name], l.versions[version{configMap.Name, configMap.ResourceVersion}] = configMap, true
	bundle := trust.Bundle{ConfigMap: configMap.Name, Version: configMap.ResourceVersion, History: l.class.histories[configMap.Name]}
	bundle.Certs, bundle.Damaged = pki.ParseBundle(pki.BundleIn(configMap, BundleKey))
	if configMap.Name == l.Spec.BundleConfigMap {
		l.Bundle = bundle
	}
	if configMap.Name == l.Spec.TotalBundleConfigMap {
		l.Total = bundle
	}
}

// addDrafts shows a stream its own drafts, and forgets a signer once it is in its Secret.
func (l *Snapshot) addDrafts() {
	c := l.class
	if c.signer != nil && l.Signer.Cert != nil && l.Signer.Cert.KeyID == c.signer.Cert.KeyID {
		c.signer = nil
	}
	if l.SignerDraft, l.WitnessDraft = nil, nil; c.owner != l.stream {
		return
	}
	if c.signer != nil {
		l.SignerDraft = c.signer.Cert
	}
	if c.witness != nil {
		l.WitnessDraft = c.witness.ca
	}
}
