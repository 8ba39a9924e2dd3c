package rotate

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/pki"
	kubeconfigs "github.com/purser/purser/adapters/setup/kubeconfig"
	"github.com/purser/purser/fsm/trust"
)

// This file has kubeadm's layout. A rotation writes no other path.

const (
	kubeDir       = "/etc/kubernetes"
	pkiDir        = kubeDir + "/pki"
	kubeletPKIDir = "/var/lib/kubelet/pki"

	// CACert is the cluster's own CA.
	CACert = pkiDir + "/ca.crt"
	caKey  = pkiDir + "/ca.key"
	// fenceCA has the new CA, for the kubelet of a control plane node that has not switched yet.
	fenceCA = pkiDir + "/purser-new-ca.crt"

	adminConf      = kubeDir + "/admin.conf"
	superAdminConf = kubeDir + "/super-admin.conf"
	managerConf    = kubeDir + "/controller-manager.conf"
	schedulerConf  = kubeDir + "/scheduler.conf"
	kubeletConf    = kubeDir + "/kubelet.conf"

	// These two have a .crt and a .key.
	servingPair       = pkiDir + "/apiserver"
	kubeletClientPair = pkiDir + "/apiserver-kubelet-client"

	kubeletConfig = "/var/lib/kubelet/config.yaml"
	// kubeletLink is a symbolic link to a file with a certificate and its key.
	kubeletLink = kubeletPKIDir + "/kubelet-client-current.pem"
)

// Component is a server on a node, by the name of its program.
type Component string

// The components.
const (
	Kubelet           Component = "kubelet"
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
)

// kubeconfig is a file, and the component that reads it, if one does.
type kubeconfig struct {
	path   string
	reader Component
}

// embedding has the kubeconfigs of a control plane node that hold a client certificate.
var embedding = []kubeconfig{
	{managerConf, ControllerManager}, {schedulerConf, Scheduler}, {adminConf, ""}, {superAdminConf, ""},
}

// kubeletPairOf has a name for each run, so that the link's earlier target stays as it is.
func kubeletPairOf(run string) string {
	sum := sha256.Sum256([]byte(run))
	return fmt.Sprintf("%s/kubelet-client-purser-%x.pem", kubeletPKIDir, sum[:4])
}

// changed has each file that a rotation writes, apart from kubeletPairOf.
func (n *Node) changed() []string {
	paths := []string{CACert, kubeletConf, kubeletLink}
	if n.ControlPlane {
		paths = append(paths, caKey, servingPair+".crt", servingPair+".key", kubeletClientPair+".crt",
			kubeletClientPair+".key", managerConf, schedulerConf, adminConf, superAdminConf, kubeletConfig, fenceCA)
	}
	return paths
}

func (n *Node) path(onNode string) string { return filepath.Join(n.Root, onNode) }

// read returns nil for a file that cannot be read. Each caller then fails to parse it, and names it.
func (n *Node) read(path string) []byte {
	data, _ := input.NodeFile.ReadFile(n.path(path))
	return data
}

func parse(text []byte) trust.Certs {
	certs, _ := pki.ParseBundle(string(text))
	return certs
}

func (n *Node) readCA() (*trust.Cert, error) {
	if cas := parse(n.read(CACert)); len(cas) == 1 {
		return cas[0], nil
	}
	return nil, errors.New(CACert + " must have exactly one certificate")
}

// openKubeconfig is a parsed file, with the entries of its current context.
type openKubeconfig struct {
	*api.Config
	cluster *api.Cluster
	user    *api.AuthInfo
}

// readKubeconfig's errors quote nothing of the file.
func (n *Node) readKubeconfig(path string) (openKubeconfig, error) {
	config, err := kubeconfigs.Parse(n.read(path))
	if err == nil && config.Contexts[config.CurrentContext] != nil {
		current := config.Contexts[config.CurrentContext]
		if k := (openKubeconfig{config, config.Clusters[current.Cluster],
			config.AuthInfos[current.AuthInfo]}); k.cluster != nil && k.user != nil {
			return k, nil
		}
	}
	return openKubeconfig{}, errors.New(path + " cannot be read as a kubeconfig")
}

// KubeletName returns the name of the node under root, by its kubelet's certificate.
func KubeletName(root string) (string, error) {
	certs := parse((&Node{Root: root}).read(kubeletLink))
	if len(certs) == 0 {
		return "", errors.New(kubeletLink + " has no certificate")
	}
	return strings.TrimPrefix(certs[0].Subject.CommonName, "system:node:"), nil
}
