package kube

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// failoverDialTimeout is short, so that a call has time left to try other replicas.
const failoverDialTimeout = 2 * time.Second

// WithFailover returns a client that tries the other replicas when it cannot connect
// to its server. It returns c itself unless c's server is one of the replicas.
func (c *Client) WithFailover(replicas []string) (*Client, error) {
	server, err := url.Parse(c.config.Host)
	if err != nil || len(replicas) < 2 || !slices.Contains(replicas, server.Host) {
		return c, nil
	}
	current := &atomic.Int64{}
	current.Store(int64(slices.Index(replicas, server.Host)))
	config := rest.CopyConfig(c.config)
	config.Dial = (&net.Dialer{Timeout: failoverDialTimeout, KeepAlive: 30 * time.Second}).DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return middleware{next, failover{next, replicas, current}.roundTrip}
	})
	return newClient(config, c.origin, c.token)
}

type failover struct {
	next     http.RoundTripper
	replicas []string
	current  *atomic.Int64
}

// roundTrip retries only a request that was never sent.
func (f failover) roundTrip(request *http.Request) (response *http.Response, err error) {
	for try := range f.replicas {
		i, attempt := f.current.Load(), request.Clone(request.Context())
		attempt.URL.Host, attempt.Host = f.replicas[i], ""
		if try > 0 && request.GetBody != nil {
			if attempt.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		var op *net.OpError
		if response, err = f.next.RoundTrip(attempt); !errors.As(err, &op) || op.Op != "dial" {
			break
		}
		f.current.CompareAndSwap(i, (i+1)%int64(len(f.replicas)))
	}
	return response, err
}
