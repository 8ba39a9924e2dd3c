package rotate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/yamltree"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file restarts the node's servers, and asks them whom they trust.

// restarting is the wait for a component's new process.
type restarting Component

func (r restarting) Error() string { return "it waits for its " + string(r) + " to restart" }

// restart stops the components whose files have changed. systemd starts the kubelet again, and that starts the others.
func (n *Node) restart() (err error) {
	if n.state.Pending != nil { // a write has failed, and a component might not start on half of a pair
		return nil
	}
	for _, c := range slices.Sorted(maps.Keys(n.state.Restarts)) {
		var running []int
		for _, p := range n.Machine.Processes(c) {
			if old := n.state.Restarts[c]; old == nil || slices.Contains(old, p.PID) {
				running = append(running, p.PID)
			}
		}
		if n.state.Restarts[c] = running; running == nil {
			delete(n.state.Restarts, c)
		}
		if saveErr := n.save(); saveErr != nil {
			return saveErr
		}
		for _, pid := range running {
			if stopErr := n.Machine.Stop(pid); stopErr != nil {
				return fmt.Errorf("it cannot stop its %s: %w", c, stopErr)
			}
			err = cmp.Or[error](err, restarting(c))
		}
	}
	return err
}

// kubeletSettings is the part of the kubelet's config that a rotation rests on.
type kubeletSettings struct {
	Address        string `json:"address"`
	Port           int    `json:"port"`
	Authentication struct {
		X509 struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`
	ServerTLSBootstrap bool `json:"serverTLSBootstrap"`
}

func (n *Node) kubeletSettings() (s kubeletSettings) {
	if text := n.read(kubeletConfig); yamltree.NodeFile.Check(text) == nil {
		_ = yaml.Unmarshal(text, &s) // the survey refuses a file with no clientCAFile
	}
	return s
}

// endpoint returns where a component listens, and a path that it answers only after it has authenticated the caller.
// The other servers ask an API server whether to allow that, so their 403 also shows that their own certificate works.
func (n *Node) endpoint(c Component) (address, path string) {
	var p Process
	if running := n.Machine.Processes(c); len(running) > 0 {
		p = running[0]
	}
	host, port, path := p.flag("bind-address"), p.flag("secure-port"), "/metrics"
	switch c {
	case Kubelet:
		s := n.kubeletSettings()
		host, port = cmp.Or(p.flag("address"), s.Address), cmp.Or(p.flag("port"), strconv.Itoa(cmp.Or(s.Port, 10250)))
	case APIServer:
		port, path = cmp.Or(port, "6443"), "/api"
	case ControllerManager:
		port = cmp.Or(port, "10257")
	case Scheduler:
		port = cmp.Or(port, "10259")
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), path
}

func (n *Node) ask(ctx context.Context, c Component, client *tls.Certificate) int32 {
	address, path := n.endpoint(c)
	status, _ := n.Machine.Ask(ctx, address, path, cmp.Or(client, &tls.Certificate{}))
	return status
}

func answersWith(status int32) string {
	if status == 0 {
		return "gives no answer to"
	}
	return fmt.Sprintf("answers %d to", status)
}

// askBoth asks about the old CA first. An acceptance of the new CA afterwards shows that the server was working.
func (n *Node) askBoth(ctx context.Context, ca newCA) (answers []*pb.ServerAnswer) {
	for _, c := range n.components() {
		answers = append(answers, &pb.ServerAnswer{
			Server:    string(c),
			OldStatus: n.ask(ctx, c, n.withKubeletKey(n.state.OldProbe)),
			NewStatus: n.ask(ctx, c, n.withKubeletKey(n.state.KubeletCert, ca.cross)),
		})
	}
	return answers
}

// currentKubeletPair returns an empty certificate if the file is damaged.
func (n *Node) currentKubeletPair() *tls.Certificate {
	pair, _ := tls.X509KeyPair(n.read(kubeletLink), n.read(kubeletLink))
	return &pair
}

func (n *Node) checkAccept(ctx context.Context, client *tls.Certificate) error {
	for _, c := range n.components() {
		if status := n.ask(ctx, c, client); !trust.Admits(status) {
			return fmt.Errorf("its %s %s the kubelet's certificate", c, answersWith(status))
		}
	}
	return nil
}

func (n *Node) checkReissued(ctx context.Context, w Work) error {
	ca, err := n.newCA(w.Order)
	if err != nil {
		return err
	}
	if n.ControlPlane {
		address, path := n.endpoint(APIServer)
		if _, serving := n.Machine.Ask(ctx, address, path, n.currentKubeletPair()); serving == nil ||
			!serving.IssuedBy(ca.Cert) {
			return errors.New("its kube-apiserver has not loaded " + servingPair + ".crt")
		}
	}
	return n.checkAccept(ctx, n.currentKubeletPair())
}

// checkConfirmed also shows that the kubelet could verify its API servers by the new CA alone.
func (n *Node) checkConfirmed(ctx context.Context, w Work) error {
	ca, err := n.newCA(w.Order)
	if err != nil {
		return err
	}
	if _, serving := n.Machine.Ask(ctx, n.kubeletServer(), "/api", n.currentKubeletPair()); serving == nil ||
		!serving.IssuedBy(ca.Cert) {
		return fmt.Errorf("the server %s in %s shows no certificate of the new CA", n.kubeletServer(), kubeletConf)
	}
	return n.checkReissued(ctx, w)
}

func (n *Node) checkFenced(ctx context.Context, w Work) error {
	ca, err := n.newCA(w.Order)
	if err != nil {
		return err
	}
	isLocal := func(a *pb.ServerAnswer) bool {
		return a.GetServer() != string(Kubelet) && a.GetServer() != string(APIServer)
	}
	return n.checkRefuse(slices.DeleteFunc(n.askBoth(ctx, ca), isLocal))
}

func (n *Node) checkRefuse(answers []*pb.ServerAnswer) error {
	// A server that still trusts the old CA would refuse such a probe too. It expires only with that CA.
	if probe, err := trust.ParseCert(n.state.OldProbe); err != nil || n.Now().Before(probe.NotBefore) {
		return errors.New("its probe of the old CA is not valid yet: see the node's clock")
	}
	for _, a := range answers {
		switch {
		case !trust.Admits(a.GetNewStatus()):
			return fmt.Errorf("its %s %s a certificate of the new CA", a.GetServer(), answersWith(a.GetNewStatus()))
		case a.GetOldStatus() != http.StatusUnauthorized:
			return fmt.Errorf("its %s %s a certificate of the old CA", a.GetServer(), answersWith(a.GetOldStatus()))
		}
	}
	return nil
}

func (n *Node) checkSwitched(ctx context.Context, w Work) error {
	ca, err := n.newCA(w.Order)
	if err != nil {
		return err
	}
	answers := n.askBoth(ctx, ca)
	if err := n.checkRefuse(answers); err != nil {
		return err
	}
	if n.state.Stage == switchCA {
		n.state.After = answers
	}
	if n.ControlPlane {
		return n.checkKubeletClient(ctx, ca)
	}
	return nil
}

// checkKubeletClient shows that logs and exec work. Only a 401 is the rotation's doing.
func (n *Node) checkKubeletClient(ctx context.Context, ca newCA) error {
	admin, err := n.admin(ca)
	if err != nil {
		return err
	}
	address, _ := n.endpoint(APIServer)
	if status, _ := n.Machine.Ask(ctx, address, "/api/v1/nodes/"+n.Name+"/proxy/healthz", admin.TLS()); status ==
		http.StatusUnauthorized {
		return errors.New("its kube-apiserver has not loaded " + kubeletClientPair + ".crt: restart it")
	}
	return nil
}

// admin needs no role binding, which a holder could have deleted. Its key stays in memory.
func (n *Node) admin(ca newCA) (pki.Pair, error) {
	return ca.Issue(pki.SystemEntropy{}, pki.Leaf{
		CommonName: "purser:rotation", Groups: []string{trust.Masters}, Now: n.Now(), Lifetime: 10 * time.Minute,
	})
}
