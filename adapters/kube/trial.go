package kube

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/fsm/trust"
)

// Trial returns nil if a client can verify its server, and the server accepts the client's credentials.
type Trial func(context.Context, *Client) error

// TryServer is the trial on the kubeconfig's own server.
func TryServer(ctx context.Context, c *Client) error { return try(ctx, c.config.Host, c.core) }

func try(ctx context.Context, host string, core corev1client.CoreV1Interface) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return describeBriefly(host, apiVersions(core).Do(ctx).Error())
}

// apiVersions is a request for /api, which every authenticated user may read.
func apiVersions(core corev1client.CoreV1Interface) *rest.Request {
	return core.RESTClient().Get().AbsPath("/api").SetHeader("Accept", "application/json")
}

// TryReplicas returns the trial for a kubeconfig whose own server is not used. With no replica, every client passes.
func TryReplicas(addresses []string) Trial {
	return func(ctx context.Context, c *Client) (first error) {
		for _, address := range addresses {
			l, err := newLink(c.config, address)
			if err == nil {
				err = try(ctx, "https://"+address, l.core)
				utilnet.CloseIdleConnectionsFor(l.transport)
			}
			if err == nil {
				return nil
			}
			first = cmp.Or(first, err)
		}
		return first
	}
}

// CheckAccess tries the guest's credentials on each replica until one answers. known is false if none answers.
func (s *APIServers) CheckAccess(ctx context.Context) (known bool, refusal error) {
	found, err := s.Survey(ctx)
	if err != nil || found.Problem != "" || found.Refusal != "" {
		return false, nil
	}
	for _, replica := range trust.KubeAPIServers(found.Replicas) {
		if replica.GetAddress() == "" {
			continue
		}
		switch _, err := s.GetDelegatedAuth(ctx, replica); {
		case err == nil, apierrors.IsNotFound(err):
			return true, nil
		case errors.Is(err, errUnknownCA):
			return true, s.guest.Credentials.advise(err, PlainRights)
		case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
			return true, s.guest.Credentials.advise(describeBriefly(replica.GetAddress(), err), PlainRights)
		}
	}
	return false, nil
}
