package probe

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Leaked is a leaked credential: a client certificate or a token.
type Leaked struct {
	Client *tls.Certificate
	Token  string
}

// Refuses reports whether an API server's answer shows that a credential has ended. A 403 counts only with Purser's
// reason, since RBAC may allow other requests.
func Refuses(status int, body string) bool {
	return status == http.StatusUnauthorized ||
		status == http.StatusForbidden && strings.Contains(body, trust.DenialReason)
}

// TryAPIServer presents a leaked credential.
func TryAPIServer(ctx context.Context, server Server, leaked Leaked) (pb.Trial_Outcome, int) {
	switch status, body := try(ctx, server, leaked, http.MethodPost, reviewPath, reviewBody); {
	case Refuses(status, body):
		return pb.Trial_OUTCOME_REFUSED, status
	case status == http.StatusCreated, status == http.StatusForbidden:
		return pb.Trial_OUTCOME_ACCEPTED, status
	default:
		return pb.Trial_OUTCOME_UNSPECIFIED, status
	}
}

// KubeletAt returns the address of a host's kubelet.
func KubeletAt(host string) string { return net.JoinHostPort(host, "10250") }

// TryKubelet presents a certificate. Most kubelets sign their own serving certificates, so it verifies none,
// which is why it takes no token: a server that sees a client certificate cannot use it.
func TryKubelet(ctx context.Context, host string, client *tls.Certificate) (pb.Trial_Outcome, int) {
	kubelet := Server{Address: KubeletAt(host), Insecure: true}
	switch status, _ := try(ctx, kubelet, Leaked{Client: client}, http.MethodGet, "/pods", ""); status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return pb.Trial_OUTCOME_REFUSED, status
	case http.StatusOK:
		return pb.Trial_OUTCOME_ACCEPTED, status
	default:
		return pb.Trial_OUTCOME_UNSPECIFIED, status
	}
}

// try returns the status 0 if there is no answer. It follows no redirect.
func try(ctx context.Context, server Server, leaked Leaked, method, path, body string) (status int, answer string) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+server.Address+path, strings.NewReader(body))
	if err != nil {
		return 0, ""
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "purser-trial")
	transport := server.transport()
	defer transport.CloseIdleConnections()
	if leaked.Client == nil {
		request.Header.Set("Authorization", "Bearer "+leaked.Token)
	} else {
		transport.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return leaked.Client, nil
		}
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxBodySize)) // the status stands without the body
	return response.StatusCode, string(text)
}

// Status presents a certificate to a server that it does not verify. It returns the status of a GET, and the server's
// own certificate; or 0 and nil.
func Status(ctx context.Context, address, path string, client *tls.Certificate) (int, *trust.Cert) {
	var serving atomic.Pointer[trust.Cert]
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{TLSHandshakeDone: func(s tls.ConnectionState, _ error) {
		if len(s.PeerCertificates) > 0 {
			serving.Store(trust.NewCert(s.PeerCertificates[0]))
		}
	}})
	status, _ := try(ctx, Server{Address: address, Insecure: true}, Leaked{Client: client}, http.MethodGet, path, "")
	return status, serving.Load()
}
