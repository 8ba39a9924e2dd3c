package authz

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// Webhook denies whatever it is asked, on a loopback port. Its key is only in memory, and the API server trusts no
// other: whoever takes the port while the agent is down cannot answer "allowed".
type Webhook struct {
	// ID differs for each webhook.
	ID         string
	Kubeconfig []byte
	server     *http.Server
}

// KubeconfigPath returns where the webhook's kubeconfig belongs, beside an authorization file.
func KubeconfigPath(out string) string { return out + ".webhook" }

// Serve starts a webhook.
func Serve() (*Webhook, error) {
	cert, pair, err := newCertificate()
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot start the webhook: %w", err)
	}
	w := &Webhook{ID: cert.Fingerprint[:8], server: &http.Server{
		Handler: http.HandlerFunc(deny), ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0),
	}}
	go func() { _ = w.server.Serve(listener) }() // it ends with Close
	cluster := &api.Cluster{Server: "https://" + listener.Addr().String(), CertificateAuthorityData: pki.EncodeCert(cert)}
	w.Kubeconfig, err = clientcmd.Write(api.Config{
		Clusters: map[string]*api.Cluster{"purser": cluster}, AuthInfos: map[string]*api.AuthInfo{"purser": {}},
		Contexts: map[string]*api.Context{"purser": {Cluster: "purser", AuthInfo: "purser"}}, CurrentContext: "purser",
	})
	return w, err
}

// Close stops the webhook. w may be nil.
func (w *Webhook) Close() {
	if w != nil {
		_ = w.server.Close()
	}
}

func deny(w http.ResponseWriter, _ *http.Request) {
	review := authorizationv1.SubjectAccessReview{}
	review.APIVersion, review.Kind = authorizationv1.SchemeGroupVersion.String(), "SubjectAccessReview"
	review.Status.Denied, review.Status.Reason = true, trust.DenialReason
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // a lost answer is a denial too
}

func newCertificate() (*trust.Cert, tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, tls.Certificate{}, err
	}
	template := &x509.Certificate{ // valid by any clock
		Subject: pkix.Name{CommonName: "purser-agent"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, tls.Certificate{}, err
	}
	cert, err := trust.ParseCert(der)
	return cert, tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
