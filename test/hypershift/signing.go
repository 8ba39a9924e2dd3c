package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/openshift/library-go/pkg/crypto"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file is a double of HyperShift's controllers for CertificateSigningRequests.

var approvals = requestsResource.GroupVersion().WithResource("certificatesigningrequestapprovals")

func (p platform) signRequests(ctx context.Context) error {
	list, err := p.CertificatesV1().CertificateSigningRequests().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, csr := range list.Items {
		for _, c := range classes {
			switch conditions := csr.Status.Conditions; {
			case csr.Spec.SignerName != fmt.Sprintf("hypershift.openshift.io/%s.%s", *namespace, c.name):
			case len(conditions) == 0:
				err = errors.Join(err, p.approve(ctx, &csr))
			case conditions[0].Type == certificatesv1.CertificateApproved && csr.Status.Certificate == nil:
				err = errors.Join(err, p.sign(ctx, c, &csr))
			}
		}
	}
	return err
}

// approve needs only an approval of the same name.
func (p platform) approve(ctx context.Context, csr *certificatesv1.CertificateSigningRequest) error {
	_, err := p.dynamic.Resource(approvals).Namespace(*namespace).Get(ctx, csr.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{
		{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "ApprovalPresent"},
	}
	_, err = p.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, csr.Name, csr, metav1.UpdateOptions{})
	return err
}

func (p platform) sign(ctx context.Context, c class, csr *certificatesv1.CertificateSigningRequest) error {
	secret, _, err := p.pair(ctx, c.signer)
	if err != nil {
		return err
	}
	ca, err := crypto.GetCAFromBytes(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	block, _ := pem.Decode(csr.Spec.Request) // the API server has checked it
	asked, parseErr := x509.ParseCertificateRequest(block.Bytes)
	if err := errors.Join(err, parseErr); err != nil {
		return err
	}
	issued, err := ca.SignCertificate(&x509.Certificate{
		Subject: asked.Subject, NotBefore: time.Now().Add(-5 * time.Minute), NotAfter: time.Now().Add(day),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, asked.PublicKey)
	if err == nil {
		csr.Status.Certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Raw})
		_, err = p.CertificatesV1().CertificateSigningRequests().UpdateStatus(ctx, csr, metav1.UpdateOptions{})
	}
	return err
}
