package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// shape makes a file of about a size.
type shape struct {
	name string
	make func(size int) string
}

// repeated puts an item between a head and a tail, as often as fits. Each @ in the item is its number.
func repeated(name, head, item, tail string) shape {
	return shape{name, func(size int) string {
		var out strings.Builder
		out.WriteString(head)
		if !strings.Contains(item, "@") {
			out.WriteString(strings.Repeat(item, (size-len(head)-len(tail))/len(item)))
		}
		for i := 0; out.Len()+2*len(item)+len(tail)+20 < size; i++ {
			out.WriteString(strings.ReplaceAll(item, "@", fmt.Sprint(i)))
		}
		return out.String() + tail
	}}
}

// encoded wraps a shape that is so many times smaller.
func encoded(name string, inner shape, times int, encode func(string) string) shape {
	return shape{name, func(size int) string { return encode(inner.make(size / times)) }}
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text)) // a buffer takes all
	_ = w.Close()
	return out.String()
}

func utf16(text string) string {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text) // the shapes are ASCII
	return wide
}

func indented(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ") + "\n"
}

// worstYAML has the shapes that cost any reader of YAML most. The sparse ones are just within the limit on nodes.
func worstYAML(head string) []shape {
	sparse := repeated("sparse flow list", head+"x: [", "1234,", "]\n")
	return []shape{
		repeated("flow list", head+"x: [", "1,", "]\n"), sparse,
		repeated("block list", head+"x:\n", "- 1\n", ""),
		repeated("sparse block list", head+"x:\n", "- 12\n", ""),
		repeated("wide mapping", head+"x:\n", " k@: 1\n", ""),
		repeated("small mappings", head+"x:\n", "- abcdef: 1234\n", ""),
		repeated("JSON list", `{"users": 1, "x": [`, "1234,", "1]}"),
		repeated("tiny documents", head, "---\nabcdef: 12\n", ""),
		repeated("deep brackets", head+"x: ", "[", ""),
		repeated("deep lists", head+"x:\n", "- "+strings.Repeat("[", 90)+strings.Repeat("]    ", 90)+"\n", ""),
		repeated("anchors", head+"x:\n", "- &anchor-number-@ 1234\n", ""),
		repeated("aliases of a long text", head+"a: &a "+strings.Repeat("text ", 10_000)+"\nx:\n", "- *a\n", ""),
		repeated("merge keys", head+"a: &a {b: 1, c: 2, d: 3}\nx:\n", "- <<: *a # merge\n", ""),
		repeated("comments", head, "#\n", ""),
		repeated("a comment on each item", head+"x:\n", "- 1 #\n", ""),
		repeated("one scalar", head+"x: ", "word ", "\n"),
		repeated("line ends", head, "\n", ""),
		encoded("UTF-16", sparse, 3, utf16),
	}
}

const deployment = `apiVersion: hive.openshift.io/v1
kind: ClusterDeployment
metadata:
  name: c@
  namespace: n@
spec:
  clusterName: c@
  baseDomain: lab.example.com
  platform:
    aws:
      region: eu-west-1
      credentialsSecretRef:
        name: aws
  provisioning:
    installConfigSecretRef:
      name: config
`

const deploymentJSON = `{"apiVersion":"hive.openshift.io/v1","kind":"ClusterDeployment","metadata":{"name":"c@"},` +
	`"spec":{"clusterName":"c@","baseDomain":"lab.example.com","platform":{"aws":{"region":"eu-west-1",` +
	`"credentialsSecretRef":{"name":"aws"}}},"provisioning":{"installConfigSecretRef":{"name":"config"}}}}`

func manifests() []shape {
	one := strings.ReplaceAll(deployment, "@", "0")
	inText := func(text string) string { return "data: |\n" + indented(text) }
	return append(worstYAML(one+"---\n"),
		repeated("real: a List", "kind: List\nitems:\n", "-"+indented(deployment)[1:], ""),
		repeated("real: documents", "", "---\n"+deployment, ""),
		repeated("real: JSON", `{"kind":"List","items":[`, deploymentJSON+",", "{}]}"),
		repeated("real: KYAML", "---\n{kind: List, items: [\n", deploymentJSON+",\n", "]}"),
		repeated("real: CRDs", one, "---\nkind: CustomResourceDefinition\nspec:\n  versions:\n"+
			strings.Repeat("  - properties:\n      name:\n        type: string\n", 15_000), ""),
		repeated("empty ClusterDeployments", "", "---\nkind: ClusterDeployment\n", ""),
		repeated("many kinds", one, "---\nkind: Kind@\n", ""),
		repeated("unknown fields", "", "---\n"+deployment+"  ingress:\n"+strings.Repeat("  - abcde: 1234\n", 20_000), ""),
		encoded("texts in texts", repeated("", one+"---\nx: [", "1234,", "]\n"), 2,
			func(text string) string { return inText(inText(inText(inText(text)))) }),
	)
}

// configs end in an unknown key, so that serve stops once it has read them.
func configs() []shape {
	const end = "end: 1\n"
	return append(worstYAML(""),
		repeated("real: clusters", "clusters:\n", "- name: prod-@\n  kubeconfig: mgmt.kubeconfig\n"+
			"  namespace: clusters-prod-@\n  layout: hypershift\n  signing: managed\n  apiServers:\n"+
			"    kubeconfig: guest-@.kubeconfig\n    endpoints: [https://127.0.0.1:1]\n", end),
		repeated("real: clusters with a merge key", "clusters:\n- &all {name: a, namespace: a, layout: hypershift, "+
			"signing: managed, apiServers: {kubeconfig: g, endpoints: [https://127.0.0.1:1]}}\n",
			"- <<: *all\n  name: prod-@\n  namespace: clusters-prod-@\n", end))
}

