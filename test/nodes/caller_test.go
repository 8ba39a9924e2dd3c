//go:build linux

package nodes

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/purser/purser/test/nodelab"
)

// This file is a workload that calls the API with its service account. The test binary is its program.

const callerEnv = "NODES_TEST_CALLER"

// runCaller calls each server once a second, on new connections: with the CA file as it was at the start, as client-go
// does, and with the file as it is now, as a script does.
//
//nolint:gosec // the test names the servers
func runCaller(servers []string) {
	const dir = "/var/run/secrets/kubernetes.io/serviceaccount/"
	first, _ := os.ReadFile(dir + "ca.crt")
	for range time.Tick(time.Second) {
		current, _ := os.ReadFile(dir + "ca.crt")
		token, _ := os.ReadFile(dir + "token")
		for _, server := range servers {
			for name, cas := range map[string][]byte{"first": first, "current": current} {
				config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
				config.RootCAs.AppendCertsFromPEM(cas)
				client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
				request, _ := http.NewRequest(http.MethodGet, "https://"+server+"/api", nil)
				request.Header.Set("Authorization", "Bearer "+string(token))
				if response, err := client.Do(request); err != nil {
					fmt.Println(server+"/"+name, err)
				} else {
					fmt.Println(server+"/"+name, response.Status, response.Body.Close())
				}
			}
		}
	}
}

const callerPod = `{apiVersion: v1, kind: Pod, metadata: {name: caller}, spec: {nodeName: %s,
  containers: [{name: caller, image: %q, command: [/caller], env: [{name: %s, value: %q}], volumeMounts: [
    {name: caller, mountPath: /caller}, {name: lib, mountPath: /lib, readOnly: true},
    {name: lib64, mountPath: /lib64, readOnly: true}]}],
  volumes: [{name: caller, hostPath: {path: %q}}, {name: lib, hostPath: {path: /lib}}, {name: lib64, hostPath: {path: /lib64}}]}}`

func (s story) startCaller(on *nodelab.Node) {
	program, err := os.ReadFile("/proc/self/exe")
	s.must(err)
	s.must(os.WriteFile(s.Path("caller"), program, 0o700)) //nolint:gosec // a program
	servers := s.Nodes[0].APIServer() + " " + s.Nodes[1].APIServer()
	s.apply(fmt.Sprintf(callerPod, on.Name(), nodelab.Busybox, callerEnv, servers, s.Path("caller")))
	s.awaitCalls()
}

func (s story) apply(manifest string) {
	s.must(os.WriteFile(s.Path("manifest.yaml"), []byte(manifest), 0o600))
	s.await(s.Nodes[0], "kubectl apply -f manifest.yaml")
}

func succeeded(call string) bool { return strings.HasSuffix(call, " 200 OK <nil>") }

// awaitCalls waits until the latest calls have succeeded, and returns all.
func (s story) awaitCalls() (calls []string) {
	const perSecond = 4
	before := -1
	s.eventually(func() error {
		logs := s.try(s.Nodes[0], "kubectl logs caller")
		if calls = strings.Split(strings.TrimSpace(logs.Stdout), "\n"); before < 0 && logs.Exit == 0 {
			before = len(calls)
		}
		if before < 0 || len(calls) < before+perSecond {
			return fmt.Errorf("the pod makes no calls: %s%s", logs.Stdout[max(0, len(logs.Stdout)-500):], logs.Stderr)
		}
		for _, call := range calls[len(calls)-perSecond:] {
			if !succeeded(call) {
				return fmt.Errorf("a call of the pod fails: %s", call)
			}
		}
		return nil
	})
	return calls
}

// checkCallsSince allows a call to lose its connection, but not twice in a row.
func (s story) checkCallsSince(count int) {
	calls, failed, failures := s.awaitCalls()[count:], map[string]bool{}, 0
	for _, call := range calls {
		client, _, _ := strings.Cut(call, " ")
		if !succeeded(call) && (failed[client] || strings.Contains(call, "x509")) {
			s.t.Errorf("a call of the pod fails: %s", call)
		}
		if failed[client] = !succeeded(call); failed[client] {
			failures++
		}
	}
	s.t.Logf("%d of the pod's %d calls lost their connection", failures, len(calls))
}
