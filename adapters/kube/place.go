package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file finds out whether the namespace of the Secrets is in the guarded cluster. Neither an address nor a CA can
// tell, since one cluster may have several of each, and two clusters may share a CA.

const (
	// locateWait is how long a snapshot waits for the answer. The question goes on in the background.
	locateWait = 500 * time.Millisecond
	// These are the pauses before Purser asks again.
	locateAfterFailure, locateAfterDenial = time.Second, time.Minute
)

const podCAFile = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"

// place is where the Secrets are.
type place struct {
	// apart and inside are both false while Purser cannot tell. doubt then says why.
	apart, inside, denied bool
	doubt                 string
}

type locator struct {
	mu    sync.Mutex
	place place
	// asking is closed when the question under way has ended. It is nil if there is none.
	asking chan struct{}
	next   time.Time
}

// locate fills in where the Secrets are. If Purser cannot tell, it assumes that they are in the guarded cluster.
func (s *APIServers) locate(ctx context.Context, found *trust.APIServers) {
	l := &s.locator
	l.mu.Lock()
	due := l.asking == nil && !l.place.apart && !l.place.inside && time.Now().After(l.next)
	if replicas := trust.KubeAPIServers(found.Replicas); due && len(replicas) > 0 && found.Problem == "" {
		l.asking = make(chan struct{})
		go l.finish(func() place { return s.askPlace(context.WithoutCancel(ctx), replicas) })
	}
	asking := l.asking
	l.mu.Unlock()
	if asking != nil {
		select {
		case <-asking:
		case <-ctx.Done():
		case <-time.After(locateWait):
		}
	}
	l.mu.Lock()
	p := l.place
	l.mu.Unlock()
	found.HoldsSigner, found.Unreached = !p.apart, !p.apart && !p.inside && !p.denied
	if found.Doubt = p.doubt; found.Unreached {
		found.Doubt = "the guarded cluster has not answered yet"
	}
	podCAs, _ := pki.ParseBundle(podCA())
	found.HostsPurser = p.inside && s.namespace.client.origin == podOrigin ||
		slices.ContainsFunc(podCAs, func(ca *trust.Cert) bool { return found.ServerCAs.HasKey(ca.KeyID) }) &&
			(s.namespace.client.origin != podOrigin || !p.apart)
}

// podCA is empty outside a pod.
var podCA = sync.OnceValue(func() string {
	text, _ := os.ReadFile(podCAFile)
	return string(text)
})

func (l *locator) finish(ask func() place) {
	p := ask()
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.asking)
	if l.asking, l.next = nil, time.Now().Add(locateAfterFailure); p.denied {
		l.next = time.Now().Add(locateAfterDenial)
	}
	if p != (place{}) {
		l.place = p
	}
}

func (s *APIServers) askPlace(ctx context.Context, replicas []*pb.Replica) place {
	if slices.Contains(s.guest.Addresses, hostAndPort(s.namespace.client.config.Host)) {
		return place{inside: true}
	}
	for _, replica := range replicas {
		if replica.GetAddress() == "" {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		same, err := s.sameNamespace(ctx, replica)
		denied := apierrors.IsForbidden(err)
		if denied {
			same, err = s.sameTokenKeys(ctx, replica)
		}
		switch cancel(); {
		case err == nil:
			return place{inside: same, apart: !same}
		case denied && errors.As(err, new(apierrors.APIStatus)):
			return place{denied: true, doubt: fmt.Sprintf("it may read neither namespace %s nor %s in both clusters",
				s.namespace.name, jwksPath)}
		}
	}
	return place{}
}

// sameNamespace compares the UIDs. It reads its own twice, in case the namespace is made again meanwhile.
func (s *APIServers) sameNamespace(ctx context.Context, via *pb.Replica) (bool, error) {
	before, beforeErr := s.namespace.GetNamespace(ctx)
	theirs, err := callReplica(ctx, s, via, func(ctx context.Context, l *link) (*corev1.Namespace, error) {
		return l.core.Namespaces().Get(ctx, s.namespace.name, metav1.GetOptions{})
	})
	after, afterErr := s.namespace.GetNamespace(ctx)
	switch {
	case beforeErr != nil || afterErr != nil || before.UID != after.UID:
		return false, errors.New("the namespace cannot be read")
	case apierrors.IsNotFound(err):
		return false, nil
	}
	return err == nil && theirs.UID == before.UID, err
}

// jwksPath has the keys that sign a cluster's tokens. Every service account may read it.
const jwksPath = "/openid/v1/jwks"

func (s *APIServers) sameTokenKeys(ctx context.Context, via *pb.Replica) (bool, error) {
	ours, ourErr := tokenKeys(ctx, s.namespace.client.core.RESTClient())
	theirs, err := callReplica(ctx, s, via, func(ctx context.Context, l *link) ([]tokenKey, error) {
		return tokenKeys(ctx, l.core.RESTClient())
	})
	shared := slices.ContainsFunc(ours, func(key tokenKey) bool { return slices.Contains(theirs, key) })
	return shared || len(ours) == 0 || len(theirs) == 0, cmp.Or(ourErr, err)
}

type tokenKey struct {
	ID string `json:"kid"`
}

func tokenKeys(ctx context.Context, client rest.Interface) ([]tokenKey, error) {
	var set struct{ Keys []tokenKey }
	body, err := client.Get().AbsPath(jwksPath).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &set)
	}
	return set.Keys, err
}
