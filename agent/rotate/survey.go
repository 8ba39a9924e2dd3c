package rotate

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file finds out whether a rotation could finish on the node. It changes nothing.

const (
	// leastLife is how long the old CA must stay valid, since its cross-certificate carries the rotation.
	leastLife = 24 * time.Hour
	maxListed = 8
)

// stockFlags has the values that kubeadm gives. An empty value means that the flag must be absent.
var stockFlags = map[Component][][2]string{
	Kubelet: {
		{"config", kubeletConfig}, {"kubeconfig", kubeletConf}, {"config-dir"}, {"cert-dir"}, {"client-ca-file"},
	},
	APIServer: {
		{"tls-cert-file", servingPair + ".crt"}, {"tls-private-key-file", servingPair + ".key"},
		{"kubelet-client-certificate", kubeletClientPair + ".crt"}, {"kubelet-client-key", kubeletClientPair + ".key"},
		// These serving certificates would stay of the old CA.
		{"kubelet-certificate-authority"}, {"tls-sni-cert-key"},
	},
	ControllerManager: {
		{"kubeconfig", managerConf}, {"authentication-kubeconfig", managerConf}, {"authorization-kubeconfig", managerConf},
		{"client-ca-file", CACert}, {"root-ca-file", CACert},
		{"cluster-signing-cert-file", CACert}, {"cluster-signing-key-file", caKey},
	},
	Scheduler: {
		{"kubeconfig", schedulerConf}, {"authentication-kubeconfig", schedulerConf},
		{"authorization-kubeconfig", schedulerConf}, {"client-ca-file"},
	},
}

type surveyor struct {
	*Node
	ca     *trust.Cert
	result *pb.NodeSurvey
}

func (s *surveyor) problemf(format string, args ...any) {
	s.result.Problems = append(s.result.Problems, fmt.Sprintf(format, args...))
}

// Survey says what a rotation would do on the node, or why it could not finish. clientCAFile is the agent's file.
func (n *Node) Survey(ctx context.Context, clientCAFile string) *pb.NodeSurvey {
	s := &surveyor{Node: n,
		result: &pb.NodeSurvey{Files: append(n.changed(), kubeletPKIDir+"/kubelet-client-purser-*.pem")}}
	for _, c := range n.restarted() {
		times := " twice"
		if c == Kubelet && n.ControlPlane {
			times = " three times"
		}
		s.result.Restarts = append(s.result.Restarts, string(c)+times)
	}
	var err error
	if s.ca, err = n.readCA(); err != nil {
		s.problemf("%v", err)
		return s.result
	}
	if s.result.CaFingerprint = s.ca.Fingerprint; n.ControlPlane {
		s.result.Ca = s.ca.Proto()
	}
	if n.load() != nil || n.state.Touched {
		s.problemf("%v", errUnfinished)
	}
	s.checkCA()
	s.checkProcesses(clientCAFile)
	s.checkFiles()
	s.checkCertificates()
	if len(s.result.GetProblems()) == 0 && s.result.GetDoubt() == "" {
		if err := s.checkServers(ctx); err != nil {
			s.result.Doubt = err.Error()
		}
	}
	s.findDependents()
	for _, list := range []*[]string{&s.result.Problems, &s.result.Breaks} {
		if *list = (*list)[:min(len(*list), maxListed)]; len(*list) > 0 {
			*list = strings.Split(strings.ToValidUTF8(strings.Join(*list, "\n"), "?"), "\n")
		}
	}
	return s.result
}

func (s *surveyor) checkCA() {
	_, keyErr := pki.ParsePair(s.read(CACert), s.read(caKey))
	switch {
	case !s.ControlPlane && len(s.Machine.Processes(APIServer)) > 0:
		s.problemf("it runs an API server, and its agent is a worker's: run purser init and purser node install again")
	case s.ControlPlane && keyErr != nil, !s.ca.SelfSigned():
		s.problemf("the CA is external, since %s is no root or %s is not its key", CACert, caKey)
	case s.ca.MaxPathLenZero || len(s.ca.ExtKeyUsage)+len(s.ca.PermittedDNSDomains) > 0:
		s.problemf("the CA has constraints, so it cannot vouch for its successor")
	case !s.ca.ValidAt(s.Now()) || !s.ca.ValidAt(s.Now().Add(leastLife)):
		s.problemf("the CA is not valid for another day")
	}
}

func (s *surveyor) checkProcesses(clientCAFile string) {
	for _, c := range s.components() {
		running := s.Machine.Processes(c)
		if len(running) != 1 {
			s.result.Doubt = fmt.Sprintf("it runs %d processes of %s as root, and kubeadm runs one", len(running), c)
			continue
		}
		p, flags := running[0], stockFlags[c]
		if c == APIServer {
			flags = append(slices.Clip(flags), [2]string{"client-ca-file", clientCAFile})
		}
		for _, stock := range flags {
			if name, want := stock[0], stock[1]; p.flag(name) != want {
				s.problemf("its %s has --%s=%.200s, and a rotation needs %s", c, name, p.flag(name), cmp.Or(want, "none"))
			}
		}
		for _, name := range []string{"requestheader-client-ca-file", "etcd-cafile"} {
			if path := p.flag(name); path != "" && parse(s.read(path)).HasKey(s.ca.KeyID) {
				s.problemf("the --%s of its %s has the cluster's CA too", name, c)
			}
		}
		if c == Kubelet {
			s.checkKubelet(p)
		}
	}
}

