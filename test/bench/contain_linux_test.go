package bench

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

const onCall = `clusters:
  - name: prod
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    signerClasses:
      - {name: on-call, signerSecret: on-call-signer, bundleConfigMap: on-call-ca,
         leaves: [{secret: on-call-admin, commonName: on-call, groups: [on-call]}]}
    apiServers: {endpoints: $ENDPOINTS}
`

func run(b *testing.B, site *lab.Site, command string) string {
	b.Helper()
	result := site.Run(b.Context(), strings.Fields(command)...)
	must(b, result.Err())
	return result.Stdout
}

// leaking returns a site that can block, and the credential of a cluster-admin, which is also in leaked.kubeconfig.
func leaking(b *testing.B, moreFlags string) (*lab.Site, lab.Pair) {
	lab.Need(b, lab.AgentsEndSessions())
	site, ctx := shared.Site(b), b.Context()
	must(b, errors.Join(site.Configure(onCall), site.Serve(ctx), site.AwaitTrusted(ctx, "prod")))
	must(b, errors.Join(site.MakeAdmin(ctx, "on-call"), site.AwaitCanBlock(ctx)))
	kubeconfig := []byte(run(b, site, "credential issue --cluster prod --class on-call --user alice "+
		"--group on-call"+moreFlags))
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	must(b, errors.Join(err, os.WriteFile(site.Path("leaked.kubeconfig"), kubeconfig, 0o600)))
	return site, lab.Pair{Cert: config.CertData, Key: config.KeyData}
}

// BenchmarkGoalContain times the whole command, whose holder has watches open and has read the class's leaf.
func BenchmarkGoalContain(b *testing.B) {
	var took []time.Duration
	for range 9 {
		b.Run("round", func(b *testing.B) {
			endLabAfter(b) // agents space out a run of incidents
			site, leaked := leaking(b, "")
			holder, err := site.Lab.NewHolder(b.Context(), leaked)
			must(b, err)
			defer holder.Stop()
			rested(func() float64 {
				took = append(took, timed(func() { run(b, site, "contain leaked.kubeconfig --wait") }))
				return 0
			})
			b.ReportMetric(0, "ns/op")
		})
	}
	reportUnderASecond("`purser contain --wait` for an issued credential, two real replicas", took)
}

// getter returns what gets one ConfigMap on an open connection.
func getter(b *testing.B, site *lab.Site, replica *lab.Replica, user lab.Pair) func() {
	transport, err := site.Lab.Transport(user)
	must(b, err)
	transport.DisableKeepAlives = false
	b.Cleanup(transport.CloseIdleConnections)
	url := replica.URL() + "/api/v1/namespaces/" + site.Namespace + "/configmaps/on-call-ca"
	return func() {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
		must(b, err)
		response, err := transport.RoundTrip(request)
		must(b, err)
		_, err = io.Copy(io.Discard, response.Body)
		if must(b, errors.Join(err, response.Body.Close())); response.StatusCode != http.StatusOK {
			b.Fatal(response.Status)
		}
	}
}

func issue(b *testing.B, client pb.CredentialServiceClient, user string) (id string) {
	_, key, keyErr := ed25519.GenerateKey(rand.Reader)
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	must(b, errors.Join(keyErr, err))
	issued, err := client.IssueCredential(b.Context(),
		&pb.IssueCredentialRequest{Cluster: "prod", SignerClass: "on-call", User: user, CertificateRequest: csr})
	must(b, err)
	return issued.GetCredential().GetId()
}

// BenchmarkGoalManyBlocks asks the two replicas in turn. The agent of one is stopped, so only the other has the blocks.
func BenchmarkGoalManyBlocks(b *testing.B) {
	endLabAfter(b)
	const blocks, requests = 1000, 2000
	var with, without []float64
	for round := range 6 {
		b.Run("round", func(b *testing.B) {
			site, user := leaking(b, "")
			blocking, plain := site.Lab.Replicas[round%2], site.Lab.Replicas[1-round%2]
			site.StopAgent(plain)
			conn := dial(b, site.Path("data/purser.sock"))
			for i := range blocks {
				request := &pb.CreateBlocksRequest{Cluster: "prod", User: fmt.Sprintf("user-%d@example.com", i)}
				if i%2 == 0 {
					request.User, request.Credential = "", issue(b, pb.NewCredentialServiceClient(conn), request.GetUser())
				}
				_, err := pb.NewBlockServiceClient(conn).CreateBlocks(b.Context(), request)
				must(b, err)
			}
			last, err := site.Lab.BaseCA.Client(fmt.Sprintf("user-%d@example.com", blocks-1))
			must(b, err)
			must(b, lab.Eventually(b.Context(), func() error {
				if status, _ := blocking.Try(b.Context(), last); status != http.StatusForbidden {
					return fmt.Errorf("the user of the last block gets %d", status)
				}
				return nil
			}))
			time.Sleep(5 * time.Second) // Purser closes the connections of the replica that denies
			must(b, site.Server.Signal(syscall.SIGSTOP))
			defer func() { must(b, site.Server.Signal(syscall.SIGCONT)) }()
			ours, theirs := getter(b, site, blocking, user), getter(b, site, plain, user)
			var a, z []time.Duration
			for range requests {
				a, z = append(a, timed(ours)), append(z, timed(theirs))
			}
			with, without = append(with, float64(median(a).Microseconds())), append(without, float64(median(z).Microseconds()))
			b.ReportMetric(0, "ns/op")
		})
	}
	if len(with) > 0 {
		comparison{work: "Another user's request, beside 1,000 blocks", beside: "With no block", unit: "%.0f µs",
			atMost: 1.1}.
			report(b, meansOfPairs(with), meansOfPairs(without))
	}
}

// BenchmarkGoalTrace repeats the audit log of a real API server, which has requests of the holder and of others.
func BenchmarkGoalTrace(b *testing.B) {
	endLabAfter(b)
	const size, atMostMiB = 1e9, 100
	site, leaked := leaking(b, " --group audited")
	getter(b, site, site.Lab.Replicas[0], leaked)()
	run(b, site, "contain leaked.kubeconfig --id i --wait")
	events, err := os.ReadFile(site.Lab.Replicas[0].AuditLog())
	must(b, err)
	file, err := os.Create(site.Path("audit.log"))
	must(b, err)
	out := bufio.NewWriter(file)
	for written := 0; written < size; written += len(events) {
		_, _ = out.Write(events) // Flush has the error
	}
	must(b, errors.Join(out.Flush(), file.Close()))
	trace := site.Command(b.Context(), "incident", "trace", "i", "--audit-log", file.Name())
	var peak float64
	took := timed(func() {
		must(b, trace.Start())
		// Its rusage would count this process too. The last reading is at most 10 ms old.
		for running := true; running; time.Sleep(10 * time.Millisecond) {
			var mib float64
			mib, running = peakMiBIfRunning(trace.Process.Pid)
			peak = max(peak, mib)
		}
		must(b, trace.Wait())
	})
	table = append(table, fmt.Sprintf("| Peak of memory, `incident trace` of 1 GB | %.0f MiB | Its time | %.1f s | | under %d MiB: %s |",
		peak, took.Seconds(), atMostMiB, verdict(peak < atMostMiB)))
	b.ReportMetric(0, "ns/op")
}

func meansOfPairs(values []float64) (means []float64) {
	for pair := range slices.Chunk(values, 2) {
		means = append(means, (pair[0]+pair[1])/2)
	}
	return means
}
