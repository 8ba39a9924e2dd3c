package signing

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/fsm/trust"
)

// The marks that HyperShift puts on its certificates' objects.
const (
	annotationIssuer    = "auth.openshift.io/certificate-issuer"
	annotationNotBefore = "auth.openshift.io/certificate-not-before"
	annotationNotAfter  = "auth.openshift.io/certificate-not-after"
	labelRole           = "auth.openshift.io/managed-certificate-type"
)

// forceRegeneration is no date, which the platform's operator takes for "reissue".
const forceRegeneration = "force-regeneration"

func asked(secret *corev1.Secret) bool {
	return secret.Annotations[annotationNotAfter] == forceRegeneration
}

func (l *Look) askRegeneration(ctx context.Context, e trust.AskRegeneration) error {
	secret, err := l.class.objects.GetSecret(ctx, e.Secret)
	if err != nil {
		return err
	}
	if secret.ResourceVersion != e.Version {
		return errors.New("it has changed since it was read")
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotationNotAfter, forceRegeneration)
	return l.class.objects.PutSecret(ctx, secret)
}

type role string

const (
	roleNone   role = ""
	roleSigner role = "signer"
	roleBundle role = "ca-bundle"
	roleLeaf   role = "target"
)

// markForHyperShift keeps the marks true, for tools that read them. cert is nil for a bundle.
func markForHyperShift(meta *metav1.ObjectMeta, role role, cert *trust.Cert) {
	if role == roleNone {
		return
	}
	metav1.SetMetaDataLabel(meta, labelRole, string(role))
	if cert != nil {
		metav1.SetMetaDataAnnotation(meta, annotationIssuer, cert.Issuer.CommonName)
		metav1.SetMetaDataAnnotation(meta, annotationNotBefore, cert.NotBefore.Format(time.RFC3339))
		metav1.SetMetaDataAnnotation(meta, annotationNotAfter, cert.NotAfter.Format(time.RFC3339))
	}
}
