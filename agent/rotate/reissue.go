package rotate

import (
	"cmp"
	"context"
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file gives the node's components certificates of the new CA.

// newCA is the order's, and has its key on a control plane node.
type newCA struct {
	pki.Pair
	cross *trust.Cert
}

func (n *Node) newCA(order *pb.RotationOrder) (ca newCA, err error) {
	certs := trust.ParseLogged(order.GetNewCa().GetCertificate(), order.GetNewCa().GetCross())
	if len(certs) != 2 {
		return ca, errors.New("the order has no new CA")
	}
	if ca.Cert, ca.cross = certs[0], certs[1]; n.state.CAKey != nil {
		ca.Pair, err = pki.ParsePair(pki.EncodeCert(ca.Cert), n.state.CAKey)
	}
	return ca, err
}

// withKubeletKey returns a certificate in DER as the node presents it, or nil unless it is for the node's new key.
func (n *Node) withKubeletKey(der []byte, chain ...*trust.Cert) *tls.Certificate {
	cert, err := trust.ParseCert(der)
	if err != nil {
		return nil
	}
	pair, err := tls.X509KeyPair([]byte(pki.EncodeCerts(append(trust.Certs{cert}, chain...))), n.state.KubeletKey)
	if err != nil {
		return nil
	}
	return &pair
}

// take trusts a grant only as far as the signed order's CA vouches for it.
func (n *Node) take(order *pb.RotationOrder, grant *pb.NodeGrant, ca newCA) error {
	cert, probe := n.withKubeletKey(grant.GetKubeletCertificate()), n.withKubeletKey(grant.GetOldProbe())
	old, err := n.oldCert()
	// Whoever has the old CA's key could sign a probe that expires early, and is then refused for that alone.
	if err != nil || cert == nil || probe == nil || !trust.NewCert(cert.Leaf).IssuedBy(ca.Cert) ||
		!trust.NewCert(probe.Leaf).IssuedBy(old) || !probe.Leaf.NotAfter.Equal(old.NotAfter) {
		return fmt.Errorf("its certificates have not come from node %s yet", order.GetHelper())
	}
	if n.ControlPlane && n.state.CAKey == nil {
		key, err := openKey(n.state.SealKey, order.GetRun(), grant.GetSealedCaKey())
		if _, pairErr := pki.ParsePair(pki.EncodeCert(ca.Cert), key); err != nil || pairErr != nil {
			return fmt.Errorf("it waits for the new CA's key from node %s", order.GetHelper())
		}
		n.state.CAKey = key
	}
	n.state.KubeletCert, n.state.OldProbe = grant.GetKubeletCertificate(), grant.GetOldProbe()
	return n.save()
}

func openKey(own []byte, run string, sealed []byte) ([]byte, error) {
	key, err := hpke.DHKEM(ecdh.X25519()).NewPrivateKey(own)
	if err != nil {
		return nil, err
	}
	return hpke.Open(key, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(run), sealed)
}

func (n *Node) oldCert() (*trust.Cert, error) {
	if certs := parse(n.backedUp(CACert)); len(certs) > 0 {
		return certs[0], nil
	}
	return nil, errors.New("the backup has no CA")
}

// kubeletServer returns the host:port at which the kubelet calls the API servers.
func (n *Node) kubeletServer() string {
	if config, err := n.readKubeconfig(kubeletConf); err == nil {
		if server, err := url.Parse(config.cluster.Server); err == nil {
			return net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))
		}
	}
	return ""
}

func (n *Node) backedUp(path string) []byte {
	if i := slices.IndexFunc(n.state.Backup, func(f file) bool { return f.Path == path }); i >= 0 {
		return n.state.Backup[i].Data
	}
	return nil
}

func (n *Node) reissue(ctx context.Context, w Work) error {
	ca, err := n.newCA(w.Order)
	if err == nil && n.state.KubeletCert == nil {
		if err = n.take(w.Order, w.Grant, ca); err == nil {
			ca, err = n.newCA(w.Order)
		}
	}
	if err == nil && n.state.Before == nil {
		err = n.rehearse(ctx, ca)
	}
	if err == nil {
		err = n.reissueKubelet(ca)
	}
	if err != nil || !n.ControlPlane {
		return err
	}
	for _, k := range embedding {
		if err := n.reissueKubeconfig(k, ca); err != nil {
			return err
		}
	}
	// Clients that trust an even earlier CA need the earlier cross-certificates too.
	chain := append(trust.Certs{ca.cross}, chainOf(w.Standing)...)
	if err := n.reissuePair(kubeletClientPair, ca, chain[:1]); err != nil {
		return err
	}
	return n.reissuePair(servingPair, ca, chain)
}

// rehearse changes nothing until the new certificate is seen to work, and the probe that must later be refused does
// too.
func (n *Node) rehearse(ctx context.Context, ca newCA) error {
	status, _ := n.Machine.Ask(ctx, n.kubeletServer(), "/api", n.withKubeletKey(n.state.KubeletCert, ca.cross))
	if !trust.Admits(status) {
		return fmt.Errorf("the API server %s %s the kubelet's new certificate", n.kubeletServer(), answersWith(status))
	}
	answers := n.askBoth(ctx, ca)
	for _, a := range answers {
		for _, status := range []int32{a.GetOldStatus(), a.GetNewStatus()} {
			if !trust.Admits(status) {
				return fmt.Errorf("its %s %s a probe that should work", a.GetServer(), answersWith(status))
			}
		}
	}
	n.state.Before = answers
	return n.save()
}

