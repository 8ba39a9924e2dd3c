package incident

import (
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is for what only a new CA of the cluster can end.

// rotate reports whether a step ends all certificates of a CA. The rotation also ends the leaves that the holder read.
func (p *planner) rotate(c *Cluster, keyID string) bool {
	r := &pb.Remedy{Kind: pb.Remedy_KIND_ROTATE, Cluster: c.name(), CaKeyId: keyID,
		Target: &pb.BlockTarget{Kubelets: true}}
	r.Leaves = leavesOf(c.Specs...)
	r.Description = "Replace the cluster's own CA on every node, and revoke each class. Every certificate of " +
		"that CA stops " +
		"working, and so does each copy of admin.conf: see purser rotation start --dry-run"
	for _, retired := range p.Log.ClusterCA(c.name()).GetRetired() {
		if retired.GetCertificate().GetKeyId() == keyID {
			r.Object, r.Description = retired.GetRotation(), "Rotation "+retired.GetRotation()+" ends its CA"
		}
	}
	if r.GetObject() == "" && !c.MayRotate {
		return false
	}
	p.add(r, block.Ruling{})
	return true
}

// retired adds steps, and reports true, if a rotation of the cluster has dropped the certificate's CA.
func (p *planner) retired(c *Cluster, path trust.Certs) bool {
	switch keyID := rotation.RetiredIssuer(p.Log.ClusterCA(c.name()), path); {
	case keyID == "":
		return false
	case path[0].IsCA || !path[0].ForClients():
		p.keyOfCA(c, keyID)
	default:
		p.rotate(c, keyID)
	}
	return true
}

// keyOfCA is for the key of a CA that is no class's, or of a server's certificate from it.
func (p *planner) keyOfCA(c *Cluster, keyID string) {
	const poses = "With this key, its holder can pose as a server of the cluster to the clients that trust its CA"
	if !p.rotate(c, keyID) {
		p.manual(c.name(), poses+". A CA's key can also make a certificate for any user",
			"For a kubeadm cluster's own CA, run purser contain again with --rotate-ca. Otherwise replace that CA on every node")
		return
	}
	p.manual(c.name(), poses, "After the rotation, restart each pod, and run purser init and purser node install again. "+
		"If more of /etc/kubernetes/pki has leaked, replace the keys of service accounts, of etcd and of the front proxy")
}
