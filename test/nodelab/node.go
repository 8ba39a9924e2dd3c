//go:build linux

package nodelab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/purser/purser/test/lab"
)

const (
	// AdminKubeconfig is on each control plane node. A node's kubectl uses it by default.
	AdminKubeconfig = "/etc/kubernetes/admin.conf"

	namespaces = unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC
	// booted is what PID 1 prints once the node's files are apart from the host's.
	booted = "booted"
)

// Node is one machine.
type Node struct {
	cluster *Cluster
	number  int
	pid1    *helper
	// watchdog is nil without systemd.
	watchdog *helper
}

// Name is the host name, and the name of the Node object.
func (n *Node) Name() string { return fmt.Sprintf("n%d", n.number) }

// IP is the node's address, which only the cluster's nodes can reach.
func (n *Node) IP() string { return fmt.Sprintf("10.77.0.%d", n.number) }

// APIServer is the host:port of the node's API server.
func (n *Node) APIServer() string { return n.IP() + ":6443" }

// Path returns where the host finds a file of the node.
func (n *Node) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", n.pid(), path) }

// Shared returns where every node finds a file under this node's /var/lib.
func (n *Node) Shared(path string) string { return n.file(path) }

func (n *Node) podSubnet() string { return fmt.Sprintf("10.78.%d.0/24", n.number) }

func (n *Node) pid() int { return n.pid1.cmd.Process.Pid }

func (n *Node) file(name string) string { return filepath.Join(n.cluster.Dir, n.Name(), name) }

func (n *Node) env() []string {
	return []string{"PATH=" + n.cluster.programs.path(), "HOME=" + n.file("home"), "KUBECONFIG=" + AdminKubeconfig}
}

// BootApart starts a machine on the nodes' network that will not be one of them.
func (c *Cluster) BootApart(ctx context.Context) (*Node, error) {
	n := &Node{cluster: c, number: len(c.machines) + 1}
	if err := n.startPID1(); err != nil {
		return nil, fmt.Errorf("cannot boot %s: %w", n.Name(), err)
	}
	c.machines = append(c.machines, n)
	return n, n.connect(ctx)
}

// Boot starts a machine that has containerd and the images, and has not joined the cluster yet.
func (c *Cluster) Boot(ctx context.Context) (*Node, error) {
	n, err := c.BootApart(ctx)
	if err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, n)
	if err := lab.Eventually(ctx, func() error { return n.Run(ctx, "ctr", "version").Err() }); err != nil {
		return nil, fmt.Errorf("containerd does not start: %w\n%s", err, n.Log("containerd"))
	}
	for _, image := range c.images {
		if err := n.Run(ctx, "ctr", "--namespace", "k8s.io", "images", "import", image).Err(); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *Node) startPID1() error {
	if err := os.MkdirAll(n.file("home"), 0o700); err != nil {
		return err
	}
	cmd := roleBoot.command(n.file(""), strconv.Itoa(n.number), n.cluster.programs.debian, string(n.cluster.init))
	cmd.Env, cmd.Stderr, cmd.SysProcAttr.Cloneflags = n.env(), os.Stderr, namespaces
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if n.pid1, err = startHelper(cmd); errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%w: the node lab needs CAP_SYS_ADMIN, to create namespaces", lab.ErrMissing)
	} else if err != nil {
		return err
	}
	if n.cluster.init == Systemd {
		if n.watchdog, err = startWatchdog(n.pid()); err != nil {
			return errors.Join(err, n.pid1.cmd.Process.Kill(), n.pid1.stop())
		}
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != booted+"\n" {
		return errors.Join(errors.New("its first process failed: does TestMain call nodelab.Reexec?"), n.stop())
	}
	if n.cluster.init == Systemd { // a process cannot be entered during its exec, and systemd closes stdout after that
		_, err = io.Copy(io.Discard, stdout)
	}
	return err
}

func (n *Node) stop() (err error) {
	if n.watchdog != nil {
		err = n.watchdog.stop()
	}
	return errors.Join(err, n.pid1.stop())
}

// connect plugs the node into the first node's bridge, and routes the pods' subnets.
func (n *Node) connect(ctx context.Context) (err error) {
	ip := func(on *Node, args string) {
		if err == nil {
			err = on.Run(ctx, "ip", strings.Fields(args)...).Err()
		}
	}
	ip(n, "link set lo up")
	ip(n, "link add br0 type bridge")
	ip(n, "address add "+n.IP()+"/24 dev br0")
	// A bridge would take the lowest address of its ports, which changes as nodes join.
	ip(n, fmt.Sprintf("link set br0 address 02:00:00:00:00:%02x up", n.number))
	ip(n, "route add default dev br0")
	first := n.cluster.machines[0]
	if n == first || err != nil {
		return err
	}
	// Only the host's PID namespace has both nodes' processes.
	err = first.enter(unix.CLONE_NEWNET, func() error {
		return hostCommand(ctx, "ip", "link", "add", n.Name(), "type", "veth", "peer", "name", "uplink",
			"netns", strconv.Itoa(n.pid()))
	})
	ip(first, "link set "+n.Name()+" master br0 up")
	ip(n, "link set uplink master br0 up")
	for _, other := range n.cluster.machines[:n.number-1] {
		ip(other, "route add "+n.podSubnet()+" via "+n.IP())
		ip(n, "route add "+other.podSubnet()+" via "+other.IP())
	}
	return err
}

// Log returns the end of the log of kubelet, containerd or a unit.
func (n *Node) Log(daemon string) string {
	text, _ := os.ReadFile(n.file(daemon + ".log"))
	return lab.Tail(string(text))
}
