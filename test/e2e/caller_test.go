package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/test/lab"
)

// caller is someone who calls the replicas with a certificate or a token.
type caller struct {
	site
	pair        lab.Pair
	token       string
	impersonate string
}

func (s site) with(pair lab.Pair) caller     { return caller{site: s, pair: pair} }
func (s site) withToken(token string) caller { return caller{site: s, token: token} }

func (s site) pairIn(kubeconfig string) lab.Pair {
	config, err := clientcmd.BuildConfigFromFlags("", s.Path(kubeconfig))
	s.must(err)
	return lab.Pair{Cert: config.CertData, Key: config.KeyData}
}

func (c caller) as(user string) caller { c.impersonate = user; return c }

func (c caller) open(r *lab.Replica, method, path, body string) (*http.Response, error) {
	transport, err := c.Lab.Transport(c.pair)
	c.must(err)
	return lab.Answered(c.ctx, func() (*http.Response, error) {
		request, err := http.NewRequestWithContext(c.ctx, method, r.URL()+path, strings.NewReader(body))
		c.must(err)
		request.Header.Set("Content-Type", "application/yaml")
		if c.token != "" {
			request.Header.Set("Authorization", "Bearer "+c.token)
		}
		if c.impersonate != "" {
			request.Header.Set("Impersonate-User", c.impersonate)
			request.Header.Set("Impersonate-Group", "system:masters")
		}
		return transport.RoundTrip(request)
	})
}

// gets checks that each replica answers a GET with this status.
func (c caller) gets(want int, path string, replicas ...*lab.Replica) error {
	if len(replicas) == 0 {
		replicas = c.Lab.Replicas
	}
	for _, r := range replicas {
		response, err := c.open(r, http.MethodGet, path, "")
		if err != nil {
			return err
		}
		if _ = response.Body.Close(); response.StatusCode != want {
			return fmt.Errorf("replica %s answers %s with %d, want %d", r.Address(), path, response.StatusCode, want)
		}
	}
	return nil
}

func (c caller) works() error  { return c.gets(http.StatusOK, "/api") }
func (c caller) denied() error { return c.gets(http.StatusForbidden, "/api") }

// create posts a manifest to the first replica, and returns the answer.
func (c caller) create(path, manifest string) string {
	c.t.Helper()
	response, err := c.open(c.Lab.Replicas[0], http.MethodPost, path, manifest)
	c.must(err)
	body, err := io.ReadAll(response.Body)
	if c.must(cmp.Or(err, response.Body.Close())); response.StatusCode != http.StatusCreated {
		c.t.Fatalf("%s answers %d: %s", path, response.StatusCode, body)
	}
	return string(body)
}

const watchPath = "/api/v1/configmaps?watch=true&resourceVersion=0&timeoutSeconds=31536000"

// watch opens a watch on each replica. closed returns an error while one is open.
func (c caller) watch() (closed func() error) {
	c.t.Helper()
	ended := make(chan struct{}, len(c.Lab.Replicas))
	for _, r := range c.Lab.Replicas {
		var response *http.Response
		c.eventually(func() (err error) { // its role binding may be new
			response, err = c.open(r, http.MethodGet, watchPath, "") //nolint:bodyclose // it is closed below
			if err == nil && response.StatusCode != http.StatusOK {
				return cmp.Or(response.Body.Close(), fmt.Errorf("a watch gets %d", response.StatusCode))
			}
			return err
		})
		go func() {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
			ended <- struct{}{}
		}()
	}
	return func() error { return failUnless(len(ended) == cap(ended), "a watch is still open") }
}
