package main

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/openshift/library-go/pkg/operator/certrotation"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
)

// This file is a double of HyperShift's revocation controller. Like that, it judges by dates, and takes every step
// again for each request, finished or not.

var requestsResource = schema.GroupVersionResource{
	Group: "certificates.hypershift.openshift.io", Version: "v1alpha1", Resource: "certificaterevocationrequests",
}

// errPending ends a pass whose step is not done.
var errPending = errors.New("pending")

type requestStatus struct {
	RevocationTimestamp *metav1.Time                 `json:"revocationTimestamp,omitempty"`
	PreviousSigner      *corev1.LocalObjectReference `json:"previousSigner,omitempty"`
	Conditions          []metav1.Condition           `json:"conditions,omitempty"`
}

type request struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SignerClass string `json:"signerClass"`
	} `json:"spec"`
	Status requestStatus `json:"status"`
}

// pass is one run through the steps of a request.
type pass struct {
	platform
	class
	object request
}

func (p platform) serveRevocations(ctx context.Context) error {
	list, err := p.dynamic.Resource(requestsResource).Namespace(*namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, item := range list.Items {
		s := &pass{platform: p}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &s.object); err != nil {
			return err
		}
		if i := slices.IndexFunc(classes, func(c class) bool { return c.name == s.object.Spec.SignerClass }); i >= 0 {
			s.class = classes[i]
			if failure := s.run(ctx); !errors.Is(failure, errPending) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

func (s *pass) run(ctx context.Context) error {
	if s.object.Status.RevocationTimestamp == nil {
		s.object.Status.RevocationTimestamp = new(metav1.Now().Rfc3339Copy())
	}
	for _, step := range []struct {
		condition string
		take      func(context.Context) error
	}{
		{"SignerClassValid", func(context.Context) error { return nil }},
		{"RootCertificatesRegenerated", s.replaceSigner},
		{"NewCertificatesTrusted", func(ctx context.Context) error { return s.awaitPods(ctx, s.signer, true) }},
		{"LeafCertificatesRegenerated", s.reissueAndPrune},
		{"PreviousCertificatesRevoked", func(ctx context.Context) error { return s.awaitPods(ctx, s.copyName(), false) }},
	} {
		if err := step.take(ctx); err != nil {
			return err
		}
		done := metav1.Condition{Type: step.condition, Status: metav1.ConditionTrue, Reason: "AsExpected"}
		if meta.SetStatusCondition(&s.object.Status.Conditions, done) {
			if err := s.saveStatus(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *pass) saveStatus(ctx context.Context) error {
	patch, err := json.Marshal(struct {
		Status requestStatus `json:"status"`
	}{s.object.Status})
	if err == nil {
		_, err = s.dynamic.Resource(requestsResource).Namespace(*namespace).
			Patch(ctx, s.object.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return err
}

func (s *pass) copyName() string { return fmt.Sprint("previous-", s.object.UID) }

func (s *pass) isOld(c *x509.Certificate) bool {
	return !c.NotBefore.After(s.object.Status.RevocationTimestamp.Time)
}

func (p platform) pair(ctx context.Context, name string) (*corev1.Secret, *x509.Certificate, error) {
	secret, err := p.CoreV1().Secrets(*namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	certs, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return nil, nil, err
	}
	return secret, certs[0], nil
}

func (s *pass) replaceSigner(ctx context.Context) error {
	secret, signer, err := s.pair(ctx, s.signer)
	if err != nil || !s.isOld(signer) {
		return err
	}
	if s.object.Status.PreviousSigner == nil {
		previous := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: s.copyName()}, Type: secret.Type, Data: secret.Data}
		_, err := s.CoreV1().Secrets(*namespace).Create(ctx, previous, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		s.object.Status.PreviousSigner = &corev1.LocalObjectReference{Name: previous.Name}
		if err := s.saveStatus(ctx); err != nil {
			return err
		}
	}
	// library-go backdates a signer by a second, and both times are in whole seconds.
	if !*hasty && time.Since(s.object.Status.RevocationTimestamp.Time) < 2*time.Second {
		return errPending
	}
	return s.regenerate(ctx, secret)
}

// regenerate never returns nil, since the step is done only once the certificate has changed.
func (s *pass) regenerate(ctx context.Context, secret *corev1.Secret) error {
	const force = "force-regeneration"
	if secret.Annotations[certrotation.CertificateNotAfterAnnotation] == force {
		return errPending
	}
	secret.Annotations[certrotation.CertificateNotAfterAnnotation] = force
	_, err := s.CoreV1().Secrets(*namespace).Update(ctx, secret, metav1.UpdateOptions{})
	return errors.Join(errPending, err)
}

func (s *pass) reissueAndPrune(ctx context.Context) error {
	_, signer, err := s.pair(ctx, s.signer)
	if err != nil {
		return err
	}
	if secret, leaf, err := s.pair(ctx, s.leaf); err != nil {
		return err
	} else if leaf.CheckSignatureFrom(signer) != nil {
		return s.regenerate(ctx, secret)
	}
	bundle, err := s.CoreV1().ConfigMaps(*namespace).Get(ctx, s.bundle, metav1.GetOptions{})
	if err != nil {
		return err
	}
	cas, err := cert.ParseCertsPEM([]byte(bundle.Data[bundleKey]))
	kept := slices.DeleteFunc(slices.Clone(cas), s.isOld)
	if err != nil || len(kept) == len(cas) {
		return err
	}
	if err := s.spareLeaves(ctx, cas); err != nil {
		return err
	}
	text, err := cert.EncodeCertificates(kept...)
	if err == nil {
		bundle.Data[bundleKey] = string(text)
		_, err = s.CoreV1().ConfigMaps(*namespace).Update(ctx, bundle, metav1.UpdateOptions{})
	}
	return err
}

// spareLeaves holds the prune while any Secret's tls.crt is a leaf that would lose trust.
func (s *pass) spareLeaves(ctx context.Context, cas []*x509.Certificate) error {
	secrets, err := s.CoreV1().Secrets(*namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		certs, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
		loses := func(ca *x509.Certificate) bool { return s.isOld(ca) && certs[0].CheckSignatureFrom(ca) == nil }
		if err == nil && !certs[0].IsCA && slices.ContainsFunc(cas, loses) {
			return errPending
		}
	}
	return nil
}
