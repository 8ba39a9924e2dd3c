package machine

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/agent/rotate"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is a kubeadm node: real files and the agent's real rotate.Node, with processes and servers that are made
// up.

const (
	kubeDir     = "/etc/kubernetes/"
	pkiDir      = kubeDir + "pki/"
	kubeletLink = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	agentCAFile = pkiDir + "purser/client-ca.crt"
)

var kubeadmFlags = map[rotate.Component]string{
	rotate.Kubelet: "--config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf",
	rotate.APIServer: strings.ReplaceAll("--client-ca-file=@purser/client-ca.crt --tls-cert-file=@apiserver.crt "+
		"--tls-private-key-file=@apiserver.key --kubelet-client-certificate=@apiserver-kubelet-client.crt "+
		"--kubelet-client-key=@apiserver-kubelet-client.key --requestheader-client-ca-file=@front-proxy-ca.crt", "@", pkiDir),
	rotate.ControllerManager: strings.NewReplacer("@", pkiDir, "%", kubeDir+"controller-manager.conf").Replace(
		"--kubeconfig=% --authentication-kubeconfig=% --authorization-kubeconfig=% --client-ca-file=@ca.crt " +
			"--root-ca-file=@ca.crt --cluster-signing-cert-file=@ca.crt --cluster-signing-key-file=@ca.key"),
	rotate.Scheduler: strings.ReplaceAll("--kubeconfig=% --authentication-kubeconfig=% --authorization-kubeconfig=%",
		"%", kubeDir+"scheduler.conf"),
}

var ports = map[string]rotate.Component{
	"10250": rotate.Kubelet, "6443": rotate.APIServer, "10257": rotate.ControllerManager, "10259": rotate.Scheduler,
}

// process has what a component has loaded at its start.
type process struct {
	// started is the world's moment.
	pid, started int
	client       trust.Certs
	clientCAFile string
	// caCert and caKey are what a controller manager signs CSRs with.
	caCert, caKey []byte
}

type kubeNode struct {
	*kubeadm
	name, root string
	// replica is nil on a worker.
	replica *fake.Replica
	signer  note.Signer
	running map[rotate.Component]process
	// moreFlags come after kubeadm's.
	moreFlags map[rotate.Component]string
	// agentDead keeps the agent from acting, and off is a machine that answers nothing.
	agentDead, off bool
	// skipped says that a person has told a rotation to go on without the node.
	skipped bool
	// restartedKubelets has the ids of the requests that the agent has carried out.
	restartedKubelets []string

	process *rotate.Node
	report  *pb.RotationReport
	survey  *pb.NodeSurvey
	order   *pb.Order
}

func (n *kubeNode) read(path string) []byte {
	data, _ := os.ReadFile(n.root + path)
	return data
}

func (n *kubeNode) certsAt(path string) trust.Certs { return n.parseOnce(n.read(path)) }

func (n *kubeNode) write(path string, data []byte) {
	n.must(errors.Join(os.MkdirAll(filepath.Dir(n.root+path), 0o700), os.WriteFile(n.root+path, data, 0o600)))
}

func (n *kubeNode) issue(ca pki.Pair, user string, groups ...string) (cert, key []byte) {
	pair, err := ca.Issue(n.entropy, pki.Leaf{CommonName: user, Groups: groups})
	n.must(err)
	cert, key, err = pair.PEM()
	n.must(err)
	return cert, key
}

