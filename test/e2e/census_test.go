package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/purser/purser/test/lab"
)

// In these tests, the endpoints are not the replicas.

func (s site) reload(config string) {
	s.must(errors.Join(s.Configure(config), s.Server.Signal(syscall.SIGHUP)))
}

// holdsUntilListed checks that a stale replica which the config hides holds a revocation, until it is listed and has
// caught up.
func (s site) holdsUntilListed(stale *lab.Replica, cause string, listed ...string) {
	s.t.Helper()
	leaked := s.pair("ci-user")
	s.eventually(func() error { return s.answers(accepted, leaked, stale) })
	s.StopAgent(stale)
	preview := s.Run(s.ctx, strings.Fields(dryRun)...)
	s.revoke(0, "r1", "ci", "--emergency")
	s.lacks(s.awaitHeld("r1", cause), "revocation force")
	s.must(s.answers(accepted, leaked, stale))
	if s.contains(preview.Stdout, cause); preview.Exit != 1 {
		s.t.Errorf("the dry run exits %d", preview.Exit)
	}

	s.reload(oneClass(listed...))
	s.awaitHeld("r1", stale.Address()+" still accepts the old signer")
	s.must(s.StartAgent(stale))
	s.out(0, "revocation wait r1")
	s.must(errors.Join(s.answers(refused, leaked), s.answers(refused, leaked, stale)))
}

func TestTwoEndpointsAreOneProcess(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.Lab.Replicas[0]
	alias := fmt.Sprint("localhost:", first.Port)
	s.serve(oneClass(first.Address(), alias))
	s.holdsUntilListed(s.Lab.Replicas[1], first.Address()+" and "+alias+" are the same process")
}

func TestABalancerThatTakesTurnsProvesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	balancer := lab.NewBalancer(t, s.Lab.Replicas[:2]...)
	s.serve(oneClass(balancer))
	s.holdsUntilListed(s.Lab.Replicas[2], "the process behind "+balancer+" keeps changing")
}

func TestAStickyBalancerHidesAReplicaWithALease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first, hidden := s.Lab.Replicas[0], s.Lab.AddHost(t, "control-plane-2")
	s.must(s.StartAgent(hidden))
	s.serve(oneClass(lab.NewBalancer(t, first)))
	s.holdsUntilListed(hidden, "control-plane-2 (Lease apiserver-", first.Address(), hidden.Address())
}

func TestAStickyBalancerHidesAReplicaOnTheSameHost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(oneClass(lab.NewBalancer(t, s.Lab.Replicas[0])))
	s.holdsUntilListed(s.Lab.Replicas[1], "a second process of ")
}

// plant applies an object of the cluster itself, and returns what deletes it. That runs at the test's end too.
func (s site) plant(resource schema.GroupVersionResource, namespace, name, manifest string) (remove func()) {
	s.must(s.Lab.Apply(s.ctx, manifest))
	remove = func() {
		err := s.Lab.Dynamic.Resource(resource).Namespace(namespace).Delete(context.WithoutCancel(s.ctx), name,
			metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			s.t.Errorf("%s stays: %v", name, err)
		}
	}
	s.t.Cleanup(remove)
	return remove
}

func TestEachSourceCountsTheReplicas(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	only := s.Lab.Replicas[0]
	s.serve(oneClass(only.Address()))
	s.out(0, dryRun)
	s.lacks(s.revoke(0, "alone", "ci", "--wait").Stdout, "could not check")

	lease := func(age time.Duration) {
		s.plant(schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}, "kube-system",
			"apiserver-dead", fmt.Sprintf(
				`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: apiserver-dead, namespace: kube-system,
  labels: {apiserver.kubernetes.io/identity: kube-apiserver, kubernetes.io/hostname: dead}}, spec: {leaseDurationSeconds: 3600, renewTime: %q}}`,
				time.Now().Add(-age).UTC().Format(metav1.RFC3339Micro)))
	}
	pod := func(name string) func() {
		return s.plant(schema.GroupVersionResource{Version: "v1", Resource: "pods"}, "kube-system", name, fmt.Sprintf(
			`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: kube-system, labels: {component: kube-apiserver}},
  spec: {containers: [{name: c, image: c}]}}`, name))
	}
	lease(time.Minute)
	pod("kube-apiserver-1")
	removePod := pod("kube-apiserver-2")
	removeSlice := s.plant(schema.GroupVersionResource{Group: "discovery.k8s.io", Version: "v1",
		Resource: "endpointslices"}, "default", "kubernetes",
		`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: kubernetes, namespace: default}, addressType: IPv4,
  endpoints: [{addresses: [192.0.2.1]}, {addresses: [192.0.2.2]}]}`)

	leaked := s.pair("ci-user")
	s.revoke(0, "r1", "ci")
	s.awaitHeld("r1", "lists 2 replicas, but only 1 answered: missing is 1 of 192.0.2.1, 192.0.2.2")
	removeSlice()
	s.awaitHeld("r1", "pod kube-system/kube-apiserver-2")
	removePod()
	s.awaitHeld("r1", "dead (Lease apiserver-dead) is silent, and stops counting at")
	lease(5*time.Minute + time.Second)
	s.says("revocation wait r1", "known only by its Lease, and was not asked: dead (Lease apiserver-dead)")
	s.must(s.answers(refused, leaked, only))
}

func TestAClusterBehindAProxyURL(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	closed, err := lab.FreePorts(len(s.Lab.Replicas)) // only the proxy makes anything of them
	s.must(err)
	var addresses []string
	behind := map[string]*lab.Replica{}
	for i, r := range s.Lab.Replicas {
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", closed[i]))
		behind[addresses[i]] = r
	}
	s.write("purser.kubeconfig", strings.Replace(s.read("purser.kubeconfig"), "server: "+s.Lab.Replicas[0].URL(),
		"server: https://"+addresses[0]+"\n    proxy-url: http://"+lab.NewHTTPProxy(t, behind), 1))
	config := oneClass(addresses...) + "    agents:\n" // an agent does not know the proxy's address for its replica
	for _, address := range addresses {
		config += fmt.Sprintf("      - {name: %s, endpoint: \"https://%s\"}\n", behind[address].AgentName(), address)
	}
	s.serve(config)
	leaked := s.pair("ci-user")
	s.connects(s.purser(0, issueForAlice...).Stdout)
	s.lacks(s.out(0, dryRun), "Would wait")
	s.lacks(s.revoke(0, "r1", "ci", "--wait").Stdout, "could not")
	s.must(s.answers(refused, leaked))
}
