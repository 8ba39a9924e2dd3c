package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/adapters/setup"
	"github.com/purser/purser/agent"
	"github.com/purser/purser/test/lab"
)

const (
	initLine = "init --kubeconfig admin.kubeconfig --name prod --dir out"
	// The lab has no Nodes, so the one replica that init finds is named after its host.
	initNode = "out/nodes/127.0.0.1/"
)

func newInitSite(t *testing.T) (site, lab.Pair) {
	s := newSite(t)
	admin, err := s.Lab.BaseCA.Client("admin", "system:masters")
	s.must(errors.Join(err, s.Lab.WriteKubeconfig(s.Path("admin.kubeconfig"), admin)))
	t.Cleanup(func() { // the tests share the namespace, and init refuses one with another server's order
		_ = s.Lab.Core.ConfigMaps("purser-system").Delete(context.Background(), "total-client-ca", metav1.DeleteOptions{})
	})
	return s, admin
}

func (s site) initialize() (result setup.Result) {
	s.t.Helper()
	s.must(json.Unmarshal([]byte(s.out(0, initLine+" -o json")), &result))
	return result
}

// initFiles returns the text of each file that init wrote, which must all be private.
func (s site) initFiles() map[string]string {
	files := map[string]string{}
	s.must(filepath.Walk(s.Path("out"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			s.t.Errorf("%s has mode %s", path, info.Mode())
		}
		if name := strings.TrimPrefix(path, s.Dir+"/"); err == nil && !info.IsDir() {
			files[name] = s.read(name)
		}
		return err
	}))
	return files
}

// listsSecrets tries a kubeconfig of init.
func (s site) listsSecrets(kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", s.Path(kubeconfig))
	s.must(err)
	_, err = corev1client.NewForConfigOrDie(config).Secrets("purser-system").List(s.ctx, metav1.ListOptions{})
	return err
}

func TestInitWritesFilesThatWork(t *testing.T) {
	t.Parallel()
	s, admin := newInitSite(t)
	s.says(initLine, "created", "--group on-call", "purser node install --from "+strings.TrimSuffix(initNode, "/"))
	files, result := s.initFiles(), s.initialize()
	if len(files) != 6 || !maps.Equal(files, s.initFiles()) || result.Server.Change != setup.Unchanged {
		t.Errorf("it wrote %d files, or a second run changed one: %+v", len(files), result)
	}
	if left := time.Until(result.Nodes[0].TokenExpireTime); left < 364*24*time.Hour || left > 365*24*time.Hour {
		t.Errorf("the agent's token lasts %s", left)
	}
	for _, text := range files {
		s.lacks(text, base64.StdEncoding.EncodeToString(admin.Key))
	}
	secrets, err := s.Lab.Core.Secrets("purser-system").List(s.ctx,
		metav1.ListOptions{FieldSelector: "type=kubernetes.io/service-account-token"})
	if s.must(err); len(secrets.Items) > 0 || s.listsSecrets(initNode+"agent.kubeconfig") == nil {
		t.Error("a token is in a Secret, or the agent can read Secrets")
	}

	// As on a cluster that is not kubeadm's: the agent gets other paths, which a later init keeps.
	replica := s.Lab.Replicas[0]
	s.write(initNode+"agent.yaml", strings.NewReplacer("/etc/kubernetes/pki/ca.crt", s.Lab.Path("base-ca.crt"),
		"/etc/kubernetes/pki/purser/client-ca.crt", replica.ClientCAFile()).Replace(s.read(initNode+"agent.yaml")))
	s.initialize()
	config, err := agent.LoadConfig(s.Path(initNode + "agent.yaml"))
	if s.must(err); config.Out != replica.ClientCAFile() || int(config.APIServerPort) != replica.Port {
		t.Fatalf("the agent's config is %+v", config)
	}
	s.Server, err = lab.Spawn(s.Path("serve.log"), s.Lab.Purser, "serve", "--config", s.Path("out/purser.yaml"),
		"--data-dir", s.Path("data"))
	s.must(err)
	s.must(s.Server.Until(s.ctx, func() error { return s.Run(s.ctx, "class", "list").Err() }))
	s.says("class list", "on-call")
	if key := strings.TrimSpace(s.out(0, "audit key")); key != config.PurserKey {
		t.Errorf("the server signs with %s, and the agent follows %s", key, config.PurserKey)
	}

	s.eventually(func() error {
		_, err := s.Lab.Core.ConfigMaps("purser-system").Get(s.ctx, "total-client-ca", metav1.GetOptions{})
		return err
	})
	s.contains(s.out(2, strings.Replace(initLine, "out", "second", 1)), "copy the server's signing.key to second/")

	s.Server.Terminate()
	key := strings.TrimSpace(s.out(0, "replace-key --config out/purser.yaml --data-dir data"))
	if again := s.initialize(); key == config.PurserKey || again.Nodes[0].Key != result.Nodes[0].Key {
		t.Error("the server's key is the same, or the node's is not")
	}
	s.contains(s.read(initNode+"agent.yaml"), key)
}

