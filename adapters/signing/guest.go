package signing

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file reads and writes the guarded cluster itself.

// The CAs of clients and of front proxies, in the delegated-authentication ConfigMap.
const (
	delegatedAuthKey = "client-ca-file"
	requestHeaderKey = "requestheader-client-ca-file"
)

// How long the delegated-authentication ConfigMap goes unread: at most, and after a failure.
const rereadEvery, rereadAfterFailure = 10 * time.Minute, time.Minute

// afterForeignWrite has the pauses between the reads that follow a write of the total bundle
// by someone else. An agent delivers within the first, and a kubelet within the second.
var afterForeignWrite = []time.Duration{5 * time.Second, 2 * time.Minute}

// delegatedAuthWatch is what a class knows of the delegated-authentication ConfigMap, and when it reads that again.
type delegatedAuthWatch struct {
	trust.DelegatedAuth
	// total is the total bundle's version at the last read, or after the class's own writes since.
	total                     string
	pauses                    []time.Duration
	due, cleanedAt, settledAt time.Time
	cleaned                   trust.Certs
}

// explain forgets that a key was cleaned out if a replica still accepts the key, since that explains its return.
func (w *delegatedAuthWatch) explain(round *pb.Round, asked trust.Certs) {
	for _, c := range asked {
		if trust.AcceptedProbe(round, c.Fingerprint) != "" {
			w.cleaned = w.cleaned.Where(func(cleaned *trust.Cert) bool { return cleaned.KeyID != c.KeyID })
		}
	}
}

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

func (s *Snapshot) inspect(ctx context.Context, via *pb.Replica, rehearse bool) (*trust.Inspection, error) {
	found, servers := &trust.Inspection{Via: via, Listings: make([]trust.Listing, 3)}, s.class.servers
	type lister = func(context.Context, *pb.Replica) ([]trust.Listed, error)
	into := func(i int, source pb.ReplicaCount_Source, list lister) func() error {
		return func() (err error) {
			listing := &found.Listings[i]
			listing.Source = source
			listing.Replicas, err = list(ctx, via)
			listing.Denied, err = denial(err)
			return err
		}
	}
	err := s.class.env.all([]func() error{
		// The EndpointSlice comes first: its names are addresses, which tell best which replica is missing.
		into(0, pb.ReplicaCount_SOURCE_ENDPOINT_SLICE, servers.ListAdvertised),
		into(1, pb.ReplicaCount_SOURCE_LEASES, servers.ListLeases),
		into(2, pb.ReplicaCount_SOURCE_PODS, func(ctx context.Context, via *pb.Replica) ([]trust.Listed, error) {
			return servers.ListPods(ctx, via, s.Spec.HyperShift)
		}),
		func() error { return s.readDelegatedAuth(ctx, via, rehearse) },
	})
	found.DelegatedAuth = s.DelegatedAuth
	return found, err
}

// readDelegatedAuth keeps what is known of the right to write, unless it is to rehearse that.
func (s *Snapshot) readDelegatedAuth(ctx context.Context, via *pb.Replica, rehearse bool) error {
	watch := &s.class.delegatedAuth
	found := trust.DelegatedAuth{ReadOnly: watch.ReadOnly}
	configMap, err := s.class.servers.GetDelegatedAuth(ctx, via)
	if s.delegatedAuth = nil; err == nil {
		s.delegatedAuth = configMap
		found.ClientCAs, _ = pki.ParseBundle(configMap.Data[delegatedAuthKey])
		found.FrontProxyCAs, _ = pki.ParseBundle(configMap.Data[requestHeaderKey])
	}
	if found.Denied, err = denial(err); rehearse && s.delegatedAuth != nil {
		// A conflict comes only once the write is allowed.
		if err = s.class.servers.PutDelegatedAuth(ctx, via, configMap, metav1.DryRunAll); apierrors.IsConflict(err) {
			err = nil
		}
		found.ReadOnly, err = denial(err)
	}
	if err == nil {
		now := s.class.env.Now()
		watch.DelegatedAuth, watch.total, watch.due = found, s.Total.Version, now.Add(rereadEvery)
		if now.Sub(watch.cleanedAt).Abs() < trust.SettleTime { // a replica that was not asked may yet put a signer back
			watch.due = watch.cleanedAt.Add(trust.SettleTime)
		}
		s.addDelegatedAuth()
	}
	return err
}

