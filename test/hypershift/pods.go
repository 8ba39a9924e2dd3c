package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
)

// awaitPods returns nil once the total bundle and each pod trust a signer, or none does.
func (s *pass) awaitPods(ctx context.Context, signerSecret string, trusted bool) error {
	secret, signer, err := s.pair(ctx, signerSecret)
	total, totalErr := s.configMap(totalBundle)
	if err := errors.Join(err, totalErr); err != nil {
		return err
	}
	cas, err := cert.ParseCertsPEM([]byte(total.Data[bundleKey]))
	switch {
	case err != nil || slices.ContainsFunc(cas, signer.Equal) != trusted:
		return errors.Join(errPending, err)
	case *credulous || s.finished():
		return nil
	}
	client, err := s.clientAs(ctx, secret)
	if err != nil {
		return err
	}
	pods, err := s.CoreV1().Pods(*namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=kube-apiserver"})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		ports := pod.Spec.Containers[0].Ports
		port := ports[slices.IndexFunc(ports, func(p corev1.ContainerPort) bool { return p.Name == "client" })]
		response, err := client.Get(fmt.Sprintf("https://%s:%d/api", pod.Status.PodIP, port.ContainerPort))
		if err != nil {
			return err
		}
		if err := response.Body.Close(); err != nil || (response.StatusCode != http.StatusUnauthorized) != trusted {
			return errors.Join(errPending, err)
		}
	}
	return nil
}

// finished says that a request no longer waits for the pods, so it reissues a leaf as soon as there is a newer signer.
func (s *pass) finished() bool {
	return slices.ContainsFunc(s.object.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == "PreviousCertificatesRevoked" && c.Status == metav1.ConditionTrue
	})
}

// clientAs presents a signer's own certificate to the hosted cluster.
func (s *pass) clientAs(ctx context.Context, signer *corev1.Secret) (*http.Client, error) {
	guest, err := s.CoreV1().Secrets(*namespace).Get(ctx, "service-network-admin-kubeconfig", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(guest.Data["kubeconfig"])
	pair, pairErr := tls.X509KeyPair(signer.Data[corev1.TLSCertKey], signer.Data[corev1.TLSPrivateKeyKey])
	if err := errors.Join(err, pairErr); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.CAData)
	return &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS12, RootCAs: roots, ServerName: "kube-apiserver",
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
		},
	}}, nil
}
