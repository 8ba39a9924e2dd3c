//go:build linux

package nodes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/test/nodelab"
)

const (
	manifest  = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	clusterCA = "/etc/kubernetes/pki/ca.crt"
	agentFile = "/etc/kubernetes/pki/purser/client-ca.crt"
	flagText  = "--client-ca-file="
)

// adminConfig calls a node's own replica, from that node.
func (s story) adminConfig(n *nodelab.Node) *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("https://"+n.APIServer(), n.Path(nodelab.AdminKubeconfig))
	s.must(err)
	config.Dial, config.Timeout, config.QPS = n.Dial, 30*time.Second, -1
	return config
}

func (s story) core(n *nodelab.Node) *corev1client.CoreV1Client {
	client, err := corev1client.NewForConfig(s.adminConfig(n))
	s.must(err)
	return client
}

func (s story) read(n *nodelab.Node, path string) string {
	s.t.Helper()
	data, err := os.ReadFile(n.Path(path))
	s.must(err)
	return string(data)
}

var startTime = regexp.MustCompile(`(?m)^process_start_time_seconds .*`)

// process identifies a node's API server process, which must be ready.
func (s story) process(n *nodelab.Node) string {
	s.t.Helper()
	client := s.core(n).RESTClient()
	s.must(client.Get().AbsPath("/readyz").Do(s.ctx).Error())
	metrics, err := client.Get().AbsPath("/metrics").DoRaw(s.ctx)
	if s.must(err); !startTime.Match(metrics) {
		s.t.Fatal("the API server does not say when it started")
	}
	return string(startTime.Find(metrics))
}

func (s story) kubeadmConfig() *corev1.ConfigMap {
	s.t.Helper()
	configMap, err := s.core(s.Nodes[0]).ConfigMaps("kube-system").Get(s.ctx, "kubeadm-config", metav1.GetOptions{})
	s.must(err)
	return configMap
}

func (s story) kubeadmKeepsFlag() bool {
	return strings.Contains(s.kubeadmConfig().Data["ClusterConfiguration"], agentFile)
}

// snapshot is all that install may change.
type snapshot struct {
	Manifest string
	// Files has the mode of each path.
	Files                                        map[string]fs.FileMode
	NodeAnnotations, Kubeadm, KubeadmAnnotations map[string]string
}

func (s story) snapshot(n *nodelab.Node) snapshot {
	s.t.Helper()
	node, err := s.core(n).Nodes().Get(s.ctx, n.Name(), metav1.GetOptions{})
	s.must(err)
	kubeadm := s.kubeadmConfig()
	taken := snapshot{s.read(n, manifest), map[string]fs.FileMode{}, node.Annotations, kubeadm.Data, kubeadm.Annotations}
	for _, dir := range []string{filepath.Dir(manifest), filepath.Dir(clusterCA), "/etc/purser", "/var/lib/purser-node"} {
		err := filepath.Walk(n.Path(dir), func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				taken.Files[strings.TrimPrefix(path, n.Path(""))] = info.Mode()
			}
			return err
		})
		if !errors.Is(err, fs.ErrNotExist) {
			s.must(err)
		}
	}
	return taken
}

func (s story) isStill(n *nodelab.Node, want snapshot) {
	s.t.Helper()
	if diff := cmp.Diff(want, s.snapshot(n)); diff != "" {
		s.t.Fatalf("%s has changed (-before +now):\n%s", n.Name(), diff)
	}
}

// runPod needs the controller manager, the scheduler and a kubelet. It returns the name of a new pod that runs.
func (s story) runPod() string {
	s.t.Helper()
	name, first := fmt.Sprint("d", time.Now().UnixNano()), s.Nodes[0]
	s.run(first, 0, "kubectl create deployment "+name+" --image "+nodelab.Busybox+" -- /bin/busybox sleep 100000")
	s.await(first, "kubectl wait --for=condition=Available deployment/"+name)
	return s.run(first, 0, "kubectl get pods -l app="+name+" -o jsonpath={.items[0].metadata.name}")
}

// checkWorks shows that the controllers work, and that each kubelet has called in since now.
func (s story) checkWorks() {
	s.t.Helper()
	since, first := time.Now(), s.Nodes[0]
	s.runPod()
	for _, n := range s.Nodes {
		s.eventually(func() error {
			out := s.try(first, "kubectl -n kube-node-lease get lease "+n.Name()+" -o jsonpath={.spec.renewTime}").Stdout
			if renewed, err := time.Parse(time.RFC3339, out); err != nil || renewed.Before(since) {
				return fmt.Errorf("the kubelet of %s last renewed its Lease at %q", n.Name(), out)
			}
			return nil
		})
	}
	s.await(first, "kubectl wait --for=condition=Ready nodes --all")
}

// readySince has the time at which each node's Ready condition last changed.
func (s story) readySince() (times []string) {
	const path = `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].lastTransitionTime}`
	return strings.Fields(s.run(s.Nodes[0], 0, "kubectl get nodes -o "+path))
}
