package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/purser/purser/test/lab"
)

var installed = flag.Bool("installed", false, "build an archive and go install from a clone, which takes minutes")

const chart = "../../deploy/chart"

// tool runs another's program.
func (s site) tool(dir, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", program, args, err, out, stderr.String())
	}
	return string(out), nil
}

func (s site) helm(values string, args ...string) (string, error) {
	helm, err := lab.Find(s.ctx, "helm", "kubernetes-helm")
	lab.Need(s.t, err)
	s.write("values.yaml", values)
	return s.tool("", helm, append(args, chart, "--namespace", s.Namespace, "--values", s.Path("values.yaml"),
		"--kube-version", "1.34.0")...)
}

func (s site) render(values string, flags ...string) string {
	s.t.Helper()
	_, lintErr := s.helm(values, "lint", "--strict")
	manifest, err := s.helm(values, append([]string{"template", "team"}, flags...)...)
	s.must(errors.Join(lintErr, err))
	return manifest
}

// mount writes the files that the kubelet would give the chart's pod, and returns the pod.
func (s site) mount(values string, secrets map[string]map[string][]byte) corev1.PodSpec {
	var config corev1.ConfigMap
	var set appsv1.StatefulSet
	s.must(errors.Join(
		yaml.Unmarshal([]byte(s.render(values, "--show-only", "templates/config.yaml")), &config),
		yaml.UnmarshalStrict([]byte(s.render(values, "--show-only", "templates/statefulset.yaml")), &set)))
	s.write("purser.yaml", strings.ReplaceAll(config.Data["purser.yaml"], "address: :", "address: 127.0.0.1:"))
	for _, source := range set.Spec.Template.Spec.Volumes[0].Projected.Sources[1:] {
		for _, item := range source.Secret.Items {
			s.must(os.MkdirAll(filepath.Dir(s.Path(item.Path)), 0o700))
			s.write(item.Path, string(secrets[source.Secret.Name][item.Key]))
		}
	}
	return set.Spec.Template.Spec
}

func (s site) get(port int, route string) string {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", port, route))
	s.must(err)
	body, err := io.ReadAll(response.Body)
	if s.must(errors.Join(err, response.Body.Close())); response.StatusCode != http.StatusOK {
		s.t.Errorf("%s gives %s", route, response.Status)
	}
	return string(body)
}

func TestTheChart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ports, err := lab.FreePorts(3)
	s.must(err)
	// The API server refuses a pod template that breaks this.
	s.must(s.Lab.Apply(s.ctx,
		fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, "+
			"labels: {pod-security.kubernetes.io/enforce: restricted}}}", s.Namespace)))
	metrics := fmt.Sprintf("metrics: {port: %d}\n", ports[0])
	s.must(s.Lab.DryRun(s.ctx, s.render(metrics)))
	s.mount(metrics, nil)
	s.must(s.Serve(s.ctx))
	s.Server.Terminate()
	s.must(os.RemoveAll(s.Path("data")))

	// A pod has its service account's token, which here is a kubeconfig. The rights are those for a pod.
	values := func(kubeconfig string) string {
		return metrics +
			fmt.Sprintf(`grpc: {enabled: true, port: %d, tlsSecret: tls, clientCASecret: callers, tokenReview: true}
webhook: {enabled: true, port: %d, tlsSecret: tls, caBundle: %q}
signingKeySecret: key
rbac: {claimNamespaces: [default]}
config:
  grpc: {tokenReview: {%s}}
  access: [{role: operator, users: ["system:serviceaccount:%s:purser"]}]
  clusters:
    - {%[4]s name: prod, namespace: %[5]s, apiServers: {endpoints: [%s, %s, %s]},
       signerClasses: [{name: ci, signerSecret: s, bundleConfigMap: b, leaves: [{secret: leaf, commonName: ci}]}]}
`, ports[1], ports[2], s.Lab.ServingCA.Cert, kubeconfig, s.Namespace, s.Lab.Replicas[0].URL(), s.Lab.Replicas[1].URL(),
				s.Lab.Replicas[2].URL())
	}
	s.must(s.Lab.DryRun(s.ctx, s.render(values(""))))
	s.must(s.Lab.Apply(s.ctx, s.render(values(""), "--show-only", "templates/rbac.yaml")))
	s.must(s.Lab.WriteTokenKubeconfig(s.ctx, s.Path("pod.kubeconfig"), s.Namespace, "team-purser"))
	public := s.out(0, "new-key signing.key")
	serving, err := s.Lab.ServingCA.Server()
	s.must(err)
	pod := s.mount(values("kubeconfig: pod.kubeconfig,"), map[string]map[string][]byte{
		"tls": {"tls.crt": serving.Cert, "tls.key": serving.Key}, "callers": {"ca.crt": s.Lab.BaseCA.Cert},
		"key": {"signing.key": []byte(s.read("signing.key"))},
	})
	container := pod.Containers[0]
	pod.Volumes, pod.Containers[0].VolumeMounts = nil, nil
	_, err = s.Lab.Core.Pods(s.Namespace).Create(s.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: pod},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if s.must(err); !*container.SecurityContext.ReadOnlyRootFilesystem {
		t.Error("the root file system can be written")
	}

	s.must(errors.Join(s.Serve(s.ctx), s.AwaitTrusted(s.ctx, "prod")))
	leaked := s.pair("leaf")
	s.write("ca.crt", string(s.Lab.ServingCA.Cert))
	s.write("token", s.token("purser", "purser"))
	s.out(0, fmt.Sprintf(
		"revoke --cluster prod --class ci --id r1 --wait --server 127.0.0.1:%d --cacert ca.crt --token-file token", ports[1]))
	s.must(s.answers(refused, leaked))
	if r := s.out(0, "revocation get r1"); strings.Contains(r, "forbidden") || s.out(0, "audit key") != public {
		t.Errorf("a right is missing, or it signs with another key:\n%s", r)
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		s.contains(s.get(ports[0], probe.HTTPGet.Path), "ok")
	}
	s.contains(s.get(ports[0], "/metrics"), "purser_revocation_duration_seconds_count 1\n",
		`purser_streams{machine="revocation",state="Revoked"} 1`)
}

