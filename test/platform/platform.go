// Package platform stands in for HyperShift's operators in machine tests, one write at a time. It keeps
// signers, class bundles and leaves, and merges the total bundle.
package platform

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
)

const (
	annotationPrefix = "auth.openshift.io/certificate-"

	signerLifetime, signerRenewal = 7 * 24 * time.Hour, 2 * 24 * time.Hour
	leafLifetime, leafRenewal     = 36 * time.Hour, 6 * time.Hour
	// shift turns the hour by which package pki backdates into the platform's second.
	shift = time.Hour - time.Second
)

// Class names the objects of one signer class.
type Class struct {
	Signer, Bundle string
	Leaves         []string
}

// Operator serves one namespace.
type Operator struct {
	Objects signing.Objects
	Classes []Class
	// Others are the CAs that the total bundle has besides the classes'.
	Others  trust.Certs
	Entropy pki.Entropy
	Now     func() time.Time
}

// Sync is one pass: each class's signer, bundle and leaves in that order, and then
// the total bundle. It yields the name of each object that it has written, and
// goes on with the signer that it read at first. An error ends the pass.
func (o *Operator) Sync(ctx context.Context) iter.Seq[string] {
	return func(yield func(string) bool) {
		p := &pass{Operator: o, ctx: ctx, yield: yield}
		for _, class := range o.Classes {
			signer := p.keepPair(class.Signer, "signer", signerRenewal, func() (pki.Pair, error) {
				name := fmt.Sprintf("%s@%d", class.Signer, o.Now().Unix())
				return pki.NewCA(o.Entropy, name, trust.RSA2048, o.Now().Add(shift), signerLifetime-shift)
			})
			p.keepBundle(class.Bundle, func(held trust.Certs) trust.Certs {
				return append(held.Where(func(c *trust.Cert) bool { return !o.Now().After(c.NotAfter) }), signer.Cert)
			})
			for _, name := range class.Leaves {
				p.keepPair(name, "target", leafRenewal, func() (pki.Pair, error) {
					return signer.Issue(o.Entropy, pki.Leaf{
						CommonName: "system:" + name, Groups: []string{"system:masters"}, KeyType: trust.RSA2048,
						Now: o.Now().Add(shift), Lifetime: leafLifetime - shift,
					})
				})
			}
		}
		p.keepBundle("total-client-ca", func(trust.Certs) trust.Certs {
			all := slices.Clone(o.Others)
			for _, class := range o.Classes {
				_, held := p.bundle(class.Bundle)
				all = append(all, held...)
			}
			return all
		})
	}
}

// pass does nothing more once it has ended.
type pass struct {
	*Operator
	ctx   context.Context
	yield func(string) bool
	ended bool
}

func (p *pass) ok(err error) bool {
	p.ended = p.ended || err != nil
	return !p.ended
}

// keepPair takes a date that it cannot parse for "reissue". It does not look at who signed a leaf.
func (p *pass) keepPair(name, role string, renewal time.Duration, mint func() (pki.Pair, error)) pki.Pair {
	secret, err := p.Objects.GetSecret(p.ctx, name)
	if apierrors.IsNotFound(err) {
		secret, err = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeTLS}, nil
	}
	if !p.ok(err) {
		return pki.Pair{}
	}
	_, dateErr := time.Parse(time.RFC3339, secret.Annotations[annotationPrefix+"not-after"])
	pair, err := pki.ParsePair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err == nil && dateErr == nil && p.Now().Before(pair.Cert.NotBefore.Add(renewal)) {
		return pair
	}
	if pair, err = mint(); !p.ok(err) {
		return pair
	}
	cert, key, err := pair.PEM()
	secret.Data = map[string][]byte{corev1.TLSCertKey: cert, corev1.TLSPrivateKeyKey: key}
	secret.Labels = map[string]string{"auth.openshift.io/managed-certificate-type": role}
	secret.Annotations = map[string]string{
		annotationPrefix + "issuer":     pair.Cert.Issuer.CommonName,
		annotationPrefix + "not-before": pair.Cert.NotBefore.Format(time.RFC3339),
		annotationPrefix + "not-after":  pair.Cert.NotAfter.Format(time.RFC3339),
	}
	if p.ok(err) && p.ok(p.Objects.PutSecret(p.ctx, secret)) {
		p.ended = !p.yield(name)
	}
	return pair
}

func (p *pass) bundle(name string) (*corev1.ConfigMap, trust.Certs) {
	configMap, err := p.Objects.GetConfigMap(p.ctx, name)
	if apierrors.IsNotFound(err) || !p.ok(err) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	held, _ := pki.ParseBundle(configMap.Data[signing.BundleKey])
	return configMap, held
}

func (p *pass) keepBundle(name string, want func(held trust.Certs) trust.Certs) {
	configMap, held := p.bundle(name)
	if p.ended {
		return
	}
	var text []byte
	for _, c := range want(held).Distinct() {
		text = append(text, pki.EncodeCert(c)...)
	}
	if string(text) == configMap.Data[signing.BundleKey] {
		return
	}
	configMap.Data = map[string]string{signing.BundleKey: string(text)}
	if !p.ended && p.ok(p.Objects.PutConfigMap(p.ctx, configMap)) {
		p.ended = !p.yield(name)
	}
}
