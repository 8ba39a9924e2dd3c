package install

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/mod/sumdb/note"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/purser/purser/test/lab"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a temporary root, with stand-ins for systemctl, the kubelet and the API server.
type node struct {
	Host
	t       *testing.T
	options Options
	ca      lab.Pair

	mu sync.Mutex
	// running is the manifest of the API server's process, and restarts counts the processes.
	running  string
	restarts int
	// deadKubelet restarts nothing. With brokenCA as its --client-ca-file, the API server is never ready.
	deadKubelet bool
	brokenCA    string
	object      corev1.Node
	kubeadm     *corev1.ConfigMap
	reportPatch string
	version     string

	unit unitState
	// unitStarts counts restarts, and crashes has the agent exit at once.
	unitStarts int
	crashes    bool
}

func newNode(t *testing.T) *node {
	n := &node{t: t, version: "v1.34.3", kubeadm: kubeadmConfig(v1beta4 + "apiServer: {}\n")}
	n.object.Name, n.kubeadm.Name = "n1", kubeadmConfigMap
	n.Host = Host{Root: t.TempDir(), Timeout: time.Second, Systemctl: n.systemctl, Progress: func(string) {}}
	n.Kubeconfig, n.options = n.path(AdminKubeconfig), Options{From: n.path("/root/n1"), Binary: n.path("/root/purser")}
	var err error
	n.ca, err = lab.NewCA("kubernetes")
	must(t, err)
	server := n.serve()
	key, _, err := note.GenerateKey(rand.Reader, "purser-agent")
	must(t, err)
	kubeconfig, err := json.Marshal(n.ca.Cert)
	must(t, err)
	kubeconfig = fmt.Appendf(nil, `{clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}],
users: [{name: u, user: {token: good}}],
contexts: [{name: c, context: {cluster: c, user: u}}]}`, server.URL, kubeconfig)
	_, port, _ := strings.Cut(server.Listener.Addr().String(), ":")
	for path, text := range map[string]string{
		manifestPath: pod(strings.Join([]string{
			"    - --client-ca-file=" + ClusterCA, "    - " + defaultAuthz, "    - --secure-port=" + port}, "\n")),
		ClusterCA:                    string(n.ca.Cert),
		AdminKubeconfig:              string(kubeconfig),
		"/root/purser":               "the binary",
		"/root/n1/" + KubeconfigFile: string(kubeconfig),
		"/root/n1/" + NodeKeyFile:    key + "\n",
		"/root/n1/" + ConfigFile: "{name: n1, nodeKeyFile: node.key, kubeconfig: agent.kubeconfig, namespace: ns, " +
			"configMap: total-client-ca, baseCA: " + ClusterCA + ", out: " + Out + "}",
		"/run/systemd/system/x": "", "/etc/systemd/system/x": "", "/var/lib/x": "",
	} {
		n.put(path, text)
	}
	n.running = n.text(manifestPath)
	return n
}

func (n *node) put(path, text string) {
	must(n.t, errors.Join(os.MkdirAll(filepath.Dir(n.path(path)), 0o700), os.WriteFile(n.path(path), []byte(text), 0o600)))
}

func (n *node) text(path string) string {
	data, _ := n.read(path) // a missing file is empty
	return string(data)
}

func (n *node) replace(path, from, to string) {
	n.put(path, strings.Replace(n.text(path), from, to, 1))
}

func (n *node) locked(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func (n *node) serve() *httptest.Server {
	serving, err := n.ca.Server()
	must(n.t, err)
	cert, err := tls.X509KeyPair(serving.Cert, serving.Key)
	must(n.t, err)
	server := httptest.NewUnstartedServer(n)
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	server.TLS.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if now := n.text(manifestPath); now != n.running && !n.deadKubelet {
			n.running, n.restarts = now, n.restarts+1
		}
		config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{cert}}
		config.SetSessionTicketKeys([][32]byte{sha256.Sum256(fmt.Append(nil, serving.Key, n.restarts))})
		return config, nil
	}
	server.StartTLS()
	n.t.Cleanup(server.Close)
	return server
}