func TestTheChartServesTheConsole(t *testing.T) {
	t.Parallel()
	s, issuer := newSite(t), lab.StartIssuer()
	defer issuer.Stop()
	issuer.LogInAs(lab.Person("ann@example.com"))
	ports, portErr := lab.FreePorts(3)
	serving, err := s.Lab.ServingCA.Server()
	s.must(errors.Join(portErr, err))
	home := fmt.Sprintf("https://127.0.0.1:%d", ports[2])
	values := fmt.Sprintf(`metrics: {port: %d}
grpc: {enabled: true, port: %d, tlsSecret: tls, %s}
console: {enabled: true, port: %d, tlsSecret: tls, publicURL: %q, clientID: %s, oidcSecret: oidc}
config: {access: [{role: viewer, users: ["oidc:ann@example.com"]}], console: {sessionLifetime: 1h}, approvals: [], notifications: []}
`, ports[0], ports[1], issuer.Config(), ports[2], home, lab.ConsoleClient)
	manifest := s.render(values)
	s.must(s.Lab.DryRun(s.ctx, manifest))
	s.contains(manifest, "team-purser-console", "targetPort: console",
		fmt.Sprint("{name: console, containerPort: ", ports[2]))
	s.mount(values, map[string]map[string][]byte{
		"tls": {"tls.crt": serving.Cert, "tls.key": serving.Key}, "oidc": {"client-secret": []byte(issuer.Secret)},
	})
	s.must(s.Serve(s.ctx))

	jar, jarErr := cookiejar.New(nil)
	transport, err := s.Lab.Transport(lab.Pair{})
	s.must(errors.Join(jarErr, err))
	response, err := (&http.Client{Jar: jar, Transport: transport}).Get(home)
	s.must(err)
	page, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	s.contains(string(page), "ann@example.com")
}

func TestTheChartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for values, says := range map[string]string{
		"grpc: {enabled: true}":                   "grpc.tlsSecret is required",
		"grpc: {enabled: true, tlsSecret: t}":     "no anonymous mode",
		"webhook: {enabled: true, tlsSecret: t}":  "set webhook.caBundle",
		"config: {metrics: {address: ':1'}}":      "would not fit the probes",
		"replicas: 2":                             "needs postgres.url",
		"postgres: {url: 'postgres://db/purser'}": "signingKeySecret is required",
		"{signingKeySecret: k, postgres: {url: 'postgres://u:hunter2@db/purser'}}":               "take the password out",
		"grpc: {enabled: true, tlsSecret: t, oidc: {issuer: 'https://a'}}":                       "needs issuer and clientID",
		"config: {console: {sessionLifetime: 1h}}":                                               "needs console.enabled",
		"console: {enabled: true, tlsSecret: t}":                                                 "and grpc.oidc",
		"config: {clustrs: []}":                                                                  "clustrs",
		"webhook: {enabled: true, tlsSecret: t, caBundle: c, mode: record, failurePolicy: Fail}": "to Ignore",
	} {
		if _, err := s.helm(values, "template"); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gives %v", values, err)
		}
	}
	hosted := s.render(
		"config: {discover: [{namespaceSelector: a=b, layout: hypershift, signing: delegated, watchRequests: true}]}",
		"--show-only", "templates/rbac.yaml")
	s.must(s.Lab.DryRun(s.ctx, hosted))
	s.contains(hosted, "kind: ClusterRole\n", "certificaterevocationrequests/status", "pods")
	replicated := s.render(
		`{replicas: 3, signingKeySecret: k, postgres: {url: "postgres://u@db:5432/purser", passwordSecret: p},
  config: {aws: {}, access: [{role: claimant, users: [u], pools: [p], namespaces: [kube-public]}]}}`)
	s.must(s.Lab.DryRun(s.ctx, replicated))
	s.contains(replicated, "replicas: 3", "postgres: postgres://u@db:5432/purser", "PGPASSWORD", "PodDisruptionBudget",
		"namespace: kube-public")
	if elsewhere := s.render("config: {clusters: [{name: a, namespace: a, kubeconfig: k}]}"); strings.Contains(elsewhere,
		"Role") {
		t.Errorf("a cluster elsewhere gets rights here:\n%s", elsewhere)
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	promtool, err := lab.FindPromtool(s.ctx)
	lab.Need(t, err)
	_, checkErr := s.tool("", promtool, "check", "rules", chart+"/alerts.yaml")
	_, err = s.tool("testdata", promtool, "test", "rules", "alerts.yaml")
	s.must(errors.Join(checkErr, err))

	ports, err := lab.FreePorts(1)
	s.must(err)
	s.serve(plain +
		fmt.Sprintf(
			"metrics: {address: '127.0.0.1:%d'}\naws: {emailTemplate: 'a+{name}@example.com', pools: [{name: p, size: 0}]}\n",
			ports[0]))
	rules := s.render("metrics: {alerts: true, serviceMonitor: true}", "--show-only", "templates/monitoring.yaml")
	var page string
	for _, name := range regexp.MustCompile(`purser_\w+`).FindAllString(rules, -1) {
		s.eventually(func() error {
			if page = s.get(ports[0], "/metrics"); !strings.Contains(page, "# TYPE "+name+" ") {
				return fmt.Errorf("the server has no metric %s", name)
			}
			return nil
		})
	}
	lint := exec.CommandContext(s.ctx, promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(page)
	if out, err := lint.CombinedOutput(); err != nil || page == "" {
		t.Errorf("promtool says of the metrics: %s", out)
	}
}

func TestInstalledBinaries(t *testing.T) {
	if !*installed {
		t.Skip("it builds for minutes: run make check-dist")
	}
	clone, bin := t.TempDir(), t.TempDir()
	t.Setenv("GOBIN", bin)
	s := newSite(t)
	run := func(dir string, command ...string) string {
		out, err := s.tool(dir, command[0], command[1:]...)
		s.must(err)
		return strings.TrimSpace(out)
	}
	run("../..", "git", "clone", "--quiet", ".", clone)
	run(clone, "go", "install", "-buildvcs=auto", "./cmd/purser") // the default, whatever this machine's GOFLAGS say
	run(clone, "make", "dist", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	run(clone+"/dist", "sh", "-c", `shasum -a 256 --check SHA256SUMS && tar -xzf purser-*.tar.gz -C "$GOBIN"`)
	commit := run(clone, "git", "rev-parse", "HEAD")
	unpacked, err := filepath.Glob(bin + "/*/purser")
	s.must(errors.Join(err, os.RemoveAll(clone)))

	defer func(purser, client string) { s.Lab.Purser, s.Lab.Client = purser, client }(s.Lab.Purser, s.Lab.Client)
	for i, binary := range []string{unpacked[0], bin + "/purser"} {
		s.Lab.Purser, s.Lab.Client = binary, binary
		s.contains(s.out(0, "version"), "commit "+commit)
		s.serve(hyperShift)
		leaked := s.pair(customerLeaf)
		s.revoke(0, fmt.Sprint("r", i), customer, "--wait")
		s.must(s.answers(refused, leaked))
		s.Server.Terminate()
		if content, err := os.ReadFile(binary); err != nil || bytes.Contains(content, []byte("purser/adapters/fake")) {
			t.Errorf("%s has the fakes (%v)", binary, err)
		}
	}
}
