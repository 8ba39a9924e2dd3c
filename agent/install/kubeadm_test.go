package install

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const (
	v1beta3 = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\n"
	v1beta4 = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
)

func kubeadmConfig(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: map[string]string{clusterConfigKey: text}}
}

func checkMeans(t *testing.T, configMap *corev1.ConfigMap, want string) {
	t.Helper()
	gotJSON, err := yaml.YAMLToJSON([]byte(configMap.Data[clusterConfigKey]))
	must(t, err)
	wantJSON, err := yaml.YAMLToJSON([]byte(want))
	must(t, err)
	if diff := cmp.Diff(string(wantJSON), string(gotJSON)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func checkEdit(t *testing.T, edit configEdit, configMap *corev1.ConfigMap, want bool) {
	t.Helper()
	if changed, err := edit(configMap); err != nil || changed != want {
		t.Fatalf("changed is %t, want %t (%v)", changed, want, err)
	}
}

func TestKubeadmConfigThereAndBack(t *testing.T) {
	const inList, inMap = "{name: client-ca-file, value: " + Out + "}", "client-ca-file: " + Out
	for name, c := range map[string]struct{ version, before, after string }{
		"empty":   {v1beta4, "apiServer: {}", "apiServer: {extraArgs: [" + inList + "]}"},
		"missing": {v1beta4, "dns: {}", "dns: {}\napiServer: {extraArgs: [" + inList + "]}"},
		"null":    {v1beta4, "apiServer:\n  extraArgs:", "apiServer: {extraArgs: [" + inList + "]}"},
		"other flags": {v1beta4, "apiServer:\n  extraArgs:\n  - name: v\n    value: \"2\"",
			`apiServer: {extraArgs: [{name: v, value: "2"}, ` + inList + "]}"},
		"earlier value": {v1beta4, `apiServer: {extraArgs: [{name: "client-ca-file", value: '/own.crt'}]}`,
			"apiServer: {extraArgs: [" + inList + "]}"},
		"CRLF": {v1beta4, "# ours\r\napiServer: {}\r\n", "apiServer: {extraArgs: [" + inList + "]}"},
		"v1beta3": {v1beta3, "apiServer:\n  timeoutForControlPlane: 4m0s",
			`apiServer: {timeoutForControlPlane: 4m0s, extraArgs: {` + inMap + "}}"},
		"v1beta3 value": {v1beta3, `apiServer: {extraArgs: {client-ca-file: /own.crt, v: "2"}}`,
			`apiServer: {extraArgs: {v: "2", ` + inMap + "}}"},
	} {
		t.Run(name, func(t *testing.T) {
			configMap := kubeadmConfig(c.version + c.before)
			checkEdit(t, removeFlags, configMap, false)
			checkEdit(t, addFlags(false), configMap, true)
			checkEdit(t, addFlags(false), configMap, false)
			checkMeans(t, configMap, c.version+c.after)
			checkEdit(t, removeFlags, configMap, true)
			if got := configMap.Data[clusterConfigKey]; got != c.version+c.before || len(configMap.Annotations) > 0 {
				t.Errorf("it is not as before:\n%s\n%v", got, configMap.Annotations)
			}
		})
	}
}

func TestRemovingTheFlagKeepsLaterChanges(t *testing.T) {
	const upgraded = v1beta4 + "kubernetesVersion: v1.35.0\n"
	const withFlag = upgraded + "apiServer: {extraArgs: [{name: client-ca-file, value: " + Out + "}]}"
	const own = "apiServer: {extraArgs: [{name: client-ca-file, value: /own.crt}]}"
	for name, c := range map[string]struct{ before, now, want string }{
		"an upgrade":            {v1beta4, withFlag, upgraded + "apiServer: {}"},
		"a newer API version":   {v1beta3 + "apiServer: {extraArgs: {client-ca-file: /own.crt}}", withFlag, upgraded + own},
		"someone else's value":  {v1beta4, upgraded + own, upgraded + own},
		"a flag that was typed": {withFlag, withFlag, upgraded + "apiServer: {}"},
	} {
		t.Run(name, func(t *testing.T) {
			configMap := kubeadmConfig(c.before)
			checkEdit(t, addFlags(false), configMap, c.before != withFlag)
			configMap.Data[clusterConfigKey] = c.now
			checkEdit(t, removeFlags, configMap, true)
			checkMeans(t, configMap, c.want)
		})
	}
}

func TestKubeadmConfigsThatAreRefused(t *testing.T) {
	for text, says := range map[string]string{
		"":                                    "one ClusterConfiguration",
		strings.Replace(v1beta4, "4", "9", 1): "v1beta3 and v1beta4",
		v1beta4 + "apiServer: {extraArgs: {v: x}}":                                           "must be a list",
		v1beta3 + "apiServer: {extraArgs: [v]}":                                              "must be a mapping",
		v1beta4 + "scheduler: &s {}\napiServer: *s":                                          "alias",
		v1beta4 + "apiServer: {extraArgs: [{name: client-ca-file}, {name: client-ca-file}]}": "twice",
	} {
		if _, err := addFlags(false)(kubeadmConfig(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q, for:\n%s", err, says, text)
		}
	}
}

func TestKubeadmConfigWithBlocks(t *testing.T) {
	const own = "{name: authorization-config, value: " + AuthzOut + "}"
	const ca = "{name: client-ca-file, value: " + Out + "}"
	for _, before := range []string{
		"apiServer: {}",
		`apiServer: {extraArgs: [{name: authorization-mode, value: "RBAC,Node"}]}`,
		"apiServer: {extraArgs: [{name: authorization-config, value: /own.yaml}]}",
	} {
		configMap := kubeadmConfig(v1beta4 + before)
		checkEdit(t, addFlags(true), configMap, true)
		checkEdit(t, addFlags(true), configMap, false)
		checkMeans(t, configMap, v1beta4+"apiServer: {extraArgs: ["+own+", "+ca+"]}")
		configMap.Data[clusterConfigKey] += "kubernetesVersion: v1.35.0\n"
		checkEdit(t, removeFlags, configMap, true)
		checkMeans(t, configMap, v1beta4+before+"\nkubernetesVersion: v1.35.0")
	}
}
