package rotate

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file makes the new CA the node's own, and keeps it so.

func (n *Node) switchOver(_ context.Context, w Work) error {
	ca, err := n.newCA(w.Order)
	if err != nil {
		return err
	}
	if err := n.trustOnly(ca.Cert, n.state.CAKey); err != nil || !n.ControlPlane {
		return err
	}
	return n.change([]Component{Kubelet}, n.kubeletConfigWith(fenceCA, CACert), file{Path: fenceCA})
}

// fence shuts the holder out of the kubelet, through which it could reach etcd's pod. ca.crt must wait, since the
// controller manager signs with it.
func (n *Node) fence(_ context.Context, w Work) error {
	ca, err := n.newCA(w.Order)
	if err != nil {
		return err
	}
	trusted := file{Path: fenceCA, Data: pki.EncodeCert(ca.Cert), Mode: 0o644}
	return n.change([]Component{Kubelet}, trusted, n.kubeletConfigWith(CACert, fenceCA))
}

func (n *Node) kubeletConfigWith(from, to string) file {
	return file{Path: kubeletConfig, Data: bytes.ReplaceAll(n.read(kubeletConfig), []byte(from), []byte(to))}
}

// trustOnly writes ca.crt last, so that it shows whether the rest is done. key is nil on a worker.
func (n *Node) trustOnly(ca *trust.Cert, key []byte) error {
	text, kubeconfigs := pki.EncodeCert(ca), []kubeconfig{{kubeletConf, Kubelet}}
	if n.ControlPlane {
		kubeconfigs = append(kubeconfigs, embedding...)
	}
	for _, k := range kubeconfigs {
		if _, optional := owners[k.path]; optional && n.read(k.path) == nil {
			continue
		}
		config, err := n.readKubeconfig(k.path)
		if err == nil && config.cluster.CertificateAuthority == "" &&
			!slices.Equal(config.cluster.CertificateAuthorityData, text) {
			config.cluster.CertificateAuthorityData = text
			err = n.writeKubeconfig(k, config)
		}
		if err != nil {
			return err
		}
	}
	files := []file{{Path: CACert, Data: text}}
	if key != nil {
		files = slices.Insert(files, 0, file{Path: caKey, Data: key})
	}
	// The restarts also end the sessions on those servers.
	return n.change(n.restarted(), files...)
}

func chainOf(standing *pb.CAStanding) (chain trust.Certs) {
	for _, der := range standing.GetChain() {
		if cross, err := trust.ParseCert(der); err == nil {
			chain = append(chain, cross)
		}
	}
	return chain
}

// Trusted returns the CAs without those that rotations have retired. If one was among them, it adds their successor.
func Trusted(cas trust.Certs, standing *pb.CAStanding) trust.Certs {
	kept := cas.Where(func(ca *trust.Cert) bool { return !slices.Contains(standing.GetRetired(), ca.KeyID) })
	if current, err := trust.ParseCert(standing.GetCurrent()); err == nil && len(kept) < len(cas.Distinct()) {
		return append(trust.Certs{current}, kept...).Distinct()
	}
	return kept
}

// keep also covers a node that was dead during the rotation, or has come back from a backup.
func (n *Node) keep(standing *pb.CAStanding) error {
	current, err := trust.ParseCert(standing.GetCurrent())
	if err != nil {
		return nil //nolint:nilerr // no rotation has dropped a CA
	}
	retired := func(ca *trust.Cert) bool { return slices.Contains(standing.GetRetired(), ca.KeyID) }
	switch stale := slices.ContainsFunc(parse(n.read(CACert)), retired); {
	case stale && !n.ControlPlane:
		return n.trustOnly(current, nil)
	case stale && !n.state.Touched:
		return errors.New(CACert + " has a CA that a rotation has replaced, so the kubelet accepts that again: " +
			"run kubeadm reset, and join the node again")
	case n.ControlPlane:
		return n.keepChain(chainOf(standing))
	}
	return nil
}

// keepChain puts the cross-certificates back behind a serving certificate that kubeadm has written.
func (n *Node) keepChain(chain trust.Certs) error {
	sent := parse(n.read(servingPair + ".crt"))
	if len(sent) == 0 {
		return nil // kubeadm is writing it
	}
	known := slices.Concat(sent[1:], chain)
	if whole := sent[0].Path(func(*trust.Cert) trust.Certs { return known }); len(whole) > len(sent) {
		return n.change(nil, file{Path: servingPair + ".crt", Data: []byte(pki.EncodeCerts(whole))})
	}
	return nil
}