func issuedBy(certs trust.Certs, ca newCA) bool { return len(certs) > 0 && certs[0].IssuedBy(ca.Cert) }

// fits reports whether a pair is of the new CA, and whole. Until the node has switched, it needs the cross-certificate.
func (n *Node) fits(certPEM, keyPEM []byte, ca newCA) bool {
	certs := parse(certPEM)
	_, err := pki.ParsePair(certPEM, keyPEM)
	return err == nil && issuedBy(certs, ca) && (certs.Has(ca.cross.Fingerprint) || n.state.Stage >= switchCA)
}

func (n *Node) reissueKubelet(ca newCA) error {
	if current := n.read(kubeletLink); n.fits(current, current, ca) {
		return nil
	}
	cert, err := trust.ParseCert(n.state.KubeletCert)
	if err != nil {
		return err
	}
	path := kubeletPairOf(n.state.Run)
	data := append([]byte(pki.EncodeCerts(trust.Certs{cert, ca.cross})), n.state.KubeletKey...)
	return n.change([]Component{Kubelet}, file{Path: path, Data: data}, file{Path: kubeletLink, Link: filepath.Base(path)})
}

func (n *Node) mint(model *trust.Cert, ca newCA, chain trust.Certs) (certPEM, keyPEM []byte, err error) {
	pair, err := ca.Reissue(model, n.Now())
	if err == nil {
		_, keyPEM, err = pair.PEM()
		certPEM = []byte(pki.EncodeCerts(pair.Cert.Path(func(*trust.Cert) trust.Certs { return chain })))
	}
	return certPEM, keyPEM, err
}

func (n *Node) reissuePair(base string, ca newCA, chain trust.Certs) error {
	current := n.read(base + ".crt")
	if n.fits(current, n.read(base+".key"), ca) {
		return nil
	}
	if len(parse(current)) == 0 {
		return errors.New(base + ".crt has no certificate")
	}
	cert, key, err := n.mint(parse(current)[0], ca, chain)
	if err != nil {
		return err
	}
	return n.change(nil, file{Path: base + ".key", Data: key}, file{Path: base + ".crt", Data: cert})
}

// owners has the users of the files that the owner may have taken off the node.
var owners = map[string]pki.Leaf{
	adminConf:      {CommonName: "kubernetes-admin", Groups: []string{"kubeadm:cluster-admins"}},
	superAdminConf: {CommonName: "kubernetes-super-admin", Groups: []string{trust.Masters}},
}

func (n *Node) reissueKubeconfig(k kubeconfig, ca newCA) error {
	if owner, ok := owners[k.path]; ok && n.read(k.path) == nil {
		if n.state.Stage >= reissue { // the owner has locked the new one away too
			return nil
		}
		return n.createKubeconfig(k.path, owner, ca)
	}
	config, err := n.readKubeconfig(k.path)
	if err != nil || n.fits(config.user.ClientCertificateData, config.user.ClientKeyData, ca) {
		return err
	}
	model := parse(config.user.ClientCertificateData)
	if len(model) == 0 {
		return errors.New(k.path + " has no embedded certificate")
	}
	if config.user.ClientCertificateData, config.user.ClientKeyData, err = n.mint(model[0], ca,
		trust.Certs{ca.cross}); err != nil {
		return err
	}
	return n.writeKubeconfig(k, config)
}

func (n *Node) createKubeconfig(path string, owner pki.Leaf, ca newCA) error {
	owner.KeyType, owner.Now, owner.Lifetime = trust.RSA2048, n.Now(), leafLifetime
	config, readErr := n.readKubeconfig(kubeletConf)
	pair, issueErr := ca.Issue(pki.SystemEntropy{}, owner)
	if err := errors.Join(readErr, issueErr); err != nil {
		return err
	}
	cert, key, err := pair.PEM()
	if err != nil {
		return err
	}
	const cluster = "kubernetes"
	user := &api.AuthInfo{ClientCertificateData: append(cert, pki.EncodeCert(ca.cross)...), ClientKeyData: key}
	config.Config = &api.Config{
		Clusters:  map[string]*api.Cluster{cluster: config.cluster},
		AuthInfos: map[string]*api.AuthInfo{owner.CommonName: user},
		Contexts:  map[string]*api.Context{cluster: {Cluster: cluster, AuthInfo: owner.CommonName}}, CurrentContext: cluster,
	}
	return n.writeKubeconfig(kubeconfig{path: path}, config)
}

func (n *Node) writeKubeconfig(k kubeconfig, config openKubeconfig) error {
	data, err := clientcmd.Write(*config.Config)
	if err != nil {
		return err
	}
	return n.change([]Component{k.reader}, file{Path: k.path, Data: data})
}
