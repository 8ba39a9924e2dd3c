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
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"

	"github.com/purser/purser/adapters/internal/neterr"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// Unlike /version or /readyz, this path returns the caller's identity.
	reviewPath = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
	reviewBody = `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`
	// No role grants this path, and the 403 names the caller.
	forbiddenPath = "/purser-probe"
	maxBodySize   = 64 << 10

	// frontProxyUser is the X-Remote-User of a probe that tests whether a certificate passes for a front proxy's.
	frontProxyUser = "purser:probe:front-proxy"
)

// firstVersion is the first Kubernetes version that serves reviewPath.
var firstVersion = version.MajorMinor(1, 28)

// Server says how to reach a replica and verify it.
type Server struct {
	// Address is host:port, optionally followed by a path.
	Address string
	// Name is the name in the serving certificate. The default is the host.
	Name string
	// Roots are the serving CAs. The default is the system's.
	Roots    *x509.CertPool
	Insecure bool
	// Aggregated says that the server has no SelfSubjectReview.
	Aggregated bool
	// Proxy, if set, tunnels each connection.
	Proxy func(*http.Request) (*url.URL, error)
}

func (s Server) proxyURL() *url.URL {
	if s.Proxy == nil {
		return nil
	}
	proxy, _ := s.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: s.Address}}) // a round trip reports an error
	return proxy
}

func (s Server) transport() *http.Transport {
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		RootCAs:            s.Roots,
		InsecureSkipVerify: s.Insecure, //nolint:gosec // the user's kubeconfig asks for it, and the result names the risk
	}
	transport := &http.Transport{DisableKeepAlives: true, Proxy: s.Proxy, TLSClientConfig: config}
	if proxy := s.proxyURL(); proxy != nil && proxy.Scheme == "https" {
		// The proxy gets its own TLS config, so that callers' changes apply only to the server's handshake.
		transport.DialTLSContext = (&tls.Dialer{Config: config.Clone()}).DialContext
	}
	config.ServerName = s.Name
	return transport
}

// Question is a certificate to present.
type Question struct {
	Client *tls.Certificate
	// AsFrontProxy also names another user in X-Remote-User, as the holder could.
	AsFrontProxy bool
}

// Reply is a replica's answer and what its handshake revealed. The verdict is ACCEPTED or UNKNOWN.
type Reply struct {
	Answer    *pb.Answer
	Handshake trust.Handshake
	// Ticket is a TLS session that only the answering process can resume. It may be nil.
	Ticket *tls.ClientSessionState
	// Unreachable says that no server answered, and Unverified that its serving certificate was not trusted.
	Unreachable, Unverified bool
}

// Ask presents the certificate in a full handshake on a new connection, with no token.
func Ask(ctx context.Context, server Server, q Question) Reply {
	var asked atomic.Pointer[tls.CertificateRequestInfo]
	transport, tickets := server.transport(), &ticketCache{}
	defer transport.CloseIdleConnections()
	transport.TLSClientConfig.ClientSessionCache = tickets
	// With tls.Config.Certificates, Go would not send a certificate whose CA the server does not list.
	transport.TLSClientConfig.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		asked.Store(request)
		return q.Client, nil
	}

	reply := Reply{Answer: &pb.Answer{Verdict: pb.Answer_VERDICT_UNKNOWN}}
	method, path, body := http.MethodPost, reviewPath, reviewBody
	if server.Aggregated {
		method, path, body = http.MethodGet, forbiddenPath, ""
	}
	request, err := http.NewRequestWithContext(ctx, method, "https://"+server.Address+path, strings.NewReader(body))
	if err != nil {
		reply.Answer.Detail = err.Error()
		return reply
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "purser-probe")
	if q.AsFrontProxy {
		request.Header.Set("X-Remote-User", frontProxyUser)
	}
	response, err := transport.RoundTrip(request) // a round trip follows no redirect
	if err != nil {
		reply.fail(err, server)
		return reply
	}
	defer func() { _ = response.Body.Close() }()

	reply.Ticket = tickets.issued.Load()
	reply.Handshake.Clock, _ = http.ParseTime(response.Header.Get("Date")) // without one, it stays zero
	for _, c := range slices.Concat(append(response.TLS.VerifiedChains, response.TLS.PeerCertificates)...) {
		reply.Handshake.Serving = append(reply.Handshake.Serving, trust.NewCert(c))
	}
	if asked.Load() == nil {
		reply.Answer.Detail = "it asked for no client certificate: it has no --client-ca-file, or a proxy is in the way"
		return reply
	}
	reply.Handshake.ClientCAs = asked.Load().AcceptableCAs
	read(reply.Answer, response, q.Client.Leaf.Subject.CommonName, server.Aggregated)
	if !server.Aggregated && (response.StatusCode == http.StatusForbidden || response.StatusCode == http.StatusNotFound) {
		checkVersion(ctx, transport, server, reply.Answer)
	}
	return reply
}

func (r *Reply) fail(err error, server Server) {
	r.Unverified = errors.As(err, new(*tls.CertificateVerificationError))
	r.Unreachable, r.Answer.Detail = !r.Unverified, describe(err)
	if server.Proxy == nil {
		r.Answer.ConnectionRefused = errors.Is(err, syscall.ECONNREFUSED)
	} else if r.Unreachable {
		r.Answer.Detail += ", through the kubeconfig's proxy-url"
	}
}

func read(answer *pb.Answer, response *http.Response, want string, aggregated bool) {
	answer.HttpStatus = int32(response.StatusCode) //nolint:gosec // three digits
	status, userIn := http.StatusCreated, userInReview
	if aggregated {
		status, userIn = http.StatusForbidden, userInDenial
	}
	if response.StatusCode != status {
		answer.Detail = http.StatusText(response.StatusCode)
		return
	}
	switch user, err := userIn(json.NewDecoder(io.LimitReader(response.Body, maxBodySize))); {
	case err != nil:
		answer.Detail = err.Error()
	case user == frontProxyUser:
		answer.FrontProxy, answer.Detail = true, "it took the probe for a front proxy"
	case user != want:
		answer.Detail = fmt.Sprintf("it took the probe for user %.100q", user)
	default:
		answer.Verdict = pb.Answer_VERDICT_ACCEPTED
	}
}

func userInReview(body *json.Decoder) (string, error) {
	var review authenticationv1.SelfSubjectReview
	if body.Decode(&review) != nil {
		return "", errors.New("the body is not a SelfSubjectReview")
	}
	return review.Status.UserInfo.Username, nil
}

var deniedUser = regexp.MustCompile(`User "([^"]*)" cannot get path`)

func userInDenial(body *json.Decoder) (string, error) {
	var status metav1.Status
	if body.Decode(&status) == nil && deniedUser.MatchString(status.Message) {
		return deniedUser.FindStringSubmatch(status.Message)[1], nil
	}
	return "", errors.New("the denial names no user")
}

// checkVersion marks the answer as TooOld if the server's version is below firstVersion.
func checkVersion(ctx context.Context, transport *http.Transport, server Server, answer *pb.Answer) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+server.Address+"/version", nil)
	if err != nil {
		return
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return
	}
	defer func() { _ = response.Body.Close() }()
	var info apiversion.Info
	if json.NewDecoder(io.LimitReader(response.Body, maxBodySize)).Decode(&info) != nil {
		return
	}
	if runs, err := version.ParseGeneric(info.GitVersion); err == nil && runs.LessThan(firstVersion) {
		const format = "it runs Kubernetes %s, and the probe needs %s or later: upgrade the cluster"
		answer.TooOld, answer.Detail = true, fmt.Sprintf(format, runs, firstVersion)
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
