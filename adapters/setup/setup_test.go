package setup

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestReplicas(t *testing.T) {
	node := func(name, ip string) corev1.Node {
		addresses := []corev1.NodeAddress{
			{Type: corev1.NodeHostName, Address: name}, {Type: corev1.NodeInternalIP, Address: ip},
		}
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Addresses: addresses}}
	}
	mirror := corev1.Pod{Spec: corev1.PodSpec{NodeName: "b"}}
	mirror.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "", endpointAnnotation: "[fd00::2]:8443"}
	impostor := corev1.Pod{Spec: corev1.PodSpec{NodeName: "worker"}}
	impostor.Annotations = map[string]string{endpointAnnotation: "10.0.0.9:6443"}
	slice := discoveryv1.EndpointSlice{
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}}, {Addresses: []string{"fd00::2"}}},
		Ports:     []discoveryv1.EndpointPort{{Port: new(int32(443))}},
	}
	nodes := []corev1.Node{node("b", "10.0.0.2"), node("a", "10.0.0.1")}
	pods := []corev1.Pod{mirror, impostor}
	for want, c := range map[string]census{
		"a=https://10.0.0.1:443 b=https://[fd00::2]:8443 warnings=0":             {nodes, pods, slice, ""},
		"a=https://10.0.0.1:443 b=https://10.0.0.2:443 warnings=1":               {nodes: nodes, slice: slice},
		"10.0.0.1=https://10.0.0.1:443 fd00--2=https://[fd00::2]:443 warnings=0": {slice: slice},
		"api.example.com=https://api.example.com:443 warnings=1":                 {server: "https://api.example.com"},
	} {
		replicas, warnings, err := c.replicas()
		got := ""
		for _, r := range replicas {
			got += r.node + "=" + r.url() + " "
		}
		if got += fmt.Sprint("warnings=", len(warnings)); got != want || err != nil {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}

const edited = `# Ours.
clusters:
  - name: other
    apiServers: {endpoints: ['https://other:6443']}
---
clusters:
  - name: prod # the important one
    labels: {env: "prod"}
    apiServers:
      endpoints:
        - https://a.example.com:6443 # by name
    agents:
      - {name: a, endpoint: 'https://a.example.com:6443', key: key-a}
`

func TestAddingANodeKeepsEdits(t *testing.T) {
	a := Node{Name: "a", Files: Files{Endpoint: "https://10.0.0.1:6443"}, Key: "key-a"}
	b := Node{Name: "b", Files: Files{Endpoint: "https://10.0.0.2:6443"}, Key: "key-b"}
	withB := strings.Replace(edited, "# by name\n", "# by name\n        - https://10.0.0.2:6443\n", 1) +
		"      - name: b\n        endpoint: https://10.0.0.2:6443\n        key: key-b\n"
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	for name, c := range map[string]struct {
		text        string
		nodes       []Node
		want, warns string
	}{
		"nothing new": {"\n\n" + edited, []Node{a}, "\n\n" + edited, "unless both are the same replica"},
		"a new node":  {edited, []Node{a, b}, withB, ""},
		"CRLF":        {crlf(edited), []Node{a, b}, crlf(withB), ""},
		"a node left": {withB, []Node{a}, withB, "agent b in purser.yaml is on no node"},
		"a new key":   {strings.Replace(withB, "key-b", "old", 1), []Node{a, b}, withB, "node b has a new key"},
	} {
		config, err := parseServerConfig(c.text, "prod")
		if err != nil {
			t.Fatal(err)
		}
		warnings, err := config.add(c.nodes)
		if err != nil || config.text != c.want || !strings.Contains(strings.Join(warnings, "\n"), c.warns) {
			t.Errorf("%s gives %v, %q and:\n%s", name, err, warnings, config.text)
		}
	}
}

func TestConfigsThatAreRefused(t *testing.T) {
	for text, says := range map[string]string{
		"":                                       "has no cluster prod",
		"clusters: [":                            "line 1",
		"clusters: [{name: dev}]":                "belongs to cluster dev",
		"clusters: [{name: prod, namespace: x}]": "only purser-system",
		"clusters: [{name: prod, agents: x}]":    "agents must be a list",
		"clusters: [{name: dev, apiServers: &a {}}, {name: prod, apiServers: *a}]": "alias",
		"clusters: [&a {name: dev, apiServers: {}}, {<<: *a, name: prod}]":         "alias",
	} {
		config, err := parseServerConfig(text, "prod")
		if err == nil {
			_, err = config.add([]Node{{Name: "a", Files: Files{Endpoint: "https://10.0.0.1:6443"}}})
		}
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gives %v, want %q", text, err, says)
		}
	}
}