func accounts() []shape {
	return append(worstYAML("kind: Other\n"),
		repeated("real: a List", "kind: List\nitems:\n", "- apiVersion: aws.managed.openshift.io/v1alpha1\n  kind: Account\n"+
			"  metadata:\n    name: osd-creds-mgmt-@\n    namespace: aws-account-operator\n  spec:\n    accountPool: pool\n"+
			"    awsAccountID: \"\"\n    iamUserSecret: osd-creds-mgmt-@-secret\n  status:\n    conditions:\n"+
			strings.Repeat("    - lastProbeTime: \"2030-01-01T00:00:00Z\"\n      message: Account is creating\n"+
				"      reason: Creating\n      status: \"True\"\n      type: Creating\n", 4), "- kind: account\n"),
		repeated("empty Accounts", "kind: AccountList\nitems:\n", "- {metadata: {name: account-@}, spec: {byoc: false}}\n",
			"- kind: account\n"))
}

// kubeconfigs have no current context, so that init stops once it has read them.
func kubeconfigs() []shape {
	return append(worstYAML("kind: Config\n"),
		repeated("list within the limit", "kind: Config\nx:\n", "- a: "+strings.Repeat("b", 200)+"\n", ""),
		shape{"free nodes", func(int) string { return "kind: Config\nx:\n" + strings.Repeat("- a: 1\n", 83_000) }},
		repeated("free items", "kind: Config\nusers:\n", "- name: u@\n  user: {exec: {command: c}}\n", ""),
		repeated("users within the limit", "kind: Config\nusers:\n", "- name: u@\n  user: {exec: {command: "+
			strings.Repeat("c", 55)+"}}\n", ""),
		repeated("mappings", "kind: Config\n", "k@: {"+strings.Repeat("abcd: {}, ", 50)+"}\n", ""),
		repeated("real: contexts", "kind: Config\ncontexts:\n", "- context:\n    cluster: api-prod-@:6443\n"+
			"    namespace: default\n    user: admin/api-prod-@:6443\n  name: default/api-prod-@:6443/admin\n", ""),
		repeated("real: clusters", "kind: Config\nclusters:\n", "- name: c@\n  cluster:\n    server: https://127.0.0.1:1\n"+
			"    certificate-authority-data: "+b64(strings.Repeat("c", 1100))+"\n", ""))
}

func leaks() []shape {
	const line = "2030-01-01T00:00:00Z level=info msg=\"users synced\" id=0123456789abcdef@\n"
	log := repeated("real: a log", "", line, "")
	return append(worstYAML("users: []\n"), log,
		repeated("users", "users:\n", "- user: {token: abcdefghijk@}\n", ""),
		repeated("fields", "", "token: a\n", ""),
		repeated("fields on one line", "", " exec:", ""),
		repeated("PEM markers", "", "-----END CERTIFICATE-----\n", ""),
		repeated("short base64", "", "QUJDREVGR0hJSktM ", ""),
		repeated("distinct base64", "", strings.Repeat("QUJD", 9)+"@AAAA=\n", ""),
		repeated("escapes", "", `%25\\\n`, ""),
		repeated("colours", "", "\x1b[m", ""),
		repeated("a diff", "", "-QUJDREVGR0hJSktM\n+\n", ""),
		repeated("zeros", "", "\x00", ""),
		encoded("base64, eight times", log, 11,
			func(text string) string { return b64(b64(b64(b64(b64(b64(b64(b64(text)))))))) }),
		encoded("gzip of 4 times the size", log, 1, func(text string) string { return gzipped(strings.Repeat(text, 4)) }),
		encoded("gzip of base64", repeated("", "", "QUJDREVGR0hJSktM ", ""), 1,
			func(text string) string { return gzipped(strings.Repeat(text, 4)) }),
		encoded("gzip bomb", repeated("", "", "\n", ""), 1, func(text string) string {
			return gzipped(strings.Repeat(gzipped(text), 100))
		}))
}

func auditLogs() []shape {
	const event = `{"auditID":"a@","verb":"create","user":{"username":"alice"},"objectRef":{"resource":"rolebindings",` +
		`"name":"b@"},"responseStatus":{"code":201},"requestReceivedTimestamp":"2030-01-01T00:00:00.000000Z"`
	wide := func(name, head, item, tail string) shape {
		return shape{name, func(size int) string { return repeated("", event+head, item, tail).make(min(size, 8<<20-1)) }}
	}
	events := repeated("real: events", "", event+"}\n", "")
	return []shape{
		events, encoded("UTF-16", events, 2, utf16), repeated("one line", "", "x", ""), repeated("line ends", "", "\n", ""),
		encoded("gzip bomb", repeated("", "", "\x00", ""), 1, func(text string) string {
			return strings.Repeat(gzipped(text), 100)
		}),
		wide("wide list", `,"requestObject":{"subjects":[`, "{},", "{}]}}\n"),
		wide("wide list of texts", `,"sourceIPs":[`, `"",`, "\"\"]}\n"),
		wide("wide list of numbers", `,"impersonatedUser":{"groups":[`, "0,", "0]}}\n"),
		wide("wide mapping", `,"annotations":{`, `"@":"",`, "\"\":\"\"}}\n"),
		wide("deep brackets", `,"x":`, "[", "}\n"),
	}
}
