package signing

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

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

// explain forgets the cleaning of a key that a replica accepts, since that explains its return.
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

func (l *Snapshot) inspect(ctx context.Context, via *pb.Replica, rehearse bool) (*trust.Inspection, error) {
	found, servers := &trust.Inspection{Via: via, Listings: make([]trust.Listing, 3)}, l.class.servers
	into := func(i int, source pb.ReplicaCount_Source, list func(context.Context, *pb.Replica) ([]trust.Listed, error)) func() error {
		return func() (err error) {
			listing := &found.Listings[i]
			listing.Source = source
			listing.Replicas, err = list(ctx, via)
			listing.Denied, err = denial(err)
			return err
		}
	}
	err := l.class.env.all([]func() error{
		// Those whose names are addresses come first, since they tell best which replica is missing.
		into(0, pb.ReplicaCount_SOURCE_ENDPOINT_SLICE, servers.ListAdvertised),
		into(1, pb.ReplicaCount_SOURCE_LEASES, servers.ListLeases),
		into(2, pb.ReplicaCount_SOURCE_PODS, func(ctx context.Context, via *pb.Replica) ([]trust.Listed, error) {
			return servers.ListPods(ctx, via, l.Spec.HyperShift)
		}),
		func() error { return l.readDelegatedAuth(ctx, via, rehearse) },
	})
	found.DelegatedAuth = l.DelegatedAuth
	return found, err
}

// readDelegatedAuth keeps what is known of the right to write, unless it is to rehearse that.
func (l *Snapshot) readDelegatedAuth(ctx context.Context, via *pb.Replica, rehearse bool) error {
	watch := &l.class.delegatedAuth
	found := trust.DelegatedAuth{ReadOnly: watch.ReadOnly}
	configMap, err := l.class.servers.GetDelegatedAuth(ctx, via)
	if l.delegatedAuth = nil; err == nil {
		l.delegatedAuth = configMap
		found.ClientCAs, _ = pki.ParseBundle(configMap.Data[delegatedAuthKey])
		found.FrontProxyCAs, _ = pki.ParseBundle(configMap.Data[requestHeaderKey])
	}
	if found.Denied, err = denial(err); rehearse && l.delegatedAuth != nil {
		// A conflict comes only once the write is allowed.
		if err = l.class.servers.RehearseDelegatedAuth(ctx, via, configMap); apierrors.IsConflict(err) {
			err = nil
		}
		found.ReadOnly, err = denial(err)
	}
	if err == nil {
		now := l.class.env.Now()
		watch.DelegatedAuth, watch.total, watch.due = found, l.Total.Version, now.Add(rereadEvery)
		if now.Sub(watch.cleanedAt).Abs() < trust.SettleTime { // a replica that was not asked may yet put a signer back
			watch.due = watch.cleanedAt.Add(trust.SettleTime)
		}
		l.addDelegatedAuth()
	}
	return err
}

func (l *Snapshot) addDelegatedAuth() {
	watch := l.class.delegatedAuth
	l.DelegatedAuth, l.DelegatedAuthDue, l.SettledAt, l.Cleaned = watch.DelegatedAuth, watch.due, watch.settledAt, watch.cleaned
}

// watchDelegatedAuth reads the ConfigMap if that is due. A failure fails no look, since the class has other work.
func (l *Snapshot) watchDelegatedAuth(ctx context.Context) {
	watch, now := &l.class.delegatedAuth, l.class.env.Now()
	switch {
	case watch.total != l.Total.Version && watch.total != "":
		watch.pauses = afterForeignWrite
	case now.Before(watch.due) && watch.due.Sub(now) <= rereadEvery:
		return
	}
	read := func(via *pb.Replica) bool {
		ctx, cancel := context.WithTimeout(ctx, hastyProbeTimeout)
		defer cancel()
		return via.GetAddress() != "" && l.readDelegatedAuth(ctx, via, watch.total == "" || watch.ReadOnly != "") == nil
	}
	if l.APIServers.Refusal+l.APIServers.Problem != "" || !slices.ContainsFunc(l.APIServers.Replicas.GetReplicas(), read) {
		watch.total, watch.due = l.Total.Version, now.Add(rereadAfterFailure)
	} else if len(watch.pauses) > 0 {
		watch.due, watch.pauses = now.Add(watch.pauses[0]), watch.pauses[1:]
	}
}

func (l *Snapshot) cleanDelegatedAuth(ctx context.Context, e trust.CleanDelegatedAuth) (fsm.Result, error) {
	defer l.addDelegatedAuth()
	var err error
	configMap, watch, via := l.delegatedAuth, &l.class.delegatedAuth, e.Answers.Inspection.Via
	if l.delegatedAuth = nil; configMap == nil { // the inspection was on an earlier look
		configMap, err = l.class.servers.GetDelegatedAuth(ctx, via)
	}
	if err == nil {
		configMap, err = withoutCAs(configMap, e.Drop)
	}
	if err == nil {
		err = l.class.servers.PutDelegatedAuth(ctx, via, configMap)
	}
	if watch.ReadOnly, err = denial(err); watch.ReadOnly != "" {
		return watch.ReadOnly, nil
	}
	if err != nil {
		return nil, err
	}
	if watch.cleaned, watch.cleanedAt, watch.settledAt = e.Drop, l.class.env.Now(), (time.Time{}); e.Settle {
		watch.settledAt = watch.cleanedAt.Add(trust.SettleTime)
		return nil, nil
	}
	dropped := func(c *trust.Cert) bool { return e.Drop.Has(c.Fingerprint) }
	if err := l.readDelegatedAuth(ctx, via, false); err != nil || slices.ContainsFunc(l.DelegatedAuth.CAs(), dropped) {
		return nil, err
	}
	answers, inspection := *e.Answers, *e.Answers.Inspection
	inspection.DelegatedAuth, answers.Inspection = l.DelegatedAuth, &inspection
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
