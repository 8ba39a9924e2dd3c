package e2e

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

var hiveCRD = flag.String("hive-crd", "", "a file with another definition of ClusterDeployment, such as Hive's own")

const (
	minimalCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterdeployments.hive.openshift.io}
spec:
  group: hive.openshift.io
  names: {kind: ClusterDeployment, plural: clusterdeployments}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`
	heron = `apiVersion: hive.openshift.io/v1
kind: ClusterDeployment
metadata:
  name: heron
spec:
  clusterName: heron
  baseDomain: lab.example.com
  platform:
    aws: {region: eu-west-1, credentialsSecretRef: {name: aws}}
  provisioning: {installConfigSecretRef: {name: config}}
`
	password  = "hunter2-of-vsphere"
	onVSphere = "vsphere: {credentialsSecretRef: {name: a}, certificatesSecretRef: {name: b}, " +
		"infrastructure: {vcenters: [{server: s, user: u, datacenters: [d], password: " + password + "}]}}"
	awsOfHeron = "aws: {region: eu-west-1, credentialsSecretRef: {name: aws}}"
)

func edited(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(heron) }

// serveWebhook returns the shipped configuration, for this site's webhook.
func (s site) serveWebhook(keys string) string {
	ports, err := lab.FreePorts(1)
	s.must(err)
	s.write("domains.json", `[{"domains": ["example.com"]}]`)
	s.must(s.Configure(fmt.Sprintf("admission: {address: '127.0.0.1:%d', certFile: ../tls.crt, keyFile: ../tls.key, "+
		"rules: hive-2026, managedDomainsFile: domains.json, %s}", ports[0], keys)))
	s.must(s.Serve(s.ctx))
	shipped, err := lab.Manifest("webhook.yaml")
	s.must(err)
	shipped = regexp.MustCompile(`service: .* path: (.*)}`).ReplaceAllString(shipped,
		fmt.Sprintf("url: https://127.0.0.1:%d$1", ports[0]))
	shipped = strings.ReplaceAll(shipped, "purser-system", s.Namespace)
	return strings.Replace(shipped, `""`, base64.StdEncoding.EncodeToString(s.Lab.ServingCA.Cert), 1)
}

// clusterDeployments applies the CRD, and returns a client and a way to create an object.
func (s site) clusterDeployments() (dynamic.ResourceInterface, func(manifest string, dryRun ...string) error) {
	crd := []byte(minimalCRD)
	if *hiveCRD != "" {
		var err error
		crd, err = os.ReadFile(*hiveCRD)
		s.must(err)
	}
	s.must(s.Lab.Apply(s.ctx, string(crd)))
	client := s.Lab.Dynamic.Resource(schema.GroupVersionResource{Group: "hive.openshift.io", Version: "v1",
		Resource: "clusterdeployments"}).Namespace(s.Namespace)
	return client, func(manifest string, dryRun ...string) error {
		var object unstructured.Unstructured
		s.must(yaml.Unmarshal([]byte(manifest), &object.Object))
		_, err := client.Create(s.ctx, &object, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
}

func (s site) webhookConfigurations() dynamic.ResourceInterface {
	return s.Lab.Dynamic.Resource(schema.GroupVersionResource{Group: "admissionregistration.k8s.io",
		Version: "v1", Resource: "validatingwebhookconfigurations"})
}

// useWebhook applies the shipped configuration until the test ends.
func (s site) useWebhook(keys string) {
	s.must(s.Lab.Apply(s.ctx, s.serveWebhook(keys)))
	s.t.Cleanup(func() {
		s.must(s.webhookConfigurations().Delete(context.Background(), "purser-clusterdeployments", metav1.DeleteOptions{}))
	})
}

func TestTheWebhookOnARealAPIServer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	client, create := s.clusterDeployments()
	// cached waits for the API server's watch cache. With a stale object there, it would review a request twice.
	cached := func(name string) string {
		stored, err := client.Get(s.ctx, name, metav1.GetOptions{})
		s.must(err)
		_, err = client.Get(s.ctx, name, metav1.GetOptions{ResourceVersion: stored.GetResourceVersion()})
		s.must(err)
		return name
	}
	patch := func(name, patch string) error {
		_, err := client.Patch(s.ctx, cached(name), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}
	denied := func(err error, parts ...string) {
		t.Helper()
		if s.contains(fmt.Sprint(err), append(parts, "denied the request")...); strings.Contains(fmt.Sprint(err), password) {
			t.Errorf("the password is in %v", err)
		}
	}
	// It is stored before there is a webhook: installed, and with no metadata.
	s.eventually(func() error {
		return create(edited("name: heron", "name: invalid\n  finalizers: [hive.openshift.io/deprovision]", "  provisioning:",
			"  installed: true\n  provisioning:"))
	})

	s.useWebhook("")
	s.eventually(func() error {
		if err := create(edited("name: heron", "name: dry-run", "eu-west-1", `""`),
			metav1.DryRunAll); !strings.Contains(fmt.Sprint(err), "aws-region") {
			return cmp.Or(err, errors.New("the webhook is not in use yet"))
		}
		return nil
	})

	denied(create(edited(awsOfHeron, onVSphere)), "spec.platform.vsphere.infrastructure.vcenters[0].password",
		"vsphere-password")
	s.must(create(heron))
	denied(patch("heron", `{"spec": {"platform": {"aws": {"region": "us-east-2"}}}}`), "spec.platform.aws.region")
	s.must(patch("heron", `{"metadata": {"annotations": {"hive.openshift.io/protected-delete": "true"}}}`))
	s.must(patch("heron", `{"spec": {"powerState": "Hibernating"}}`))
	denied(client.Delete(s.ctx, cached("heron"), metav1.DeleteOptions{}), "protected-delete")
	denied(patch("invalid", `{"spec": {"powerState": "Hibernating"}}`), "spec.clusterMetadata")
	s.must(client.Delete(s.ctx, cached("invalid"), metav1.DeleteOptions{}))
	s.must(patch("invalid", `{"metadata": {"finalizers": null}}`))

	stream := "clusterdeployment/" + s.Namespace + "/"
	s.eventually(func() error {
		var events []string
		for _, r := range decode[[]struct{ Stream, Event string }](s, "history", "--machine", "clusterdeployment") {
			events = append(events, strings.TrimPrefix(r.Stream, stream)+" "+r.Event)
		}
		if got := strings.Join(events,
			", "); got != "heron deny, heron allow-create, heron deny, heron allow-update, heron deny, invalid deny, "+
			"invalid allow-delete" {
			return errors.New("the history is " + got)
		}
		return nil
	})
	s.contains(s.out(0, "history "+stream+"heron"), "lab-admin (unverified)", "by immutable, at spec.platform.aws.region",
		"it changes spec.powerState")
	s.save("export", "audit export")
	s.save("key", "audit key")
	s.out(0, "audit verify export --key key")
	for _, name := range []string{"export", "serve.log", "data/log.db"} {
		if text := s.read(name); strings.Contains(text, password) || strings.Contains(text, "us-east-2") {
			t.Errorf("%s has a value of an object's", name)
		}
	}
}

func TestValidate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for name, content := range map[string]string{
		"good": "\uFEFF# two objects\r\n" + strings.ReplaceAll("kind: Secret\nstringData: {password: "+password+
			"}\n---\n"+heron, "\n", "\r\n"),
		"list": `{"kind": "List", "items": [{"kind": "ClusterDeployment", "metadata": {"name": "heron", ` +
			`"namespace": "a"}, "spec": {"platform": {"none": {}}, "installed": true}}]}`,
		"moved":    edited("eu-west-1", "us-east-2"),
		"asleep":   heron + "  powerState: Hibernating\n  colour: red\n",
		"managed":  heron + "  manageDNS: yes\n",
		"password": edited(awsOfHeron, onVSphere),
		"number":   edited("clusterName: heron", "clusterName: 1234"),
		"escapes":  edited("name: heron", `name: "\e[2J"`),
		"secret":   "kind: Secret\n",
		"broken":   "kind: [",
		"aliases":  "a: &a [*a]\nkind: ClusterDeployment\n",
		"empty":    "",
		"none":     "apiVersion: v1\nkind: List\nitems: []\n",
		"starred":  heron + "  password: *" + password + "\n",
		"typo":     edited("ClusterDeployment", "ClusterDeploymnet"),
	} {
		s.write(name, content)
	}
	for _, c := range []struct {
		line string
		exit int
		want string
	}{
		{"good", 0, `good:5: heron: hive-2026 allows this create`},
		{"good list", 0, "list:1: a/heron: hive-2026 allows"},
		{"--rules hive-2020 good list", 1, "list:1: a/heron: --rules hive-2026 would have allowed"},
		{"--old good moved", 1, "moved:1: heron: spec.platform.aws.region: it cannot change once the ClusterDeployment " +
			"exists; put it back as it was, or make a new cluster (rule immutable)"},
		{"--old good asleep", 0, "warning: spec.colour"},
		{"--old list good", 1, "spec.platform.none"},
		{"managed", 1, "MANAGED_DOMAINS_FILE"},
		{"password -o json", 1, `"rule": "vsphere-password"`},
		{"password -o json", 1, "{\n  \"allowed\": false"},
		{"password -o json", 1, "\"verdict\": {\n        \"allowed\": false"},
		{"password -o yaml", 1, "allowed: false"},
		{"--old none good", 0, "allows this create"},
		{"starred", 2, "line 11: a value that starts with *"},
		{"good typo", 2, "nearly Hive's"},
		{"--help", 0, "git show"},
		{"number", 1, "spec.clusterName: in the object, it must be a string"},
		{"escapes", 0, `\x1b[2J`},
		{"secret", 2, `documents of kind "Secret" are skipped`},
		{"empty", 2, "there is no ClusterDeployment"},
		{"--old secret good", 2, "there is no ClusterDeployment"},
		{"good broken", 2, "broken is not valid YAML"},
		{"aliases", 2, "nested more than"},
		{"good missing", 2, "no such file"},
		{".", 2, "is not named as YAML or JSON"},
		{"good -o csv", 2, "table, json, yaml or sarif"},
		{"--old - -", 2, "stdin can be read once"},
		{"--rules hive good", 2, "hive-2020 or hive-2026"},
	} {
		out := s.out(c.exit, "validate "+c.line)
		if s.contains(out, c.want); strings.Contains(out, password) {
			t.Errorf("%s shows the password", c.line)
		}
	}
	for file, want := range map[string]int{"domains.json": 0, "missing.json": 2, "good": 2} {
		s.write("domains.json", `[{"domains": ["example.com"]}]`)
		cmd := s.Command(s.ctx, "validate", "-")
		cmd.Stdin, cmd.Env = strings.NewReader(s.read("managed")), append(cmd.Env, "MANAGED_DOMAINS_FILE="+file)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("with %s it says %s", file, out)
		}
	}

	s.serveWebhook("")
	conn, err := grpc.NewClient(s.Address(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	s.must(err)
	defer func() { _ = conn.Close() }()
	for name, want := range map[string]string{"managed": "true OK", "password": "false OK",
		"secret": "false " + codes.InvalidArgument.String()} {
		response, err := pb.NewAdmissionServiceClient(conn).Validate(s.ctx,
			&pb.ValidateRequest{Files: []*pb.ManifestFile{{Name: name, Content: []byte(s.read(name))}}})
		if got := fmt.Sprint(response.GetAllowed(), " ", status.Code(err)); got != want {
			t.Errorf("over gRPC, %s gives %s", name, got)
		}
	}

	for section, want := range map[string]string{
		"certFile: ../tls.crt":                                     "rules is required",
		"certFile: good, rules: hive-2020":                         "admission.certFile: it and keyFile are not",
		"certFile: ../tls.crt, rules: hive-2020, contractsFile: x": "admission.contractsFile: cannot read",
	} {
		s.write("bad.yaml", "admission: {address: '127.0.0.1:0', keyFile: ../tls.key, "+section+"}")
		s.contains(s.out(2, "serve --config bad.yaml --data-dir other"), want)
	}
}