func TestInitRepairs(t *testing.T) {
	t.Parallel()
	s, _ := newInitSite(t)
	s.initialize()
	s.write("out/purser.yaml", "# Ours.\n"+s.read("out/purser.yaml"))
	before := s.initFiles()

	bindings := schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "rolebindings"}
	s.must(s.Lab.Dynamic.Resource(bindings).Namespace("purser-system").Delete(s.ctx, "purser", metav1.DeleteOptions{}))
	s.must(s.Lab.Apply(s.ctx, `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
"metadata": {"name": "purser", "namespace": "purser-system"}, "roleRef": {"kind": "Role", "name": "none"}}`))
	s.must(s.Lab.Core.ServiceAccounts("purser-system").Delete(s.ctx, "purser-agent", metav1.DeleteOptions{}))
	soon, err := s.Lab.SignToken(s.ctx, "purser-system", "purser", time.Now(), time.Now().Add(29*24*time.Hour))
	s.must(err)
	kept, _, _ := strings.Cut(before["out/purser.kubeconfig"], "token: ")
	s.write("out/purser.kubeconfig", kept+"token: "+soon+"\n")

	if result := s.initialize(); result.Server.Change != setup.Updated || result.Nodes[0].Change != setup.Updated {
		t.Errorf("it says %+v", result)
	}
	s.lacks(s.read("out/purser.kubeconfig"), soon)
	s.eventually(func() error { return s.listsSecrets("out/purser.kubeconfig") })
	for name, text := range s.initFiles() {
		if name != "out/purser.kubeconfig" && (text != before[name]) != (name == initNode+"agent.kubeconfig") {
			t.Errorf("%s: only the tokens should be new", name)
		}
	}
}

func TestInitRefuses(t *testing.T) {
	t.Parallel()
	s, _ := newInitSite(t)
	nobody, err := s.Lab.BaseCA.Client("nobody")
	s.must(errors.Join(err, s.Lab.WriteKubeconfig(s.Path("nobody.kubeconfig"), nobody)))
	s.write("broken.kubeconfig", "users: hunter2")
	s.contains(s.out(1, strings.Replace(initLine, "admin", "nobody", 1)), "cluster administrator")
	s.contains(s.out(2, strings.Replace(initLine, "admin", "absent", 1)), "absent.kubeconfig")
	s.lacks(s.out(2, strings.Replace(initLine, "admin", "broken", 1)), "hunter2")
	s.contains(s.out(2, strings.Replace(initLine, "prod", "../prod", 1)), "--name")
	if _, err := os.Stat(s.Path("out")); err == nil {
		t.Error("a refused init left a directory")
	}

	s.initialize()
	s.contains(s.out(2, strings.Replace(initLine, "prod", "dev", 1)), "belongs to cluster prod")
	s.must(os.Remove(s.Path("out/signing.key")))
	s.contains(s.out(2, initLine), "copy the server's signing key")
	encode := base64.StdEncoding.EncodeToString
	s.write("out/purser.kubeconfig",
		strings.Replace(s.read("out/purser.kubeconfig"), encode(s.Lab.ServingCA.Cert), encode(s.Lab.BaseCA.Cert), 1))
	s.contains(s.out(2, initLine), "belongs to another cluster")
}
