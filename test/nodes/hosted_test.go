//go:build linux

package nodes

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/nodelab"
)

// hostedPlane is a hosted control plane: an API server in a pod, which mounts its client CAs from a ConfigMap.
const hostedPlane = `{apiVersion: v1, kind: Namespace, metadata: {name: hosted}}
---
{apiVersion: v1, kind: Secret, metadata: {name: serving, namespace: hosted}, stringData: {tls.crt: %q, tls.key: %q}}
---
apiVersion: v1
kind: Secret
metadata: {name: service-network-admin-kubeconfig, namespace: hosted}
stringData: {kubeconfig: %q}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kube-apiserver, namespace: hosted}
spec:
  selector: {matchLabels: {app: kube-apiserver}}
  template:
    metadata: {labels: {app: kube-apiserver}}
    spec:
      containers:
        - name: kube-apiserver
          image: registry.k8s.io/kube-apiserver:v%s
          ports: [{name: client, containerPort: 6443}]
          readinessProbe: {httpGet: {path: /readyz, port: client, scheme: HTTPS}, periodSeconds: 2}
          command: [kube-apiserver, "--etcd-servers=http://127.0.0.1:2379", --advertise-address=127.0.0.1,
            --endpoint-reconciler-type=none, --service-cluster-ip-range=10.0.0.0/24, --authorization-mode=RBAC,
            --tls-cert-file=/serving/tls.crt, --tls-private-key-file=/serving/tls.key, --client-ca-file=/client-ca/ca.crt,
            "--service-account-issuer=https://hosted", --service-account-key-file=/serving/tls.key,
            --service-account-signing-key-file=/serving/tls.key]
          volumeMounts: [{name: serving, mountPath: /serving}, {name: client-ca, mountPath: /client-ca}]
        - name: etcd
          image: %s
          command: [etcd, --data-dir=/data, "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379", "--listen-peer-urls=http://127.0.0.1:2380",
            "--initial-advertise-peer-urls=http://127.0.0.1:2380", "--initial-cluster=default=http://127.0.0.1:2380"]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: serving, secret: {secretName: serving}}
        - {name: client-ca, configMap: {name: client-ca}}
        - {name: data, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: control-plane-pki-operator, namespace: hosted}
spec:
  replicas: 0 # test/hypershift runs on the node instead
  selector: {matchLabels: {app: pki}}
  template: {metadata: {labels: {app: pki}}, spec: {containers: [{name: c, image: c}]}}
`

// hosted is a story with a hosted control plane on its first node.
type hosted struct {
	story
	node *nodelab.Node
	ca   lab.Pair
}

// BenchmarkPodDelivery times each revocation from its request until the pod refuses the old certificate.
func BenchmarkPodDelivery(b *testing.B) {
	if !*enabled {
		b.Skip("it takes minutes, and needs root: run make bench-nodes")
	}
	cluster, err := nodelab.Start(b.Context(), nodelab.Supervisor, 1)
	lab.Need(b, err)
	w := &world{Cluster: cluster, ctx: b.Context(), socket: cluster.Path("data/purser.sock")}
	h := hosted{story: story{w, b}, node: cluster.Nodes[0]}
	b.Cleanup(func() { h.must(cluster.Stop()) })
	h.start()
	const pods = "kubectl -n hosted get pods,replicasets -l app=kube-apiserver -o jsonpath={..uid}{..restartCount}"
	before := h.run(h.node, 0, pods)
	revoke := func(id string) string {
		h.run(h.node, 0, "purser revoke --cluster hosted --class customer-break-glass --id "+id)
		return id
	}
	h.measure("purser revoke", "patched", revoke)
	h.measure("A request object that HyperShift serves", "object", func(name string) string {
		h.apply(fmt.Sprintf(`{apiVersion: certificates.hypershift.openshift.io/v1alpha1, kind: CertificateRevocationRequest,
  metadata: {name: %s, namespace: hosted}, spec: {signerClass: customer-break-glass}}`, name))
		return h.run(h.node, 0, "kubectl -n hosted get crr "+name+" -o jsonpath={.metadata.uid}")
	})
	h.apply(strings.Replace(h.manifest("hypershift-rbac.yaml"), "[list, patch]", "[list]", 1))
	h.measure("purser revoke, without the right to patch pods", "unpatched", revoke)
	if after := h.run(h.node, 0, pods); after != before {
		b.Errorf("the pods and ReplicaSets were %s, and are %s", before, after)
	}
	b.ReportMetric(0, "ns/op")
}

func (h hosted) manifest(name string) string {
	text, err := lab.Manifest(name)
	h.must(err)
	return text
}