func (s *Snapshot) addDelegatedAuth() {
	w := s.class.delegatedAuth
	s.DelegatedAuth, s.DelegatedAuthDue, s.SettledAt, s.Cleaned = w.DelegatedAuth, w.due, w.settledAt, w.cleaned
}

// watchDelegatedAuth rereads the ConfigMap when due. A failure does not fail the snapshot: the class has other work.
func (s *Snapshot) watchDelegatedAuth(ctx context.Context) {
	watch, now := &s.class.delegatedAuth, s.class.env.Now()
	switch {
	case watch.total != s.Total.Version && watch.total != "":
		watch.pauses = afterForeignWrite
	case now.Before(watch.due) && watch.due.Sub(now) <= rereadEvery:
		return
	}
	read := func(via *pb.Replica) bool {
		ctx, cancel := context.WithTimeout(ctx, hastyProbeTimeout)
		defer cancel()
		return via.GetAddress() != "" && s.readDelegatedAuth(ctx, via, watch.total == "" || watch.ReadOnly != "") == nil
	}
	if s.APIServers.Refusal+s.APIServers.Problem != "" ||
		!slices.ContainsFunc(trust.KubeAPIServers(s.APIServers.Replicas), read) {
		watch.total, watch.due = s.Total.Version, now.Add(rereadAfterFailure)
	} else if len(watch.pauses) > 0 {
		watch.due, watch.pauses = now.Add(watch.pauses[0]), watch.pauses[1:]
	}
}

func (s *Snapshot) cleanDelegatedAuth(ctx context.Context, e trust.CleanDelegatedAuth) (fsm.Result, error) {
	defer s.addDelegatedAuth()
	var err error
	configMap, watch, via := s.delegatedAuth, &s.class.delegatedAuth, e.Answers.Inspection.Via
	if s.delegatedAuth = nil; configMap == nil { // the inspection was on an earlier snapshot
		configMap, err = s.class.servers.GetDelegatedAuth(ctx, via)
	}
	if err == nil {
		configMap, err = withoutCAs(configMap, e.Drop)
	}
	if err == nil {
		err = s.class.servers.PutDelegatedAuth(ctx, via, configMap)
	}
	if watch.ReadOnly, err = denial(err); watch.ReadOnly != "" {
		return watch.ReadOnly, nil
	}
	if err != nil {
		return nil, err
	}
	if watch.cleaned, watch.cleanedAt, watch.settledAt = e.Drop, s.class.env.Now(), (time.Time{}); e.Settle {
		watch.settledAt = watch.cleanedAt.Add(trust.SettleTime)
		return nil, nil
	}
	dropped := func(c *trust.Cert) bool { return e.Drop.Has(c.Fingerprint) }
	if err := s.readDelegatedAuth(ctx, via, false); err != nil || slices.ContainsFunc(s.DelegatedAuth.CAs(), dropped) {
		return nil, err
	}
	answers, inspection := *e.Answers, *e.Answers.Inspection
	inspection.DelegatedAuth, answers.Inspection = s.DelegatedAuth, &inspection
	return &answers, nil
}

// withoutCAs deletes a key that has no other, as kube-apiserver would leave it out.
func withoutCAs(configMap *corev1.ConfigMap, drop trust.Certs) (_ *corev1.ConfigMap, err error) {
	configMap = configMap.DeepCopy()
	for _, key := range []string{delegatedAuthKey, requestHeaderKey} {
		cas, _ := pki.ParseBundle(configMap.Data[key])
		kept := slices.DeleteFunc(slices.Clone(cas), func(c *trust.Cert) bool { return drop.Has(c.Fingerprint) })
		switch len(kept) {
		case len(cas):
		case 0:
			delete(configMap.Data, key)
		default:
			if configMap.Data[key], err = pki.EditBundle(configMap.Data[key], trust.EditBundle{Drop: drop}); err != nil {
				return nil, err
			}
		}
	}
	return configMap, nil
}
