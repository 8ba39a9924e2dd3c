package signing

import (
	"time"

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
