package rotate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/agent/kubeadm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Machine is all that a rotation needs of a node, apart from its files.
type Machine interface {
	// Processes returns those of a component that run as root, on the node's own network.
	Processes(Component) []Process
	// Stop asks a process to exit.
	Stop(pid int) error
	// Ask returns the status of a GET with a client certificate, and the server's certificate; or 0 and nil.
	Ask(ctx context.Context, address, path string, client *tls.Certificate) (int32, *trust.Cert)
	// AddressToward returns the address from which the node would call a host:port, or "".
	AddressToward(server string) string
	// Purge leaves the cluster with nothing that the new CA would sign unasked. It adds what it deletes to purged.
	Purge(ctx context.Context, address string, admin pki.Pair, ca *trust.Cert, purged *pb.Purge) error
	// EtcdMembers lists none where etcd is external.
	EtcdMembers(ctx context.Context) (*pb.Listing, error)
	// Wrote is told of each path that has changed.
	Wrote(path string) error
}

// Process is a running program.
type Process struct {
	PID  int
	Args []string
}

// flag returns the last value of a flag, or "".
func (p Process) flag(name string) (value string) {
	for i, arg := range p.Args {
		if given, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			value = given
		} else if arg == "--"+name && i+1 < len(p.Args) {
			value = p.Args[i+1]
		}
	}
	return value
}

const askTimeout = 2 * time.Second

// Linux is the machine that this process runs on.
type Linux struct{ Log zerolog.Logger }

// liveAsRoot matches a process's status. The kernel cuts its name to 15 characters.
var liveAsRoot = regexp.MustCompile(`(?ms)\AName:\t([^\n]*)$.*^State:\t[^ZX].*^Uid:\t0\t`)

// Processes implements Machine. It leaves out a workload that runs the same program, as a nested cluster does.
func (Linux) Processes(c Component) (running []Process) {
	pids := kubeadm.Node{}.Kubelets()
	if c != Kubelet {
		pids = onHostNetwork(string(c[:min(len(c), 15)]))
	}
	for _, pid := range pids {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // it may just have exited
		if c == Kubelet || strings.Contains(string(line), kubeDir+"/") {
			running = append(running, Process{pid, strings.Split(string(line), "\x00")})
		}
	}
	return running
}

func onHostNetwork(name string) (pids []int) {
	// Unlike the link ns/net, this file needs no right to trace the process. Each network namespace has its own.
	own, err := os.Stat("/proc/self/net/dev")
	paths, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, path := range paths {
		status, _ := os.ReadFile(path + "/status") //nolint:gosec // it is under /proc
		if match := liveAsRoot.FindSubmatch(status); err != nil || match == nil || string(match[1]) != name {
			continue
		}
		if theirs, err := os.Stat(path + "/net/dev"); err == nil && os.SameFile(own, theirs) {
			pid, _ := strconv.Atoi(filepath.Base(path))
			pids = append(pids, pid)
		}
	}
	return pids
}

// Stop implements Machine.
func (Linux) Stop(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGTERM); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// Ask implements Machine.
func (Linux) Ask(ctx context.Context, address, path string, client *tls.Certificate) (int32, *trust.Cert) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	status, serving := probe.Status(ctx, address, path, client)
	return int32(status), serving //nolint:gosec // three digits
}

// AddressToward implements Machine. It sends no packet.
func (Linux) AddressToward(server string) string {
	conn, err := net.DialTimeout("udp", server, askTimeout) //nolint:noctx // it has a timeout
	if err != nil {
		return ""
	}
	defer func() { _ = conn.Close() }()
	if local, ok := conn.LocalAddr().(*net.UDPAddr); ok && !local.IP.IsLoopback() {
		return local.IP.String()
	}
	return ""
}

// Wrote implements Machine.
func (l Linux) Wrote(path string) error {
	if path != statePath {
		l.Log.Info().Str("file", path).Msg("changed a file for the rotation of the cluster's CA")
	}
	return nil
}

// EtcdMembers implements Machine.
func (l Linux) EtcdMembers(ctx context.Context) (*pb.Listing, error) {
	const local, client = "https://127.0.0.1:2379", pkiDir + "/apiserver-etcd-client"
	isLocal := func(p Process) bool { return p.flag("etcd-servers") == local }
	if !slices.ContainsFunc(l.Processes(APIServer), isLocal) {
		if _, err := os.Stat(kubeDir + "/manifests/etcd.yaml"); err != nil {
			return &pb.Listing{}, nil //nolint:nilerr // etcd is external
		}
	}
	pair, pairErr := tls.LoadX509KeyPair(client+".crt", client+".key")
	ca, caErr := os.ReadFile(pkiDir + "/etcd/ca.crt")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, local+"/v3/cluster/member/list",
		strings.NewReader("{}"))
	if err := errors.Join(pairErr, caErr, err); err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca)
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport, Timeout: askTimeout}).Do(request)
	if err != nil {
		return nil, errors.New("it does not answer")
	}
	defer func() { _ = response.Body.Close() }()
	var list struct{ Members []struct{ Name string } }
	if json.NewDecoder(response.Body).Decode(&list) != nil || len(list.Members) == 0 {
		return nil, errors.New("it answers " + response.Status)
	}
	members := &pb.Listing{}
	for _, m := range list.Members {
		members.Names, members.Total = append(members.Names, m.Name), members.GetTotal()+1
	}
	return members, nil
}
