package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/test/lab"
)

// warnings collects what the API server sends with its answers.
type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

func TestBesideHiveTheWebhookBlocksNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	client, create := s.clusterDeployments()
	s.eventually(func() error { return create(heron) })
	s.useWebhook("mode: record, privateLinkFile: link.json, contractsFile: contracts.json")
	// warned applies a manifest, which must be allowed.
	warned := func(name, manifest string, dryRun ...string) string {
		var heard warnings
		request := s.Lab.Core.RESTClient().Patch(types.ApplyPatchType).WarningHandler(&heard).Param("fieldManager", "gitops").
			AbsPath("/apis/hive.openshift.io/v1/namespaces", s.Namespace, "clusterdeployments", name).Param("force", "true")
		for _, each := range dryRun {
			request = request.Param("dryRun", each)
		}
		s.must(request.Body([]byte(strings.Replace(manifest, "heron", name, 1))).Do(s.ctx).Error())
		return strings.Join(heard, "\n")
	}
	awaitWarning := func(manifest, rule string, wanted bool) {
		t.Helper()
		s.eventually(func() error {
			if got := warned("trial", manifest, metav1.DryRunAll); strings.Contains(got, rule) != wanted {
				return fmt.Errorf("the warnings are %q", got)
			}
			return nil
		})
	}
	linked := edited("region:", "privateLink: {enabled: true}, region:")
	awaitWarning(linked, "aws-privatelink", true)
	s.write("link.json", `{"endpointVPCInventory": [{"region": "eu-west-1"}]}`)
	awaitWarning(linked, "aws-privatelink", false)
	s.write("link.json", `{"endpointVPC`)
	s.eventually(func() error {
		if got := warned("trial", linked, metav1.DryRunAll); got != "" {
			t.Fatalf("a broken file gives %s", got)
		}
		if !strings.Contains(s.Server.Output(), "their last good version stays") {
			return errors.New("the broken file is not logged")
		}
		return nil
	})

	const metadata = "  clusterMetadata: {clusterID: a, infraID: b, adminKubeconfigSecretRef: {name: c}}\n"
	s.lacks(warned("heron", heron+metadata+"  installed: true\n"), "Purser")
	s.contains(warned("heron", heron+metadata+"  installed: false\n"), "Purser would deny this: spec.installed",
		"a GitOps tool applies installed: false again")
	s.awaitSaid("history clusterdeployment/"+s.Namespace+"/heron", "would have denied the update by installed-one-way")

	for i, stop := range []func(){func() { s.must(s.Server.Signal(syscall.SIGSTOP)) }, s.Server.Kill} {
		stop()
		patch := fmt.Appendf(nil, `{"spec": {"installAttemptsLimit": %d}}`, i+1)
		_, err := client.Patch(s.ctx, "heron", types.MergePatchType, patch, metav1.PatchOptions{})
		s.must(err)
	}
}

func TestValidateADirectory(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const template = "kind: Template\nobjects:\n- "
	for name, content := range map[string]string{
		"old/heron.yaml": heron, "new/a b/heron.YML": edited("eu-west-1", "us-east-2"),
		"new/README.md": heron, "new/.git/x.yaml": "[", "new/logo.png": "\x00" + heron,
		"more/lark.yaml": template + strings.ReplaceAll(edited("heron", "lark", "eu-west-1", "''"), "\n", "\n  "),
		"jinja/a.yaml":   heron, "jinja/b.yaml.j2": heron, "none/README.md": "",
	} {
		s.must(os.MkdirAll(filepath.Dir(s.Path(name)), 0o700))
		s.write(name, content)
	}
	s.must(errors.Join(os.Symlink("../more", s.Path("new/more")), os.Symlink("..", s.Path("new/a b/loop"))))
	s.contains(s.out(1, "validate new"), "new/a b/heron.YML:1: heron: hive-2026 allows", "denies 1 of 2")
	s.contains(s.out(2, "validate jinja"), "b.yaml.j2 seems to have a ClusterDeployment")
	s.contains(s.out(2, "validate old none"), "none has no file that ends in .yaml")

	var sarif struct {
		Version string
		Runs    []struct {
			Results []struct {
				RuleID, Level string
				Locations     []struct {
					PhysicalLocation struct {
						ArtifactLocation struct{ URI string }
						Region           struct{ StartLine int }
					}
				}
			}
		}
	}
	s.must(json.Unmarshal([]byte(s.purser(1, "validate", "-o", "sarif", "--old", "old", s.Path("new")).Stdout), &sarif))
	const want = "{2.1.0 [{[{immutable error [{{{new/a%20b/heron.YML} {9}}}]} " +
		"{aws-region error [{{{new/more/lark.yaml} {11}}}]}]}]}"
	if fmt.Sprint(sarif) != want {
		t.Errorf("the SARIF log is %v", sarif)
	}
	s.contains(s.purser(0, "-o", "sarif", "validate", "old").Stdout, `"results": []`)
}

func TestANewInstallRecordsAndAnUpgradeChangesNoMode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	helm, err := lab.Find(s.ctx, "helm", "kubernetes-helm")
	lab.Need(t, err)
	admin, err := s.Lab.BaseCA.Client("helm", "system:masters")
	s.must(errors.Join(err, s.Lab.WriteKubeconfig(s.Path("admin.kubeconfig"), admin)))
	s.write("values.yaml", fmt.Sprintf("webhook: {enabled: true, tlsSecret: t, caBundle: %q}", s.Lab.ServingCA.Cert))
	run := func(ctx context.Context, args ...string) error {
		args = append(args, "--namespace", s.Namespace, "--kubeconfig", s.Path("admin.kubeconfig"))
		if out, err := exec.CommandContext(ctx, helm, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
	t.Cleanup(func() { s.must(run(context.Background(), "uninstall", "team")) })
	for _, step := range []struct{ set, mode, policy string }{
		{"", "record", "Ignore"}, {"", "record", "Ignore"},
		{"webhook.mode=enforce", "enforce", "Fail"}, {"", "enforce", "Fail"},
		{"webhook.failurePolicy=Ignore", "enforce", "Ignore"}, {"", "enforce", "Ignore"},
		// A release whose config has no mode enforces.
		{"config.admission.mode=", "", "Ignore"}, {"", "enforce", "Ignore"},
		{"webhook.mode=record", "record", "Ignore"},
	} {
		s.must(run(s.ctx, "upgrade", "--install", "team", chart, "--values", s.Path("values.yaml"), "--set", step.set))
		config, err := s.Lab.Core.ConfigMaps(s.Namespace).Get(s.ctx, "team-purser", metav1.GetOptions{})
		s.must(err)
		object, err := s.webhookConfigurations().Get(s.ctx, "team-purser."+s.Namespace, metav1.GetOptions{})
		s.must(err)
		webhooks, _, _ := unstructured.NestedSlice(object.Object, "webhooks")
		s.contains(config.Data["purser.yaml"]+fmt.Sprint(webhooks), "mode: "+step.mode, "failurePolicy:"+step.policy)
	}
}
