// Package probe asks one API server replica whether it accepts a client certificate.
package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/purser/purser/adapters/internal/neterr"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// Unlike /version or /readyz, this answers with who the caller is.
	reviewPath  = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
	reviewBody  = `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`
	maxBodySize = 64 << 10
)

// Server says how to reach a replica and know that it is the right one.
type Server struct {
	// Address is host:port.
	Address string
	// Name is the name in the serving certificate. The default is the host.
	Name string
	// Roots are the serving CAs. The default is the system's.
	Roots    *x509.CertPool
	Insecure bool
}

// Ask presents the certificate on a new connection, with no token and no proxy.
// The answer's verdict is ACCEPTED or UNKNOWN.
func Ask(ctx context.Context, server Server, client *tls.Certificate) (*pb.Answer, trust.Handshake) {
	var asked atomic.Pointer[tls.CertificateRequestInfo]
	transport := &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{
			MinVersion:         tls.VersionTLS12,
			ServerName:         server.Name,
			RootCAs:            server.Roots,
			InsecureSkipVerify: server.Insecure, //nolint:gosec // the user's kubeconfig asks for it, and the result names the risk
			// Given through Certificates, one from a CA that the server does not name would not be sent.
			GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
				asked.Store(request)
				return client, nil
			},
		},
	}
	defer transport.CloseIdleConnections()

	answer := &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+server.Address+reviewPath, strings.NewReader(reviewBody))
	if err != nil {
		answer.Detail = err.Error()
		return answer, trust.Handshake{}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "purser-probe")
	response, err := transport.RoundTrip(request) // a round trip follows no redirect
	if err != nil {
		answer.Detail, answer.ConnectionRefused = describe(err), errors.Is(err, syscall.ECONNREFUSED)
		return answer, trust.Handshake{}
	}
	defer func() { _ = response.Body.Close() }()

	var handshake trust.Handshake
	if request := asked.Load(); request != nil {
		handshake.ClientCAs = request.AcceptableCAs
		read(answer, response, client.Leaf.Subject.CommonName)
	} else {
		answer.Detail = "it asked for no client certificate: it has no --client-ca-file, or a proxy is in the way"
	}
	for _, c := range slices.Concat(append(response.TLS.VerifiedChains, response.TLS.PeerCertificates)...) {
		handshake.Serving = append(handshake.Serving, trust.NewCert(c))
	}
	return answer, handshake
}

func read(answer *pb.Answer, response *http.Response, user string) {
	answer.HttpStatus = int32(response.StatusCode) //nolint:gosec // three digits
	if response.StatusCode != http.StatusCreated {
		answer.Detail = http.StatusText(response.StatusCode)
		return
	}
	var review authenticationv1.SelfSubjectReview
	switch err := json.NewDecoder(io.LimitReader(response.Body, maxBodySize)).Decode(&review); {
	case err != nil:
		answer.Detail = "the body is not a SelfSubjectReview"
	case review.Status.UserInfo.Username != user:
		answer.Detail = fmt.Sprintf("it took the probe for user %.100q", review.Status.UserInfo.Username)
	default:
		answer.Verdict = pb.Answer_VERDICT_ACCEPTED
	}
}

func describe(err error) string {
	var invalid x509.CertificateInvalidError
	switch {
	case errors.As(err, new(x509.HostnameError)):
		return "its serving certificate is for another name: set tls-server-name in the kubeconfig"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "its serving certificate is not from the kubeconfig's CA: check apiServers.kubeconfig"
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return "its serving certificate has expired, or is not valid yet"
	}
	return neterr.Describe(err)
}
