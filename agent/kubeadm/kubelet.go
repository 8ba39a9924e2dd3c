package kubeadm

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"github.com/purser/purser/adapters/probe"
	pb "github.com/purser/purser/proto/purser/v1"
)

const kubeletClientPair = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// isKubelet matches the status of a live process of root's, named kubelet, that is in no PID namespace below this one.
var isKubelet = regexp.MustCompile(`(?ms)\AName:\tkubelet$.*^State:\t[^ZX].*^Uid:\t0\t.*^NSpid:\t\d+$`)

// Kubelets returns the process ids of the node's kubelet: one, unless it is down or something poses as it.
func (n Node) Kubelets() (pids []int) {
	paths, _ := filepath.Glob(n.path("/proc/[0-9]*/status")) // the pattern is valid
	for _, path := range paths {
		if status, _ := os.ReadFile(path); isKubelet.Match(status) { //nolint:gosec // it is under /proc
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// StopKubelets asks the processes to exit. kubeadm depends on a supervisor that starts the kubelet whenever it exits.
func StopKubelets(pids []int) (err error) {
	for _, pid := range pids {
		if failure := syscall.Kill(pid, syscall.SIGTERM); failure != nil && !errors.Is(failure, syscall.ESRCH) {
			err = fmt.Errorf("it cannot stop the kubelet: %w", failure)
		}
	}
	return err
}

// Gone reports whether none of the processes runs any more.
func (n Node) Gone(pids []int) bool {
	return !slices.ContainsFunc(n.Kubelets(), func(pid int) bool { return slices.Contains(pids, pid) })
}

// KubeletRefuses reports whether the kubelet answers and refuses the node's own certificate, which is of the cluster's
// CA and has no right there. An error says that the kubelet would follow no block.
func (n Node) KubeletRefuses(ctx context.Context) (bool, error) {
	pair, err := tls.LoadX509KeyPair(n.path(kubeletClientPair), n.path(kubeletClientPair))
	if err != nil {
		return false, errors.New("it cannot read " + kubeletClientPair + ", to test the kubelet")
	}
	outcome, _ := probe.TryKubelet(ctx, "127.0.0.1", &pair)
	if outcome == pb.Trial_OUTCOME_ACCEPTED {
		return false, errors.New("its kubelet lets in every certificate of the cluster's CA")
	}
	return outcome == pb.Trial_OUTCOME_REFUSED, nil
}