// install is kubeadm init or join.
func (n *kubeNode) install(ca pki.Pair) {
	caCert, caKey, err := ca.PEM()
	n.must(err)
	kubeconfig := func(name, user string) {
		n.write(kubeDir+name, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: x,
contexts: [{name: x, context: {cluster: c, user: u}}], users: [{name: u, user: {%s}}],
clusters: [{name: c, cluster: {server: "https://a:6443", certificate-authority-data: %s}}]}`, user, inBase64(caCert)))
	}
	cert, key := n.issue(ca, "system:node:"+n.name, "system:nodes")
	n.write(pkiDir+"ca.crt", caCert)
	n.write("/var/lib/kubelet/pki/first.pem", append(cert, key...))
	n.must(os.Symlink("first.pem", n.root+kubeletLink))
	n.write("/var/lib/kubelet/config.yaml", []byte("authentication: {x509: {clientCAFile: "+pkiDir+"ca.crt}}"))
	kubeconfig("kubelet.conf", "client-certificate: "+kubeletLink+", client-key: "+kubeletLink)
	if n.replica == nil {
		return
	}
	n.write(pkiDir+"ca.key", caKey)
	for _, name := range []string{"apiserver", "apiserver-kubelet-client"} {
		cert, key := n.issue(ca, "kube-"+name)
		n.write(pkiDir+name+".crt", cert)
		n.write(pkiDir+name+".key", key)
	}
	for _, name := range []string{"admin", "super-admin", "controller-manager", "scheduler"} {
		cert, key := n.issue(ca, name, trust.Masters)
		kubeconfig(name+".conf",
			fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", inBase64(cert), inBase64(key)))
	}
}

func (n *kubeNode) certIn(kubeconfig string) trust.Certs {
	config, err := clientcmd.Load(n.read(kubeDir + kubeconfig))
	n.must(err)
	return parse(string(config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].ClientCertificateData))
}

// supervise starts what has exited.
func (n *kubeNode) supervise() {
	for c := range kubeadmFlags {
		if _, runs := n.running[c]; runs || n.replica == nil && c != rotate.Kubelet {
			continue
		}
		n.pids++
		p := process{pid: n.pids, started: n.moment, client: n.certsAt(kubeletLink)}
		_, path, _ := strings.Cut(string(n.read("/var/lib/kubelet/config.yaml")), "clientCAFile: ")
		if p.clientCAFile = strings.TrimRight(path, "}"); c == rotate.ControllerManager || c == rotate.Scheduler {
			p.client = n.certIn(strings.TrimPrefix(string(c), "kube-") + ".conf")
		}
		if c == rotate.ControllerManager {
			p.caCert, p.caKey = n.read(pkiDir+"ca.crt"), n.read(pkiDir+"ca.key")
		}
		n.running[c] = p
	}
}

func (k *kubeadm) verifies(chain, roots trust.Certs) bool {
	var key strings.Builder
	for i, cert := range slices.Concat(chain, roots) {
		key.WriteString(cert.Fingerprint + strconv.FormatBool(i < len(chain)) + strconv.FormatBool(cert.ValidAt(k.Now())))
	}
	verified, known := k.verified[key.String()]
	if !known {
		verified = verifiesAt(chain, roots, k.Now())
		k.verified[key.String()] = verified
	}
	return verified
}

func verifiesAt(chain, roots trust.Certs, now time.Time) bool {
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	for _, root := range roots {
		options.Roots.AddCert(root.Certificate)
	}
	for _, cert := range chain {
		options.Intermediates.AddCert(cert.Certificate)
	}
	if len(chain) == 0 {
		return false
	}
	_, err := chain[0].Verify(options)
	return err == nil
}

func (n *kubeNode) trusts(c rotate.Component) trust.Certs {
	switch c {
	case rotate.APIServer:
		return n.replica.Trusted()
	case rotate.Scheduler:
		return n.parseOnce([]byte(n.cluster.DelegatedAuth()))
	case rotate.Kubelet:
		return n.certsAt(n.running[c].clientCAFile)
	default:
		return n.certsAt(pkiDir + "ca.crt")
	}
}

func (n *kubeNode) answer(c rotate.Component, chain trust.Certs) int32 {
	p, runs := n.running[c]
	switch {
	case !runs || n.off:
		return 0
	case !n.verifies(chain, n.trusts(c)):
		return http.StatusUnauthorized
	case c != rotate.APIServer && !n.verifies(p.client, n.nodes[0].replica.Trusted()):
		return http.StatusInternalServerError
	}
	return http.StatusForbidden
}

func chainIn(client *tls.Certificate) (chain trust.Certs) {
	for _, der := range client.Certificate {
		chain = append(chain, pki.FindCerts(der)...)
	}
	return chain
}

func (n *kubeNode) Ask(_ context.Context, address, _ string, client *tls.Certificate) (int32, *trust.Cert) {
	host, port, _ := strings.Cut(address, ":")
	if host != "127.0.0.1" {
		n = n.node(host)
	}
	return n.answer(ports[port], chainIn(client)), n.leafIn(n.read(pkiDir + "apiserver.crt"))
}

func (n *kubeNode) Processes(c rotate.Component) []rotate.Process {
	if p, runs := n.running[c]; runs {
		return []rotate.Process{{PID: p.pid, Args: strings.Fields(kubeadmFlags[c] + " " + n.moreFlags[c])}}
	}
	return nil
}

func (n *kubeNode) AddressToward(string) string { return n.name }

func (n *kubeNode) Stop(pid int) error {
	for c, p := range n.running {
		if p.pid == pid {
			n.restarts[n.name+" "+string(c)]++
			delete(n.running, c)
		}
	}
	return nil
}

func (n *kubeNode) Purge(context.Context, string, pki.Pair, *trust.Cert, *pb.Purge) error {
	n.onPurge()
	return nil
}

func (n *kubeNode) EtcdMembers(context.Context) (*pb.Listing, error) {
	return &pb.Listing{Names: n.etcd}, nil
}

// errKilled ends an agent in the middle of its work.
var errKilled = errors.New("killed")

func (n *kubeNode) Wrote(path string) error {
	if n.onWrite(n, path) {
		n.process = nil
		panic(errKilled)
	}
	return nil
}

// agent returns a new process each time, so that nothing is kept but on disk, unless the agents last.
func (n *kubeNode) agent() *rotate.Node {
	if n.process == nil || !n.agentsLast {
		n.process = &rotate.Node{Name: n.name, ControlPlane: n.replica != nil, Root: n.root, Machine: n, Now: n.Now}
	}
	return n.process
}

// files returns each file's content, apart from the agent's own.
func (n *kubeNode) files() map[string]string {
	files := map[string]string{}
	n.must(filepath.WalkDir(n.root, func(path string, entry fs.DirEntry, err error) error {
		if path = strings.TrimPrefix(path, n.root); err == nil && !entry.IsDir() &&
			!strings.HasPrefix(path, rotate.StateDir) {
			link, _ := os.Readlink(n.root + path)
			files[path] = link + string(n.read(path))
		}
		return err
	}))
	return files
}

// check fails unless the node works with each other node, and with a pod that has the cluster's first CA.
func (n *kubeNode) check(nodes []*kubeNode) {
	client, serving := n.certsAt(pkiDir+"apiserver-kubelet-client.crt"), n.certsAt(pkiDir+"apiserver.crt")
	for _, other := range nodes {
		for c, p := range n.running {
			if other.replica != nil && c != rotate.APIServer && !n.verifies(p.client, other.replica.Trusted()) {
				n.broke("the API server of %s refuses the %s of %s", other.name, c, n.name)
			}
		}
		if n.replica == nil {
			continue
		}
		if roots := other.trusts(rotate.Kubelet); len(roots) > 0 && !n.verifies(client, roots) {
			n.broke("the kubelet of %s refuses the API server of %s", other.name, n.name)
		}
		if !n.verifies(serving, trust.Certs{n.firstCA.Cert}) || !n.verifies(serving, other.certsAt(pkiDir+"ca.crt")) {
			n.broke("a pod on %s cannot verify the API server of %s", other.name, n.name)
		}
	}
}
