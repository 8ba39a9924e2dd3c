package kube

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Replicas with the same host name share a Lease, so behind a sticky proxy the second replica is listed nowhere. Each
// renews the Lease every 10 s, which a watch can detect. That is slow, so it is done only for a lone, proxied endpoint.

const (
	// Two renewals closer together than this come from different processes.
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

// leaseIsShared reports whether more than one process renews the Lease. version is the list's resourceVersion.
func (s *APIServers) leaseIsShared(
	ctx context.Context, via *pb.Replica, lease *coordinationv1.Lease, version string,
) (bool, error) {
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
	shared, err := renewedTwice(ctx, l, lease, version)
	if err == nil {
		verdict.at, verdict.shared = time.Now(), shared
	}
	return shared, describe("https://"+l.address, err)
}

// isOwnAddress reports whether the server advertises the address at which it was called, so that no proxy is between.
func (s *APIServers) isOwnAddress(ctx context.Context, via *pb.Replica) (bool, error) {
	return callReplica(ctx, s, via, func(ctx context.Context, l *link) (bool, error) {
		body, err := apiVersions(l.core).DoRaw(ctx)
		var about metav1.APIVersions
		if err == nil {
			err = json.Unmarshal(body, &about)
		}
		host, port, _ := net.SplitHostPort(via.GetAddress()) // the config has checked it
		ips, _ := net.DefaultResolver.LookupHost(ctx, host)  // empty for a name that only a proxy can resolve
		return slices.ContainsFunc(about.ServerAddressByClientCIDRs, func(own metav1.ServerAddressByClientCIDR) bool {
			return slices.ContainsFunc(ips, func(ip string) bool { return own.ServerAddress == net.JoinHostPort(ip, port) })
		}), err
	})
}

// renewedTwice waits for the next renewal, and then for as long as a second process would need to renew too.
func renewedTwice(ctx context.Context, l *link, lease *coordinationv1.Lease, version string) (bool, error) {
	changes, err := l.coordination.Leases(lease.Namespace).Watch(ctx, byName(lease.Name, version))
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