func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	body, err := io.ReadAll(r.Body)
	writes := r.Method != http.MethodGet && !r.URL.Query().Has("dryRun")
	w.Header().Set("Content-Type", "application/json")
	running, _ := parseManifest([]byte(n.running))
	switch path := strings.TrimPrefix(r.URL.Path, "/api/v1"); {
	case r.Header.Get("Authorization") != "Bearer good":
		w.WriteHeader(http.StatusUnauthorized)
	case running.ClientCA == n.brokenCA || !n.has(running.ClientCA):
		w.WriteHeader(http.StatusServiceUnavailable)
	case path == "/readyz":
	case path == "/version":
		_, err = fmt.Fprintf(w, `{"gitVersion": %q}`, n.version)
	case path == "/nodes":
		err = json.NewEncoder(w).Encode(corev1.NodeList{Items: []corev1.Node{n.object}})
	case path == "/nodes/n1":
		if writes {
			n.object.Annotations = nil
			if strings.Contains(string(body), Out) {
				metav1.SetMetaDataAnnotation(&n.object.ObjectMeta, installedAnnotation, Out)
			}
			if strings.Contains(string(body), AuthzOut) {
				metav1.SetMetaDataAnnotation(&n.object.ObjectMeta, blocksAnnotation, AuthzOut)
			}
		}
		err = json.NewEncoder(w).Encode(n.object)
	case path == "/namespaces/kube-system/configmaps/kubeadm-config":
		if writes {
			n.kubeadm = new(corev1.ConfigMap)
			_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, n.kubeadm)
		}
		err = errors.Join(err, json.NewEncoder(w).Encode(n.kubeadm))
	case path == "/namespaces/ns/configmaps/total-client-ca-reports":
		n.reportPatch = string(body)
		err = json.NewEncoder(w).Encode(corev1.ConfigMap{})
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	if err != nil {
		n.t.Error(err)
	}
}

func (n *node) systemctl(_ context.Context, args ...string) error {
	ok := n.has(unitPath)
	switch strings.TrimSuffix(strings.Join(args, " "), " "+unitName) {
	case "daemon-reload":
		ok = true
	case "is-enabled --quiet":
		ok = n.unit.Enabled
	case "is-active --quiet":
		ok = n.unit.Active
	case "enable":
		n.unit.Enabled = ok
	case "restart":
		n.unit.Active, n.unitStarts = ok && !n.crashes, n.unitStarts+1
		if n.has(manifestPath) {
			n.put(Out+".state", "the agent's")
		}
	case "stop":
		n.unit.Active = false
	case "disable --now":
		n.unit = unitState{}
	default:
		ok = false
	}
	if !ok {
		return fmt.Errorf("systemctl %s fails", args)
	}
	return nil
}

// state describes each file, the unit and the cluster.
func (n *node) state() (lines []string) {
	must(n.t, filepath.Walk(n.Root, func(path string, info fs.FileInfo, err error) error {
		if path = strings.TrimPrefix(path, n.Root); err == nil {
			owner, _ := n.accessOf(path)
			sum := sha256.Sum256([]byte(n.text(path)))
			lines = append(lines, fmt.Sprintf("%s %s %d %.4x", path, info.Mode(), owner.UID, sum))
		}
		return err
	}))
	n.locked(func() {
		lines = append(lines, fmt.Sprint(n.unit, n.object.Annotations, n.kubeadm.Annotations, n.kubeadm.Data))
	})
	return lines
}

func (n *node) checkState(want []string) {
	n.t.Helper()
	if diff := cmp.Diff(want, n.state()); diff != "" {
		n.t.Errorf("the node differs (-want +got):\n%s", diff)
	}
}