func (h hosted) write(name, text string) string {
	h.must(os.WriteFile(h.Path(name), []byte(text), 0o600))
	return h.Path(name)
}

func (h hosted) apply(manifest string) {
	h.run(h.node, 0, "kubectl apply -f "+h.write("apply.yaml", manifest))
}

func (h *hosted) start() {
	platform, buildErr := lab.BuildHyperShift(h.ctx)
	ca, err := lab.NewCA("hosted")
	h.must(errors.Join(buildErr, err))
	serving, servingErr := ca.Server()
	admin, err := ca.Client("admin", "system:masters")
	h.must(errors.Join(servingErr, err))
	h.ca = ca
	kubeconfig := func(server string, ca []byte, user *clientcmdapi.AuthInfo) string {
		text, err := clientcmd.Write(clientcmdapi.Config{
			Clusters:  map[string]*clientcmdapi.Cluster{"c": {Server: "https://" + server, CertificateAuthorityData: ca}},
			AuthInfos: map[string]*clientcmdapi.AuthInfo{"c": user},
			Contexts:  map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}}, CurrentContext: "c",
		})
		h.must(err)
		return string(text)
	}
	guest := kubeconfig("kube-apiserver:6443", ca.Cert,
		&clientcmdapi.AuthInfo{ClientCertificateData: admin.Cert, ClientKeyData: admin.Key})
	h.apply(h.manifest("crd.yaml") + "---\n" + h.manifest("hypershift-rbac.yaml") + "---\n" +
		fmt.Sprintf(hostedPlane, serving.Cert, serving.Key, guest, lab.KubernetesVersion, nodelab.Etcd))
	h.spawn(h.node, fmt.Sprintf("%s -kubeconfig %s -namespace hosted -revocations -other-cas %s",
		platform, nodelab.AdminKubeconfig, h.write("hosted-ca.crt", string(ca.Cert))))
	h.await(h.node, "kubectl -n hosted wait --for=condition=Available deployment/kube-apiserver")

	token := strings.TrimSpace(h.run(h.node, 0, "kubectl -n purser-system create token purser --duration 2h"))
	h.write("purser.kubeconfig",
		kubeconfig(h.node.APIServer(), []byte(h.read(h.node, clusterCA)), &clientcmdapi.AuthInfo{Token: token}))
	config := h.write("purser.yaml", "clusters: [{name: hosted, kubeconfig: purser.kubeconfig, namespace: hosted, "+
		"layout: hypershift, signing: delegated, watchRequests: true}]")
	h.server = h.spawn(h.node, "purser serve --config "+config+" --data-dir "+h.Path("data"))
	h.eventually(func() error {
		if classes := h.try(h.node, "purser class list").Stdout; strings.Count(classes, "Trusted") != 2 {
			return errors.New(classes + lab.Tail(h.server.Output()))
		}
		return nil
	})
}

// measure prints the times of five revocations. request returns the revocation's id.
func (h hosted) measure(what, name string, request func(name string) string) {
	var times []time.Duration
	for i := range 5 {
		refuses := h.tryLeaf()
		if refuses() {
			h.t.Fatal("the leaf is refused before the request")
		}
		began := time.Now()
		id := request(fmt.Sprint(name, "-", i))
		h.must(wait.PollUntilContextTimeout(h.ctx, 50*time.Millisecond, 10*time.Minute, true,
			func(context.Context) (bool, error) { return refuses(), nil }))
		times = append(times, time.Since(began).Round(10*time.Millisecond))
		h.await(h.node, "purser revocation wait "+id)
	}
	fmt.Printf("%s: the median is %s, of %s\n", what, slices.Sorted(slices.Values(times))[len(times)/2], times)
}

// tryLeaf returns a check of whether the pod refuses the leaf that is current now.
func (h hosted) tryLeaf() (refuses func() bool) {
	core := h.core(h.node)
	secret, err := core.Secrets("hosted").Get(h.ctx, "customer-system-admin-client-cert-key", metav1.GetOptions{})
	pods, listErr := core.Pods("hosted").List(h.ctx, metav1.ListOptions{LabelSelector: "app=kube-apiserver"})
	h.must(errors.Join(err, listErr))
	leaf, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	h.must(err)
	client, roots := h.client(h.node, &leaf), x509.NewCertPool()
	roots.AppendCertsFromPEM(h.ca.Cert)
	config := client.Transport.(*http.Transport).TLSClientConfig
	config.RootCAs, config.ServerName = roots, "kube-apiserver"
	return func() bool {
		response, err := client.Get("https://" + pods.Items[0].Status.PodIP + ":6443/api")
		h.must(err)
		h.must(response.Body.Close())
		return response.StatusCode == http.StatusUnauthorized
	}
}
