package kube

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// failoverDialTimeout leaves a call the time to try other replicas.
const failoverDialTimeout = 2 * time.Second

// WithFailover returns a client that turns to the other replicas while its server
// cannot be connected to. It returns c unless that server is one of them.
func (c *Client) WithFailover(replicas []string) (*Client, error) {
	server, err := url.Parse(c.config.Host)
	if err != nil || len(replicas) < 2 || !slices.Contains(replicas, server.Host) {
		return c, nil
	}
	current := &atomic.Int64{}
	current.Store(int64(slices.Index(replicas, server.Host)))
	config := rest.CopyConfig(c.config)
	config.Dial = (&net.Dialer{Timeout: failoverDialTimeout, KeepAlive: 30 * time.Second}).DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return failover{next, replicas, current} })
	return newClient(config, c.origin, c.token)
}

type failover struct {
	next     http.RoundTripper
	replicas []string
	current  *atomic.Int64
}

var _ utilnet.RoundTripperWrapper = failover{}

func (f failover) WrappedRoundTripper() http.RoundTripper { return f.next }

// RoundTrip repeats only a request that was never sent.
func (f failover) RoundTrip(request *http.Request) (response *http.Response, err error) {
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
