package kube

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Replicas with one host name share a Lease, so behind a sticky proxy nothing lists the second. But each
// renews it every 10 seconds. To see that takes as long, so it is only for one endpoint that is not the server's own.

const (
	// Two renewals that are closer than this are not of one process.
	leastRenewalGap = 9 * time.Second
	longestRenewal  = 12 * time.Second
	// verdictLife lets the rounds of one proof share a verdict.
	verdictLife = 15 * time.Second
)

type leaseVerdict struct {
	mu     sync.Mutex
	at     time.Time
	shared bool
}

// leaseIsShared reports whether more than one process renews the Lease.
func (s *APIServers) leaseIsShared(ctx context.Context, via *pb.Replica, lease *coordinationv1.Lease, listed string) (bool, error) {
	verdict := &s.leaseVerdict
	verdict.mu.Lock()
	defer verdict.mu.Unlock()
	if time.Since(verdict.at) < verdictLife {
		return verdict.shared, nil
	}
	if direct, err := s.isOwnAddress(ctx, via); direct || err != nil {
		return false, err
	}
	l, err := s.linkTo(via)
	if err != nil {
		return false, err
	}
	defer s.closeIfDropped(l)
	shared, err := renewedTwice(ctx, l, lease, listed)
	if err == nil {
		verdict.at, verdict.shared = time.Now(), shared
	}
	return shared, describe(l.config.Host, err)
}

// isOwnAddress reports whether the server advertises the very address at which it was called.
func (s *APIServers) isOwnAddress(ctx context.Context, via *pb.Replica) (bool, error) {
	return callReplica(ctx, s, via, func(ctx context.Context, config *rest.Config, httpClient *http.Client) (bool, error) {
		client, err := corev1client.NewForConfigAndClient(config, httpClient)
		if err != nil {
			return false, err
		}
		body, err := client.RESTClient().Get().AbsPath("/api").SetHeader("Accept", "application/json").DoRaw(ctx)
		var about metav1.APIVersions
		if err == nil {
			err = json.Unmarshal(body, &about)
		}
		host, port, _ := net.SplitHostPort(via.GetAddress()) // the config has checked it
		ips, _ := net.DefaultResolver.LookupHost(ctx, host)  // a name that only a proxy knows has none
		return slices.ContainsFunc(about.ServerAddressByClientCIDRs, func(own metav1.ServerAddressByClientCIDR) bool {
			return slices.ContainsFunc(ips, func(ip string) bool { return own.ServerAddress == net.JoinHostPort(ip, port) })
		}), err
	})
}

// renewedTwice watches the next renewal, and as long after it as another process could have come first.
func renewedTwice(ctx context.Context, l *link, lease *coordinationv1.Lease, listed string) (bool, error) {
	client, err := coordinationv1client.NewForConfigAndClient(l.config, l.client)
	if err != nil {
		return false, err
	}
	changes, err := client.Leases(lease.Namespace).Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", lease.Name).String(), ResourceVersion: listed,
	})
	if err != nil {
		return false, err
	}
	defer changes.Stop()
	for last, enough := renewal(lease), time.After(longestRenewal); ; {
		select {
		case <-enough:
			return false, nil
		case change, open := <-changes.ResultChan():
			next, ok := change.Object.(*coordinationv1.Lease)
			switch {
			case !open:
				return false, io.ErrUnexpectedEOF
			case !ok:
				return false, apierrors.FromObject(change.Object)
			case renewal(next).Equal(last):
			case renewal(next).Sub(last) < leastRenewalGap:
				return true, nil
			default:
				last, enough = renewal(next), time.After(longestRenewal-leastRenewalGap)
			}
		}
	}
}

func renewal(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return lease.CreationTimestamp.Time
	}
	return lease.Spec.RenewTime.Time
}
