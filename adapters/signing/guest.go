package signing

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The CAs of clients and of front proxies, in the delegated-authentication ConfigMap.
const (
	delegatedAuthKey = "client-ca-file"
	requestHeaderKey = "requestheader-client-ca-file"
)

// denial separates a lack of rights, which is a risk to record, from a failure, which is tried again.
func denial(err error) (trust.Denied, error) {
	switch {
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return trust.Denied(err.Error()), nil
	case apierrors.IsNotFound(err):
		return "", nil
	}
	return "", err
}

func (l *Look) inspect(ctx context.Context, via *pb.Replica) (*trust.Inspection, error) {
	found, servers := &trust.Inspection{Via: via}, l.class.servers
	reads := []func() error{
		func() (err error) {
			found.Advertised, err = servers.CountAdvertised(ctx, via)
			if apierrors.IsNotFound(err) {
				found.AdvertisedDenied = "the cluster has no EndpointSlice default/kubernetes"
				return nil
			}
			found.AdvertisedDenied, err = denial(err)
			return err
		},
		func() error {
			configMap, err := servers.GetDelegatedAuth(ctx, via)
			if l.delegatedAuth = nil; err == nil {
				l.delegatedAuth = configMap
				found.DelegatedAuth, _ = pki.ParseBundle(configMap.Data[delegatedAuthKey])
				found.RequestHeader, _ = pki.ParseBundle(configMap.Data[requestHeaderKey])
			}
			found.DelegatedAuthDenied, err = denial(err)
			return err
		},
	}
	return found, l.class.env.each(len(reads), func(i int) error { return reads[i]() })
}

func (l *Look) cleanDelegatedAuth(ctx context.Context, e trust.CleanDelegatedAuth) (fsm.Result, error) {
	var err error
	configMap := l.delegatedAuth
	if l.delegatedAuth = nil; configMap == nil { // the inspection was on an earlier look
		configMap, err = l.class.servers.GetDelegatedAuth(ctx, e.Via)
	}
	if err == nil {
		configMap, err = edited(configMap, delegatedAuthKey, trust.EditBundle{Drop: e.Drop})
	}
	if err == nil {
		err = l.class.servers.PutDelegatedAuth(ctx, e.Via, configMap)
	}
	denied, err := denial(err)
	if denied != "" {
		return denied, nil
	}
	return nil, err
}
