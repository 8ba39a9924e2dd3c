// Package lab runs a real etcd, real kube-apiserver replicas and moto on loopback, for
// Purser's own tests, benchmarks and demo.
package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/google/renameio/v2"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// FrontProxyName is the one name that a front proxy may have, on each replica but the first.
const FrontProxyName = "front-proxy-client"

// Lab is one cluster. Its replicas share etcd, and each has its own client CA file.
type Lab struct {
	Dir string
	// Purser is the path of the built binary.
	Purser string
	// Client is the same without the race detector, which triples the time that a command takes to start.
	Client string
	// ServingCA signs the replicas' certificate. BaseCA is the client CA that they always trust.
	// FrontProxyCA signs the certificates of front proxies.
	ServingCA, BaseCA, FrontProxyCA Pair
	Replicas                        []*Replica
	// Core and Dynamic call the first replica, as an administrator.
	Core    corev1client.CoreV1Interface
	Dynamic dynamic.Interface

	programs string
	// env is added to the environment of etcd and the replicas.
	env     []string
	admin   Pair
	etcd    *Process
	etcdURL string
	sites   int
}

// Replica is one kube-apiserver.
type Replica struct {
	Port int
	// host is its host name, where that is not this machine's.
	host    string
	lab     *Lab
	process *Process
}

// Start builds purser and starts the servers, in a new temporary directory. After an error, nothing is left running.
func Start(ctx context.Context, replicas int) (*Lab, error) { return startLab(ctx, replicas, nil) }

func startLab(ctx context.Context, replicas int, env []string) (_ *Lab, err error) {
	l := &Lab{env: env}
	if l.programs, err = findPrograms(ctx); err != nil {
		return nil, err
	}
	if l.Dir, err = os.MkdirTemp("", "purser-lab-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, l.Stop())
		}
	}()
	if l.Purser, err = Build(ctx); err != nil {
		return nil, err
	}
	if l.Client, err = buildPurser(ctx, false); err != nil {
		return nil, err
	}
	ports, err := FreePorts(replicas + 2)
	if err != nil {
		return nil, err
	}
	for _, port := range ports[2:] {
		l.Replicas = append(l.Replicas, &Replica{Port: port, lab: l})
	}
	if err := errors.Join(l.writeFiles(), l.startEtcd(ports[0], ports[1])); err != nil {
		return nil, err
	}
	// The first goes alone, since replicas race to create the system's objects.
	for _, r := range l.Replicas {
		if err := r.Start(ctx); err != nil {
			return nil, err
		}
	}
	config := &rest.Config{Host: l.Replicas[0].URL(), QPS: -1}
	config.CAData, config.CertData, config.KeyData = l.ServingCA.Cert, l.admin.Cert, l.admin.Key
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return insistent{next} })
	if l.Core, err = corev1client.NewForConfig(config); err == nil {
		l.Dynamic, err = dynamic.NewForConfig(config)
	}
	return l, err
}

// Stop ends the servers and removes their files.
func (l *Lab) Stop() error {
	for _, r := range l.Replicas {
		r.Stop()
	}
	l.etcd.Kill()
	return os.RemoveAll(l.Dir)
}

// Program returns the path that a Kubernetes program has, if it came with kube-apiserver.
func (l *Lab) Program(name string) string { return filepath.Join(l.programs, name) }

// Path returns the path of one of the lab's files, such as tls.crt, tls.key or base-ca.crt.
func (l *Lab) Path(name string) string { return filepath.Join(l.Dir, name) }

func (l *Lab) writeFiles() error {
	var serving Pair
	var errs [5]error
	l.ServingCA, errs[0] = NewCA("lab-serving-ca")
	l.BaseCA, errs[1] = NewCA("lab-base-ca")
	serving, errs[2] = l.ServingCA.Server("localhost", "openshift-apiserver")
	l.admin, errs[3] = l.BaseCA.Client("lab-admin", "system:masters")
	l.FrontProxyCA, errs[4] = NewCA("lab-front-proxy-ca")
	files := map[string][]byte{
		"tls.crt": serving.Cert, "tls.key": serving.Key, "base-ca.crt": l.BaseCA.Cert, "audit.yaml": []byte(auditPolicy),
	}
	err := errors.Join(errs[:]...)
	for _, r := range l.Replicas {
		err = errors.Join(err, r.writeFiles())
	}
	for name, data := range files {
		err = errors.Join(err, os.WriteFile(l.Path(name), data, 0o600))
	}
	return err
}

