package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/purser/purser/fsm/trust"
)

const plain = `clusters:
  - name: plain
    kubeconfig: admin.kubeconfig
    namespace: purser-system
    signerClasses:
      - name: on-call
        signerSecret: on-call-signer
        bundleConfigMap: on-call-ca
        leaves: [{secret: on-call-admin, commonName: on-call, groups: [on-call]}]
    apiServers: {endpoints: [https://A.example, "https://[::1]:6443/"]}
`

const platform = `clusters:
  - {name: prod, labels: {env: prod}, namespace: prod, layout: hypershift, signing: managed, apiServers: {endpoints: [https://a:6443]}}
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []Cluster{{
		Name: "plain", Namespace: "purser-system", Kubeconfig: File{Path: "/etc/purser/admin.kubeconfig"},
		APIServers: APIServers{Addresses: []string{"a.example:443", "[::1]:6443"}},
		Classes: []trust.Spec{{
			Cluster: "plain", Name: "on-call", Namespace: "purser-system", Server: "https://a.example:443",
			SignerSecret: "on-call-signer", BundleConfigMap: "on-call-ca", TotalBundleConfigMap: "total-client-ca",
			Leaves:  []trust.LeafSpec{{Secret: "on-call-admin", CommonName: "on-call", Groups: []string{"on-call"}}},
			KeyType: trust.ECDSAP256, SignerLifetime: 8760 * time.Hour, LeafLifetime: 720 * time.Hour,
			LeafGracePeriod: 10 * time.Minute,
		}},
	}}
	var utf16LE []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + plain)) {
		utf16LE = append(utf16LE, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"plain":            plain,
		"BOM and CRLF":     "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":           string(utf16LE),
		"empty documents":  "# fleet\n---\n---\n" + plain + "...\n---\nclusters:\n",
		"joined with BOMs": "\uFEFFclusters: []\n---\n\uFEFF" + plain,
		"merge key": strings.Replace(plain, "    namespace: purser-system",
			"    <<: [{namespace: purser-system, name: overridden}]", 1),
	} {
		got, err := Parse("/etc/purser/purser.yaml", []byte(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(want, got.Clusters, cmpopts.IgnoreUnexported(File{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestLayoutAndSeveralDocuments(t *testing.T) {
	got, err := Parse("c.yaml", []byte(plain+"---\n"+platform))
	if err != nil {
		t.Fatal(err)
	}
	prod := got.Clusters[1]
	sre := prod.Classes[1]
	summary := fmt.Sprintln(prod.Labels, prod.APIServers.KubeconfigSecret, prod.Classes[0].Name, sre.SignerSecret,
		sre.BundleConfigMap, sre.Leaves[0].Secret, sre.LeafLifetime)
	if want := "env=prod service-network-admin-kubeconfig customer-break-glass sre-system-admin-signer " +
		"sre-system-admin-signer-ca sre-system-admin-client-cert-key 36h0m0s\n"; summary != want {
		t.Errorf("got %swant %s", summary, want)
	}
}

func TestMistakesNameTheirPlace(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(plain, from, to, 1) }
	for want, text := range map[string]string{
		`c.yaml:1: unknown key "cluster": the keys here are access, admission, approvals, audit, aws, clusters`: edit("clusters",
			"cluster"),
		`c.yaml:7: clusters[0].signerClasses[0]: unknown key "signersecret"`: edit("signerSecret",
			"signersecret"),
		`c.yaml:4: clusters[0]: key "name" is also on line 2`: edit("namespace:",
			"name:"),
		`c.yaml:4: clusters[0].namespace: must be a string, but a list`: edit("purser-system",
			"[a]"),
		`c.yaml:4: clusters[0].namespace: must be 1 to 63 lower`: edit("purser-system",
			"Purser"),
		`c.yaml:2: clusters[0].name: must be 1 to 128 letters`: edit("plain", "a/b"),
		`c.yaml:2: clusters[0]: namespace is required`: edit("purser-system",
			""),
		`c.yaml:9: clusters[0].signerClasses[0].leaves[0].groups: must be a`: edit("[on-call]",
			"on-call"),
		`leaves[0]: Secret "on-call-signer" is also used on line 6`: edit("on-call-admin",
			"on-call-signer"),
		`ConfigMap "total-client-ca" is also used`: edit("on-call-ca",
			"total-client-ca"),
		`the name "plain" is also used on line 2`: plain + "---\n" +
			plain,
		`ConfigMap "total-client-ca" is also used on line 2`: plain + "---\n" +
			edit("plain", "second"),
		`endpoints[0]: must be the URL of one replica`: edit(
			"https://A.example", "https://me:secret@a"),
		`endpoints[1]: [::1]:6443 is listed twice`: edit(
			"https://A.example", `"https://[::1]:6443"`),
		`endpoints[1000]: a cluster has at most 1000`: edit("https://A.example", manyEndpoints(1001)),
		`leafGracePeriod: must be a duration with a unit`: plain +
			"    leafGracePeriod: 10\n",
		`signerLifetime: must be at least 5s`: edit(
			"        leaves", "        signerLifetime: 0s\n        leaves"),
		`keyType: must be ecdsa-p256 or rsa-2048, not "rsa"`: edit(
			"        leaves", "        keyType: rsa\n        leaves"),
		`give layout or signerClasses, not both`: plain +
			"    layout: hypershift\n",
		`signing is required with a layout`: strings.Replace(
			platform, "signing: managed, ", "", 1),
		`c.yaml is not valid YAML: line `: edit("    namespace",
			"\tnamespace"),
		`discover[0]: namespaceSelector is required`:    "discover: [{layout: hypershift, signing: delegated}]",
		`namespaceSelector: it is not a label selector`: "discover: [{namespaceSelector: 'a in b'}]",
		`it would match every namespace`:                "discover: [{namespaceSelector: ' '}]",
		`discover[0]: unknown key "namespace"`:          "discover: [{namespace: a}]",
		`apiServers.endpoints is required`: edit(
			"    apiServers", "    # apiServers"),
		`c.yaml:1: must be a mapping`:                                 "just words",
		`aws: emailTemplate is required with pools`:                   "aws: {pools: [{name: p, size: 1}]}",
		`aws.emailTemplate: must have {name} in it once`:              "aws: {emailTemplate: aws@example.com}",
		`aws.protectedAccounts[0]: must be 12 digits, not 9000000107`: "aws: {protectedAccounts: [9000000107]}",
		`aws.regions[0]: must be a region`:                            "aws: {regions: [US East]}",
		`aws.pools[0].size: must be a whole number`:                   "aws: {pools: [{name: p, size: -1}]}",
		`aws.pools[1].name: pool "p" is also used`: "aws: {pools: [{name: p, size: 1}, {name: p, " +
			"size: 2}]}",
		`aws.pools[0].quotas.default: unknown quota "L-1"`: "aws: {pools: [{quotas: {default: {L-1: 5}}}]}",
		`a member needs classes`:                           "access: [{role: member, users: [a]}]",
		`limit only a member`:                              "access: [{role: admin, users: [a], maxTTL: 1h}]",
		`access[0].maxTTL: must be`:                        "access: [{role: member, users: [a], classes: [c], maxTTL: 25h}]",
		`are Purser's own`:                                 "access: [{kubernetesGroups: ['purser:x']}]",
		`admission.rules: must be hive-2020 or hive-2026`:  "admission: {rules: hive}",
		`admission.address: must be HOST:PORT`:             "admission: {address: 9443}",
		`an alias stands for a value that holds it`:        "clusters: [&a {<<: *a}]",
	} {
		if _, err := Parse("c.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "secret@") {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	if err := os.WriteFile(path, make([]byte, fileLimit.Size+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "larger than 8 MiB") {
		t.Errorf("a large file gives %v", err)
	}
	bomb := "&a0 {}"
	for i := range 12 {
		bomb = fmt.Sprintf("&a%d {<<: [%s%s]}", i+1, bomb, strings.Repeat(fmt.Sprintf(", *a%d", i), 9))
	}
	if _, err := Parse("c.yaml", []byte(bomb)); err == nil ||
		!strings.Contains(err.Error(), "once its aliases are followed") {
		t.Errorf("nested aliases give %v", err)
	}
}

func manyEndpoints(n int) string {
	urls := make([]string, n)
	for i := range urls {
		urls[i] = fmt.Sprintf("https://r%d.example", i)
	}
	return strings.Join(urls, ", ")
}
