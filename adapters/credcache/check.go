package credcache

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/auth/exec"

	"github.com/purser/purser/adapters/probe"
)

const (
	// checkTimeout is short, since each kubectl command waits for the check.
	checkTimeout = 2 * time.Second
	maxAnswer    = 64 << 10
)

// Refused reports whether the API server refuses the certificate, as after a revocation or a block. kubectl does not
// tell its plugin of that, so the user would be locked out until the entry expired.
func (e *Entry) Refused(ctx context.Context) bool {
	config := e.apiServer()
	config.CertData, config.KeyData = e.Cert, e.Key
	config.Timeout, config.UserAgent = checkTimeout, "purser-credential-exec"
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return true // the entry is damaged
	}
	// Unlike /version, /api is never open to a certificate that is not trusted.
	address, err := url.JoinPath(config.Host, "api")
	if err != nil {
		return true
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return true
	}
	response, err := client.Do(request)
	if err != nil {
		return false // a new credential would not help
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // the status stands without it
	return probe.Refuses(response.StatusCode, string(body))
}

// apiServer prefers the server that kubectl is about to call, since the user may reach the cluster through a tunnel.
func (e *Entry) apiServer() *rest.Config {
	if _, config, err := exec.LoadExecCredentialFromEnv(); err == nil {
		return config
	}
	config := &rest.Config{Host: e.Server}
	config.CAData, config.ServerName = e.ServerCAs, e.ServerName
	if proxy, err := url.Parse(e.ProxyURL); err == nil && e.ProxyURL != "" {
		config.Proxy = http.ProxyURL(proxy)
	}
	return config
}