func (s *surveyor) checkKubelet(p Process) {
	settings := s.kubeletSettings()
	if settings.Authentication.X509.ClientCAFile != CACert {
		s.problemf("the clientCAFile in %s is not %s", kubeletConfig, CACert)
	}
	if settings.ServerTLSBootstrap {
		s.result.Breaks = append(s.result.Breaks, "clients that verify the kubelet by the cluster's CA, as metrics-server "+
			"may, until you delete "+kubeletPKIDir+"/kubelet-server-current.pem and approve the kubelet's new CSR")
	}
	config, err := s.readKubeconfig(kubeletConf)
	if err != nil || config.user.ClientCertificate != kubeletLink || config.user.ClientKey != kubeletLink {
		s.problemf("%s does not take its certificate and key from %s", kubeletConf, kubeletLink)
	}
	address, _ := s.endpoint(Kubelet)
	_, port, _ := net.SplitHostPort(address)
	host, _, _ := strings.Cut(cmp.Or(p.flag("node-ip"), s.Machine.AddressToward(s.kubeletServer()), s.Name), ",")
	s.result.Kubelet = net.JoinHostPort(host, port)
}

func (s *surveyor) checkFiles() {
	for _, path := range s.changed() {
		info, err := os.Lstat(s.path(path))
		if _, optional := owners[path]; err != nil && (optional || path == fenceCA) {
			continue
		} else if err != nil {
			s.problemf("it has no %s", path)
			continue
		}
		stat, _ := info.Sys().(*syscall.Stat_t)
		if isLink := info.Mode()&os.ModeSymlink != 0; isLink != (path == kubeletLink) || int(stat.Uid) != os.Geteuid() {
			s.problemf("%s is not as kubeadm makes it: root must own it, and only %s is a link", path,
				filepath.Base(kubeletLink))
		}
	}
	for _, dir := range []string{kubeDir, pkiDir, kubeletPKIDir, filepath.Dir(kubeletConfig), StateDir} {
		if _, err := os.Stat(s.path(dir)); err != nil {
			dir = filepath.Dir(dir)
		}
		if unix.Access(s.path(dir), unix.W_OK) != nil {
			s.problemf("its agent may not write %s: run purser node install again, and restart the agent", dir)
		}
	}
}

func (s *surveyor) checkCertificates() {
	check := func(path string, text []byte) {
		if certs := parse(text); len(certs) == 0 || !certs[0].IssuedBy(s.ca) {
			s.problemf("%s holds no certificate of %s", path, CACert)
		}
	}
	check(kubeletLink, s.read(kubeletLink))
	if name, err := KubeletName(s.Root); err == nil && name != s.Name {
		s.problemf("its kubelet is named %.200q, and its agent %s", name, s.Name)
	}
	if !s.ControlPlane {
		return
	}
	for _, base := range []string{servingPair, kubeletClientPair} {
		check(base+".crt", s.read(base+".crt"))
	}
	for _, k := range embedding {
		if config, err := s.readKubeconfig(k.path); err == nil {
			check(k.path, config.user.ClientCertificateData)
		} else if s.read(k.path) != nil {
			s.problemf("%v", err)
		}
	}
}

// checkServers shows that each server tells a trusted certificate from another, since the proof rests on that.
func (s *surveyor) checkServers(ctx context.Context) error {
	stranger, err := pki.NewCA(pki.SystemEntropy{}, probeUser, trust.ECDSAP256, s.Now(), time.Hour)
	if err := cmp.Or(err, s.checkAccept(ctx, s.currentKubeletPair())); err != nil {
		return err
	}
	for _, c := range s.components() {
		if status := s.ask(ctx, c, stranger.TLS()); status != http.StatusUnauthorized {
			return fmt.Errorf("its %s %s a certificate of no CA, and not 401", c, answersWith(status))
		}
	}
	return nil
}

// findDependents looks for other files with a certificate of the CA, and for static pods that mount an admin's file.
func (s *surveyor) findDependents() {
	for _, pattern := range []string{kubeDir + "/*", pkiDir + "/*", kubeDir + "/manifests/*"} {
		paths, _ := filepath.Glob(s.path(pattern)) // the pattern is valid
		for _, path := range paths {
			path = filepath.Join("/", strings.TrimPrefix(path, s.Root))
			if info, err := os.Stat(s.path(path)); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 ||
				slices.Contains(s.changed(), path) {
				continue
			}
			certs := parse(s.read(path))
			if config, err := s.readKubeconfig(path); err == nil {
				certs = parse(config.user.ClientCertificateData)
			}
			switch {
			case len(certs) > 0 && !certs[0].IsCA && certs[0].IssuedBy(s.ca):
				s.result.Breaks = append(s.result.Breaks, "the certificate in "+path)
			case strings.Contains(pattern, "manifests") && strings.Contains(string(s.read(path)), "admin.conf"):
				s.result.Breaks = append(s.result.Breaks, "the static pod "+path+", until it restarts with the new admin.conf")
			}
		}
	}
}
