// Package kubeadm is what an agent does on a node that has kubeadm's layout, beside its own files.
package kubeadm

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/setup/kubeconfig"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	adminConf = "/etc/kubernetes/admin.conf"
	caCert    = "/etc/kubernetes/pki/ca.crt"
	caKey     = "/etc/kubernetes/pki/ca.key"
	// adminLifetime is kubeadm's default.
	adminLifetime = 365 * 24 * time.Hour
)

// Node is the node that this process runs on.
type Node struct {
	// Root is put before each path. It is empty outside tests.
	Root string
}

func (n Node) path(onNode string) string { return filepath.Join(n.Root, onNode) }

// readAdmin returns admin.conf, its current user, and that user's certificate. Its errors quote nothing of the file.
func (n Node) readAdmin() (*api.Config, *api.AuthInfo, *trust.Cert, error) {
	config, err := kubeconfig.ReadFile(n.path(adminConf))
	if err == nil && config.Contexts[config.CurrentContext] != nil {
		if user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]; user != nil {
			if certs, _ := pki.ParseBundle(string(user.ClientCertificateData)); len(certs) > 0 {
				return config, user, certs[0], nil
			}
		}
	}
	return nil, nil, nil, errors.New(adminConf + " cannot be read, or has no embedded certificate")
}

func (n Node) readCA() (pki.Pair, error) {
	cert, certErr := input.Credential.ReadFile(n.path(caCert))
	key, keyErr := input.Credential.ReadFile(n.path(caKey))
	ca, err := pki.ParsePair(cert, key)
	if errors.Join(certErr, keyErr, err) != nil {
		return ca, errors.New("the node has no key of the cluster's CA in " + caKey)
	}
	return ca, nil
}

// Admin returns the user of admin.conf, or nil, and why ReplaceAdmin could not work.
func (n Node) Admin() (*pb.KubernetesUser, error) {
	_, _, cert, err := n.readAdmin()
	if err != nil {
		return nil, err
	}
	user := &pb.KubernetesUser{Name: cert.Subject.CommonName, Groups: cert.Subject.Organization}
	switch ca, err := n.readCA(); {
	case err != nil:
		return user, err
	case !cert.IssuedBy(ca.Cert):
		return user, errors.New("its certificate is not from " + caCert)
	}
	if err := unix.Access(n.path(filepath.Dir(adminConf)), unix.W_OK); err != nil {
		return user, fmt.Errorf("it may not write %s, so run purser node install again: %w", filepath.Dir(adminConf), err)
	}
	return user, nil
}

// ReplaceAdmin gives admin.conf a new key and a new user name, in the same groups. kubeadm keeps a certificate's
// subject when it renews it, so the file outlives a block of the old name, with no exception to keep up to date.
func (n Node) ReplaceAdmin(node string, now time.Time) (name string, _ error) {
	config, user, old, err := n.readAdmin()
	ca, caErr := n.readCA()
	if err := errors.Join(err, caErr); err != nil {
		return "", err
	}
	name = fmt.Sprintf("kubernetes-admin-%.30s-%s", node, strings.ToLower(rand.Text()[:8]))
	pair, err := ca.Issue(pki.SystemEntropy{}, pki.Leaf{
		CommonName: name, Groups: old.Subject.Organization, KeyType: trust.RSA2048, Now: now, Lifetime: adminLifetime,
	})
	if err == nil {
		user.ClientCertificateData, user.ClientKeyData, err = pair.PEM()
	}
	if err != nil {
		return "", err
	}
	user.ClientKey = ""
	text, err := clientcmd.Write(*config)
	if err != nil {
		return "", err
	}
	path := n.path(adminConf)
	return name, renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
