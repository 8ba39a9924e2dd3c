package rotate

import (
	"context"
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is what one control plane node does for the whole cluster.

const (
	// These two are kubeadm's defaults.
	caLifetime   = 10 * 365 * 24 * time.Hour
	leafLifetime = 365 * 24 * time.Hour

	probeUser = "purser:probe:rotation"
)

// helper keeps the last grant, so that the report does not change while the order stays the same.
type helper struct {
	to    *pb.NodeKeys
	grant *pb.NodeGrant
}

func (n *Node) help(ctx context.Context, order *pb.RotationOrder, report *pb.RotationReport) (err error) {
	if order.GetListEtcd() {
		if report.EtcdMembers, err = n.Machine.EtcdMembers(ctx); err != nil {
			return fmt.Errorf("it cannot list etcd's members: %w", err)
		}
	}
	switch {
	case order.GetCreateFor() != nil:
		report.Created, err = n.create(order.GetCreateFor())
	case order.GetGrantTo() != nil:
		report.Grant, err = n.grant(order)
	case order.GetPurge() > 0:
		report.Purge, err = n.purge(ctx, order)
		report.PurgeRound = n.state.Purged
	}
	return err
}

func (n *Node) oldCA() (pki.Pair, error) {
	old, err := pki.ParsePair(n.backedUp(CACert), n.backedUp(caKey))
	if err != nil {
		return old, errors.New(caKey + " is not the key of " + CACert)
	}
	return old, nil
}

// issue signs a public key in PKIX form. With no lifetime, the certificate lasts as long as the CA.
func issue(ca pki.Pair, key []byte, leaf pki.Leaf) (_ *trust.Cert, err error) {
	if leaf.PublicKey, err = x509.ParsePKIXPublicKey(key); err != nil {
		return nil, err
	}
	issued, err := ca.Issue(pki.SystemEntropy{}, leaf)
	return issued.Cert, err
}

func (n *Node) create(purserKey []byte) (*pb.NewCA, error) {
	old, err := n.oldCA()
	if err != nil || n.state.Created != nil {
		return n.state.Created, err
	}
	// With the old CA's name, some TLS libraries would take the cross-certificate for a root.
	ca, cross, err := old.Succeed(fmt.Sprint("kubernetes@", n.Now().UnixMilli()), n.Now(), caLifetime)
	if err != nil {
		return nil, err
	}
	oldProbe, oldErr := issue(old, purserKey, pki.Leaf{CommonName: probeUser})
	newProbe, newErr := issue(ca, purserKey, pki.Leaf{CommonName: probeUser})
	_, key, keyErr := ca.PEM()
	if err := errors.Join(oldErr, newErr, keyErr); err != nil {
		return nil, err
	}
	n.state.CAKey, n.state.Created = key, &pb.NewCA{
		Certificate: ca.Cert.Proto(), Cross: cross.Proto(), OldProbe: oldProbe.Proto(), NewProbe: newProbe.Proto(),
	}
	if err := n.save(); err != nil {
		return nil, err // a CA whose key may be lost is not announced
	}
	return n.state.Created, nil
}

// signingCA is newCA, and fails unless the node has the key.
func (n *Node) signingCA(order *pb.RotationOrder) (newCA, error) {
	if n.state.CAKey == nil {
		return newCA{}, errors.New("it lacks the new CA's key")
	}
	return n.newCA(order)
}

// grant takes the user's name from the signed order. Purser has it from the report that this node's key has signed.
func (n *Node) grant(order *pb.RotationOrder) (*pb.NodeGrant, error) {
	to := order.GetGrantTo()
	if proto.Equal(to, n.helper.to) {
		return n.helper.grant, nil
	}
	ca, caErr := n.signingCA(order)
	old, oldErr := n.oldCA()
	if err := errors.Join(caErr, oldErr); err != nil {
		return nil, err
	}
	kubelet, kubeletErr := issue(ca.Pair, to.GetKubeletKey(), pki.Leaf{
		CommonName: "system:node:" + to.GetNode(), Groups: []string{"system:nodes"}, Now: n.Now(), Lifetime: leafLifetime,
	})
	probe, probeErr := issue(old, to.GetKubeletKey(), pki.Leaf{CommonName: probeUser})
	sealed, sealErr := sealKey(to.GetSealKey(), order.GetRun(), n.state.CAKey)
	if err := errors.Join(kubeletErr, probeErr, sealErr); err != nil {
		return nil, fmt.Errorf("it cannot use the keys of node %s: %w", to.GetNode(), err)
	}
	n.helper = helper{to, &pb.NodeGrant{KubeletCertificate: kubelet.Raw, OldProbe: probe.Raw, SealedCaKey: sealed}}
	return n.helper.grant, nil
}

// sealKey returns nil for a worker, which has no key to seal to.
func sealKey(to []byte, run string, key []byte) ([]byte, error) {
	if to == nil {
		return nil, nil
	}
	public, err := hpke.DHKEM(ecdh.X25519()).NewPublicKey(to)
	if err != nil {
		return nil, err
	}
	return hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(run), key)
}

func (n *Node) purge(ctx context.Context, order *pb.RotationOrder) (*pb.Purge, error) {
	if n.state.Purged == order.GetPurge() {
		return n.state.Purge, nil
	}
	ca, err := n.signingCA(order)
	if err != nil {
		return nil, err
	}
	admin, err := n.admin(ca)
	if err != nil {
		return nil, err
	}
	if n.state.Purge == nil {
		n.state.Purge = &pb.Purge{}
	}
	address, _ := n.endpoint(APIServer)
	if err = n.Machine.Purge(ctx, address, admin, ca.Cert, n.state.Purge); err == nil {
		n.state.Purged = order.GetPurge()
	}
	if err := errors.Join(err, n.save()); err != nil {
		return nil, err
	}
	return n.state.Purge, nil
}
