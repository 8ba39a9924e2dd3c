package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Trial returns nil if a client can verify its server, and the server accepts the client's credentials.
type Trial func(context.Context, *Client) error

// TryServer is the trial on the kubeconfig's own server.
func TryServer(ctx context.Context, c *Client) error { return try(ctx, c.config.Host, c.core) }

// try reads /api, which every user may, apart from the anonymous one.
func try(ctx context.Context, host string, core corev1client.CoreV1Interface) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	request := core.RESTClient().Get().AbsPath("/api").SetHeader("Accept", "application/json")
	return describeBriefly(host, request.Do(ctx).Error())
}

// TryReplicas returns the trial for a kubeconfig whose own server is not used. With no replica, every client passes.
func TryReplicas(addresses []string) Trial {
	return func(ctx context.Context, c *Client) (first error) {
		for _, address := range addresses {
			err := tryReplica(ctx, c, address)
			if err == nil {
				return nil
			}
			if first == nil {
				first = err
			}
		}
		return first
	}
}

func tryReplica(ctx context.Context, c *Client, address string) error {
	config := toReplica(c.config, address)
	httpClient, err := fencedClient(config)
	if err != nil {
		return err
	}
	defer utilnet.CloseIdleConnectionsFor(httpClient.Transport)
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return err
	}
	return try(ctx, config.Host, core)
}

// CheckAccess asks the replicas in turn whether the guest's credentials work, until one answers. known is false if none does.
func (s *APIServers) CheckAccess(ctx context.Context) (known bool, refusal error) {
	found, err := s.Survey(ctx)
	if err != nil || found.Problem != "" || found.Refusal != "" {
		return false, nil
	}
	for _, replica := range found.Replicas.GetReplicas() {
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
