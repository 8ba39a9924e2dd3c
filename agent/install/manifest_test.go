package install

import (
	"strings"
	"testing"
)

// pod has $CA wherever the flag's value is.
func pod(command string) string {
	return `# The CA was /etc/kubernetes/pki/ca.crt: --client-ca-file=/etc/kubernetes/pki/ca.crt
kind: Pod
spec:
  containers:
  - name: sidecar
    command: [proxy, --client-ca-file=/etc/kubernetes/pki/ca.crt]
  - name: kube-apiserver
    command:
    - kube-apiserver
    - --requestheader-client-ca-file=/etc/kubernetes/pki/ca.crt
` + command + `
    - --kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt
    volumeMounts: [{name: certs, mountPath: /etc/kubernetes/pki}]
  volumes: [{name: certs, hostPath: {path: /etc/kubernetes/pki}}]
`
}

func TestOnlyTheFlagChanges(t *testing.T) {
	plain := pod("    - --client-ca-file=$CA")
	for name, text := range map[string]string{
		"plain":         plain,
		"CRLF":          strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":           "\uFEFF" + plain,
		"double quotes": pod(`    - "--client-ca-file=$CA"  # ours`),
		"single quotes": pod(`    -   '--client-ca-file=$CA'`),
		"two arguments": pod("    - --client-ca-file\n    - $CA"),
		"in args":       pod("    args:\n    - --client-ca-file=$CA"),
		"JSON":          `{"spec": {"containers": [{"name": "kube-apiserver", "command": ["x", "--client-ca-file=$CA"]}]}}`,
	} {
		for from, to := range map[string]string{ClusterCA: Out, Out: ClusterCA} {
			m, err := parseManifest([]byte(strings.Replace(text, "$CA", from, 1)))
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			if got, err := m.with(flags{ClientCA: to}); err != nil || string(got) != strings.Replace(text, "$CA", to, 1) {
				t.Errorf("%s gives %v:\n%s", name, err, got)
			}
		}
	}
}

func TestManifestsThatAreRefused(t *testing.T) {
	good := pod("    - --client-ca-file=/ca.crt")
	for text, says := range map[string]string{
		"":                                   "no container kube-apiserver",
		"[":                                  "not a pod",
		pod("    # - --client-ca-file=/old"): "0 times",
		pod("    - --client-ca-file=/a\n    - --client-ca-file=/b"):                   "2 times",
		pod("    - exec kube-apiserver --client-ca-file=/a"):                          "an argument of its own",
		pod("    - --client-ca-file=ca.crt"):                                          "absolute path",
		pod("    - --client-ca-file=/$(DIR)/ca.crt"):                                  "no variable",
		pod(`    - "--client-ca-file=\x2fca.crt"`):                                    "no alias or escape",
		pod("    - --client-ca-file\n    - &ca /a\n    - --etcd-cafile\n    - *ca"):   "no alias or escape",
		strings.Replace(good, "mountPath: /etc/kubernetes/pki", "mountPath: /pki", 1): "does not mount",
		strings.Replace(good, "{path: /etc/kubernetes/pki", "{path: /srv/pki", 1):     "does not mount",
		strings.ReplaceAll(good, "/etc/kubernetes/pki}", Out+"}"):                     "does not mount",
		strings.ReplaceAll(good, "/etc/kubernetes/pki}", "/etc/kubernetes/pki/pur}"):  "does not mount",
	} {
		m, err := parseManifest([]byte(text))
		if err == nil {
			if _, err = m.with(flags{ClientCA: Out}); err == nil {
				err = m.checkMounted(outDir)
			}
		}
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q, for:\n%s", err, says, text)
		}
	}
}
