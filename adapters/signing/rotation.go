package signing

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"

	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has the probes of a rotation. Their key is derived from Purser's own, so it is stored nowhere.

// probeKeys has a key for the present signing key, and for each retired one.
func (c *Class) probeKeys(run string) (keys []*ecdsa.PrivateKey) {
	for _, secret := range c.env.Keys.Derive("rotation probe " + c.spec.Cluster + " " + run) {
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret); err == nil { // one in 2^32 is too large
			keys = append(keys, key)
		}
	}
	return keys
}

var errNoProbeKey = errors.New("the signing key is not the one that the rotation began with: put that back")

func (s *Snapshot) rotationKey(e trust.RotationKey) (fsm.Result, error) {
	keys := s.class.probeKeys(e.Run)
	if len(keys) == 0 {
		return nil, errNoProbeKey
	}
	der, err := x509.MarshalPKIXPublicKey(keys[0].Public())
	return trust.PublicKey(der), err
}

func (s *Snapshot) withProbeKey(run string, logged ...*pb.Certificate) (*tls.Certificate, error) {
	chain := trust.ParseLogged(logged...)
	for _, key := range s.class.probeKeys(run) {
		if len(chain) == 0 || !key.PublicKey.Equal(chain[0].PublicKey) {
			continue
		}
		client := &tls.Certificate{PrivateKey: key, Leaf: chain[0].Certificate}
		for _, cert := range chain {
			client.Certificate = append(client.Certificate, cert.Raw)
		}
		return client, nil
	}
	return nil, errNoProbeKey
}

func (s *Snapshot) presentProbes(ctx context.Context, e trust.PresentProbes) (fsm.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, patientProbeTimeout)
	defer cancel()
	old, oldErr := s.withProbeKey(e.Run, e.CA.GetOldProbe())
	created, newErr := s.withProbeKey(e.Run, e.CA.GetNewProbe(), e.CA.GetCross())
	replicas, err := s.reachable()
	if err := errors.Join(oldErr, newErr, err); err != nil {
		return nil, err
	}
	if e.Node != "" {
		return s.probeKubelet(ctx, e, old)
	}
	status := func(replica *pb.Replica, client *tls.Certificate) int32 {
		return s.class.servers.Probe(ctx, replica, probe.Question{Client: client}).Answer.GetHttpStatus()
	}
	answers := make(trust.Statuses, len(replicas))
	return answers, s.class.env.each(len(replicas), func(i int) error {
		r := replicas[i]
		answers[i] = &pb.ServerAnswer{Server: r.GetAddress(), OldStatus: status(r, old), NewStatus: status(r, created)}
		return nil
	})
}

func (s *Snapshot) probeKubelet(ctx context.Context, e trust.PresentProbes, old *tls.Certificate) (fsm.Result, error) {
	addresses, err := viaAny(ctx, s, func(ctx context.Context, via *pb.Replica) ([]string, error) {
		return s.class.servers.KubeletAddresses(ctx, via, e.Node)
	})
	if err != nil {
		return nil, err
	}
	if e.Kubelet != "" && !slices.Contains(addresses, e.Kubelet) {
		addresses = append(addresses, e.Kubelet)
	}
	answers := make(trust.Statuses, len(addresses))
	return answers, s.class.env.each(len(addresses), func(i int) error {
		answers[i] = &pb.ServerAnswer{Server: addresses[i], OldStatus: s.class.servers.ProbeKubelet(ctx, addresses[i], old)}
		return nil
	})
}