func (r *Replica) writeFiles() error {
	return errors.Join(os.WriteFile(r.ClientCAFile(), r.lab.BaseCA.Cert, 0o600), r.SetFrontProxyCAs(nil),
		r.ResetAuthz())
}

const onlyRBAC = `apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers: [{type: RBAC, name: rbac}]
`

// ResetAuthz makes the replica deny nobody, until an agent writes its file again.
func (r *Replica) ResetAuthz() error {
	return renameio.WriteFile(r.AuthzFile(), []byte(onlyRBAC), 0o600)
}

// AuthzFile is the replica's --authorization-config.
func (r *Replica) AuthzFile() string { return r.file("authorization.yaml") }

// AuditLog is the replica's --audit-log-path.
func (r *Replica) AuditLog() string { return r.file("audit.log") }

// SetFrontProxyCAs gives the replica's --requestheader-client-ca-file these CAs, beside the lab's.
func (r *Replica) SetFrontProxyCAs(more []byte) error {
	return renameio.WriteFile(r.file("front-proxy-ca.crt"), slices.Concat(r.lab.FrontProxyCA.Cert, more), 0o600)
}

func (l *Lab) startEtcd(clientPort, peerPort int) (err error) {
	l.etcdURL = fmt.Sprintf("http://127.0.0.1:%d", clientPort)
	peerURL := fmt.Sprintf("http://127.0.0.1:%d", peerPort)
	l.etcd, err = spawn(l.Path("etcd.log"), l.env, l.Program("etcd"), "--data-dir", l.Path("etcd"),
		"--listen-client-urls", l.etcdURL, "--advertise-client-urls", l.etcdURL,
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
		"--initial-cluster", "default="+peerURL, "--initial-cluster-token", rand.Text())
	return err
}

// Address returns the replica's host:port.
func (r *Replica) Address() string { return fmt.Sprintf("127.0.0.1:%d", r.Port) }

// URL returns the replica's URL.
func (r *Replica) URL() string { return "https://" + r.Address() }

// AgentName is the name of the replica's agent.
func (r *Replica) AgentName() string { return fmt.Sprint("agent-", r.Port) }

// ClientCAFile is the file that an agent keeps up to date.
func (r *Replica) ClientCAFile() string { return r.file("client-ca.crt") }

func (r *Replica) file(name string) string { return r.lab.Path(fmt.Sprintf("%d-%s", r.Port, name)) }

// Start starts the replica, unless it is running, and waits until it is ready.
func (r *Replica) Start(ctx context.Context) (err error) {
	if r.process != nil {
		return nil
	}
	l := r.lab
	args := []string{l.Program("kube-apiserver"),
		"--etcd-servers=" + l.etcdURL, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(r.Port), "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file=" + l.Path("tls.crt"), "--tls-private-key-file=" + l.Path("tls.key"),
		"--client-ca-file=" + r.ClientCAFile(), "--service-account-issuer=https://127.0.0.1",
		"--service-account-key-file=" + l.Path("tls.key"), "--service-account-signing-key-file=" + l.Path("tls.key"),
		"--authorization-config=" + r.AuthzFile(), "--disable-admission-plugins=ServiceAccount",
		"--audit-policy-file=" + l.Path("audit.yaml"), "--audit-log-path=" + r.AuditLog(),
		"--requestheader-client-ca-file=" + r.file("front-proxy-ca.crt"), "--requestheader-username-headers=X-Remote-User",
	}
	if r != l.Replicas[0] { // as kubeadm has it; the first takes any front proxy
		args = append(args, "--requestheader-allowed-names="+FrontProxyName)
	}
	if r.host != "" {
		args = onHost(r.host, args...)
	}
	if r.process, err = spawn(r.file("apiserver.log"), l.env, args[0], args[1:]...); err != nil {
		return err
	}
	return r.process.Until(ctx, func() error {
		status, err := l.Request(ctx, l.admin, http.MethodGet, r.URL()+"/readyz", nil)
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("/readyz answers %d", status)
		}
		return err
	})
}

// Stop kills the replica.
func (r *Replica) Stop() {
	r.process.Kill()
	r.process = nil
}
