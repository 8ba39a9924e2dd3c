package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"strconv"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has the calls that blocks need.

const acceptPartial = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// review posts a review and reads it back. It changes nothing, so it is repeated if an agent has closed its connection.
func review(ctx context.Context, client rest.Interface, path string, object runtime.Object) error {
	body, err := json.Marshal(object)
	post := func() error {
		return client.Post().AbsPath(path).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Into(object)
	}
	if err == nil {
		err = post()
	}
	if err != nil && !errors.As(err, new(apierrors.APIStatus)) && ctx.Err() == nil {
		return post()
	}
	return err
}

// Review asks one replica's authorizers.
func (s *APIServers) Review(ctx context.Context, at *pb.Replica,
	q signing.AccessQuestion) (signing.AccessAnswer, error) {
	answer, err := callReplica(ctx, s, at, func(ctx context.Context, l *link) (signing.AccessAnswer, error) {
		object := &authorizationv1.SubjectAccessReview{Spec: q}
		object.APIVersion, object.Kind = authorizationv1.SchemeGroupVersion.String(), "SubjectAccessReview"
		err := review(ctx, l.core.RESTClient(), "/apis/authorization.k8s.io/v1/subjectaccessreviews", object)
		return object.Status, err
	})
	return answer, s.guest.Credentials.advise(err, PlainRights)
}

func whoAmI(ctx context.Context, client rest.Interface) (string, error) {
	object := &authenticationv1.SelfSubjectReview{}
	object.APIVersion, object.Kind = authenticationv1.SchemeGroupVersion.String(), "SelfSubjectReview"
	err := review(ctx, client, "/apis/authentication.k8s.io/v1/selfsubjectreviews", object)
	return object.Status.UserInfo.Username, err
}

// WhoAmI returns the user that the namespace is read as.
func (n *Namespace) WhoAmI(ctx context.Context) (string, error) {
	return call(ctx, n.client.config.Host, func(ctx context.Context) (string, error) {
		return whoAmI(ctx, n.client.core.RESTClient())
	})
}

// OwnUsers has the user that Purser calls the replicas as and, with management, the one that it reads Secrets as.
func (s *APIServers) OwnUsers(ctx context.Context, via *pb.Replica, management bool) ([]string, error) {
	user, err := callReplica(ctx, s, via, func(ctx context.Context, l *link) (string, error) {
		return whoAmI(ctx, l.core.RESTClient())
	})
	if err != nil || !management || s.guest.Credentials == s.namespace.client && s.guest.KubeconfigSecret == "" {
		return []string{user}, err
	}
	other, err := s.namespace.WhoAmI(ctx)
	return []string{user, other}, err
}

// ListNodes returns the names of the nodes.
func (s *APIServers) ListNodes(ctx context.Context, via *pb.Replica) ([]string, error) {
	names, err := callReplica(ctx, s, via, func(ctx context.Context, l *link) (names []string, err error) {
		type node struct{ Metadata struct{ Name string } }
		request := l.core.RESTClient().Get().Resource("nodes").SetHeader("Accept", acceptPartialList)
		_, err = streamList(ctx, request, func(each *node) { names = append(names, each.Metadata.Name) })
		return names, err
	})
	return names, s.guest.Credentials.advise(err, PlainRights)
}

// KubeletAddresses lists the Node, since Purser has no right to get it.
func (s *APIServers) KubeletAddresses(ctx context.Context, via *pb.Replica, node string) ([]string, error) {
	const maxAddresses = 4
	nodes, err := callReplica(ctx, s, via, func(ctx context.Context, l *link) (*corev1.NodeList, error) {
		return l.core.Nodes().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + node})
	})
	if err != nil || len(nodes.Items) == 0 {
		return nil, s.guest.Credentials.advise(err, PlainRights)
	}
	var addresses []string
	status := nodes.Items[0].Status
	for _, a := range status.Addresses {
		if ip, err := netip.ParseAddr(a.Address); err == nil && ip.IsGlobalUnicast() && len(addresses) < maxAddresses {
			port := cmp.Or(status.DaemonEndpoints.KubeletEndpoint.Port, 10250)
			addresses = append(addresses, net.JoinHostPort(a.Address, strconv.Itoa(int(port))))
		}
	}
	return addresses, nil
}

// TokenKeys returns the keys that sign the cluster's tokens, as a JSON Web Key Set.
func (s *APIServers) TokenKeys(ctx context.Context, via *pb.Replica) ([]byte, error) {
	return callReplica(ctx, s, via, func(ctx context.Context, l *link) ([]byte, error) {
		return l.core.RESTClient().Get().AbsPath(jwksPath).DoRaw(ctx)
	})
}

// callAs sends a request about an object straight to one replica, with a client certificate and no other credential.
func (s *APIServers) callAs(ctx context.Context, via *pb.Replica, as pki.Pair, verb string, ref signing.ObjectRef,
	body []byte) ([]byte, error) {
	s.mu.Lock()
	config := rest.AnonymousClientConfig(s.config)
	s.mu.Unlock()
	answer, err := call(ctx, "https://"+via.GetAddress(), func(ctx context.Context) (_ []byte, err error) {
		if config.CertData, config.KeyData, err = as.PEM(); err != nil {
			return nil, err
		}
		l, err := newLink(config, via.GetAddress())
		if err != nil {
			return nil, err
		}
		defer utilnet.CloseIdleConnectionsFor(l.transport)
		request := l.core.RESTClient().Verb(verb).Namespace(ref.Namespace).Resource(ref.Resource).Name(ref.Name).
			SetHeader("Accept", acceptPartial).SetHeader("Content-Type", runtime.ContentTypeJSON)
		if body != nil {
			request.Body(body)
		}
		result := request.Do(ctx)
		answer, _ := result.Raw() // Error has the server's own message
		return answer, result.Error()
	})
	if apierrors.IsForbidden(err) {
		err = s.guest.Credentials.advise(err, PlainRights)
	}
	return answer, err
}

// GetMetadata reads an object's metadata, and not its data.
func (s *APIServers) GetMetadata(
	ctx context.Context, via *pb.Replica, as pki.Pair, ref signing.ObjectRef,
) (*metav1.ObjectMeta, error) {
	answer, err := s.callAs(ctx, via, as, "GET", ref, nil)
	if err != nil {
		return nil, err
	}
	var object partial
	return &object.ObjectMeta, json.Unmarshal(answer, &object)
}

// Delete deletes an object, unless its UID has changed.
func (s *APIServers) Delete(ctx context.Context, via *pb.Replica, as pki.Pair, ref signing.ObjectRef,
	uid types.UID) error {
	options, err := json.Marshal(metav1.DeleteOptions{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}, Preconditions: &metav1.Preconditions{UID: &uid},
	})
	if err == nil {
		_, err = s.callAs(ctx, via, as, "DELETE", ref, options)
	}
	return err
}
