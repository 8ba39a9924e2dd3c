package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (s site) dial() *grpc.ClientConn {
	conn, err := grpc.NewClient(s.Address(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	s.must(err)
	s.t.Cleanup(func() { s.must(conn.Close()) })
	return conn
}

// histories returns all that is recorded of the two classes. Every revocation shows there.
func (s site) histories() string {
	return s.purser(0, "history", "class/prod/"+customer).Stdout + s.purser(0, "history",
		"class/prod/sre-break-glass").Stdout
}

func TestBadInputRecordsNothing(t *testing.T) {
	t.Parallel()
	s := serving(t, "\uFEFF"+strings.ReplaceAll(hyperShift, "\n", "\r\n"))
	s.revoke(0, "r1", customer, "--wait")
	before := s.histories()
	s.must(os.WriteFile(s.Path("typo.yaml"),
		[]byte(strings.NewReplacer("layout", "layot", "$NAMESPACE", "n").Replace(hyperShift)), 0o600))
	revoke := "revoke --cluster prod --class " + customer
	for _, c := range []struct {
		command string
		exit    int
		says    string
	}{
		{"revoke --cluster prod-7 --class sre", 1, `there is no cluster "prod-7": the clusters are prod`},
		{"revoke --cluster prod --class sre", 1,
			`cluster "prod" has no signer class "sre": it has customer-break-glass, sre-break-glass`},
		{"revoke --cluster prod --class sre-break-glass --id r1", 1,
			`revocation "r1" exists and is for class prod/customer-break-glass`},
		{revoke + " --id r1 --emergency", 1, "choose another id"},
		{revoke + " --id " + strings.Repeat("x", 129), 2, "the id has 129 bytes, and may have 128"},
		{revoke + " --id a/b", 2, "only letters, digits"},
		{revoke + " --reason " + strings.Repeat("x", 1025), 2, "the reason has 1025 bytes, and may have 1024"},
		{revoke + " --reason \xff", 2, "not valid UTF-8"},
		{revoke + " --cluster prod-2", 2, "give it once"},
		{"revoke --class sre-break-glass -l env=prod -l region=eu", 2, "give it once"},
		{revoke + " -o xml", 2, "use table, json or yaml"},
		{revoke + " --timeout soon", 2, "use a duration"},
		{"revoke --cluster prod", 2, `"class" not set`},
		{"revocation get nope", 1, `there is no revocation "nope"`},
		{"revocation wait nope", 1, `there is no revocation "nope"`},
		{"revocation force r1", 2, `"reason" not set`},
		{"revocation cancel r1", 1, "it has ended as Revoked"},
		{"revocation list --state revoked", 2, `there is no state "revoked"`},
		{"revocation list --cluster nope", 1, `there is no cluster "nope"`},
		{"revocation lst", 2, `unknown command "lst"`},
		{"history r1", 2, "write MACHINE/ID"},
		{"history class/prod/nope", 1, "there is no stream"},
		{"graph nope", 2,
			"the machines are access, account, approval, block, blocklist, campaign, claim, class, clusterca, " +
				"clusterdeployment, " +
				"incident, log,"},
		{"class list --server unix:///nowhere/purser.sock", 1, "no server is listening on the socket /nowhere/purser.sock"},
		{"serve --data-dir data", 1, "another Purser is using the data directory"},
		{"serve --data-dir other --config typo.yaml", 2, `typo.yaml:5: clusters[0]: unknown key "layot"`},
		{"serve --data-dir other --config missing.yaml", 2, "cannot read the config"},
		{"serve --data-dir " + strings.Repeat("d", 120), 2, "choose another --data-dir"},
		{"agent --kubeconfig agent.kubeconfig --namespace n --configmap c --base-ca purser.yaml --out o", 2,
			"has no PEM certificate"},
	} {
		result := s.purser(c.exit, strings.Split(c.command, " ")...)
		if s.contains(result.Stderr, "error: ", c.says); result.Stdout != "" {
			t.Errorf("%s printed %q", c.command, result.Stdout)
		}
	}
	s.contains(s.revoke(0, "r1", customer).Stdout, "is Revoked")
	if after := s.histories(); after != before {
		t.Errorf("the log has changed from:\n%s\nto:\n%s", before, after)
	}
	if _, err := os.Stat(s.Path("other")); err == nil {
		t.Error("a server with a bad config made its data directory")
	}
}

func TestUnreachableClusterStopsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	silent, err := new(net.ListenConfig).Listen(s.ctx, "tcp", "127.0.0.1:0") // it takes connections, and never answers
	s.must(err)
	defer func() { s.must(silent.Close()) }()
	kubeconfig, err := os.ReadFile(s.Path("purser.kubeconfig"))
	s.must(err)
	s.must(os.WriteFile(s.Path("dead.kubeconfig"),
		[]byte(strings.ReplaceAll(string(kubeconfig), s.Lab.Replicas[0].Address(), silent.Addr().String())), 0o600))
	s.serve(strings.NewReplacer("name: prod", "name: dead", "purser.kubeconfig", "dead.kubeconfig").Replace(hyperShift) +
		"---\n" + hyperShift)

	s.purser(0, "revoke", "--cluster", "dead", "--class", customer, "--id", "stuck")
	s.revoke(0, "r1", customer, "--wait")
	s.awaitExplained("stuck", "cannot reach "+silent.Addr().String())
	s.contains(s.purser(0, "revocation", "cancel", "stuck").Stdout, "is Cancelled")
	s.contains(s.purser(1, "revocation", "wait", "stuck").Stderr, "not proven")
	if exit := s.Server.Terminate(); exit != 0 {
		t.Errorf("SIGTERM gives exit status %d", exit)
	}
}

// TestWritesAreFew counts by the API servers' own audit logs.
func TestWritesAreFew(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	writes := func() int {
		n, err := s.Lab.Writes()
		s.must(err)
		return n
	}
	start := writes()
	s.revoke(0, "r1", customer, "--routine", "--wait")
	done := writes()
	if done-start < 7 || done-start > 12 {
		t.Errorf("a revocation took %d writes", done-start)
	}

	// A restart and a notice make each class look again. The one write after that
	// shows that the looks before it found nothing to do.
	history := s.histories()
	s.Server.Terminate()
	s.must(s.Serve(s.ctx))
	_, err := s.Lab.Core.ConfigMaps(s.Namespace).Patch(s.ctx, "total-client-ca", types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
	s.must(errors.Join(err, s.Lab.Core.Secrets(s.Namespace).Delete(s.ctx, customerLeaf, metav1.DeleteOptions{})))
	s.eventually(func() error { _, err := s.ReadPair(s.ctx, customerLeaf); return err })
	if after := s.histories(); after != history || writes() != done+1 {
		t.Errorf("an idle server made %d writes besides the leaf, and its log is:\n%s", writes()-done-1, after)
	}
}

func TestOutputIsSafeAndParses(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	const reason = "a\x1b[2J\tb\nc\u009b\u202e é"
	var created struct{ ID, State, Reason string }
	s.must(json.Unmarshal([]byte(s.purser(0, "revoke", "--cluster", "prod", "--class", customer, "--reason", reason,
		"--wait", "-o", "json").Stdout), &created))
	if created.State != "Revoked" || created.Reason != reason {
		t.Errorf("it printed %+v", created)
	}
	for _, command := range []string{"revocation list", "revocation get ID", "revocation wait ID", "history revocation/ID",
		"history revocation/ID --follow"} {
		for _, format := range []string{"table", "json", "yaml"} {
			result := s.purser(0, strings.Fields(strings.Replace(command, "ID", created.ID, 1)+" -o "+format)...)
			if all := result.Stdout + result.Stderr; strings.ContainsAny(all, "\x1b\t\u009b\u202e") ||
				!strings.Contains(all, "é") {
				t.Errorf("%s -o %s printed %q", command, format, all)
			}
		}
	}
	var events []struct{ Event string }
	s.must(json.Unmarshal([]byte(s.purser(0, "history", "revocation/"+created.ID, "-o", "json").Stdout), &events))
	lines := strings.Count(s.purser(0, "history", "revocation/"+created.ID, "--follow", "-o", "json").Stdout, "\n")
	if len(events) != lines || events[0].Event != "request" || events[len(events)-1].Event != "prove" {
		t.Errorf("the history is %v, and %d lines when followed", events, lines)
	}
	if out := s.purser(0, "revocation", "list", "--class", "sre-break-glass", "-o", "json").Stdout; out != "[]\n" {
		t.Errorf("an empty list is %q", out)
	}
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	conn := s.dial()
	revocations := pb.NewRevocationServiceClient(conn)

	if info, err := os.Stat(s.Path("data/purser.sock")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v: %v", info, err)
	}
	health, err := grpc_health_v1.NewHealthClient(conn).Check(s.ctx, &grpc_health_v1.HealthCheckRequest{})
	s.must(err)
	reflection, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(s.ctx)
	s.must(err)
	s.must(reflection.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}))
	services, err := reflection.Recv()
	s.must(errors.Join(err, reflection.CloseSend()))
	s.contains(health.GetStatus().String()+services.String(), "SERVING", "purser.v1.RevocationService")

	_, err = revocations.CreateRevocation(s.ctx, &pb.CreateRevocationRequest{Cluster: "prod", SignerClass: "nope"})
	if info, _ := status.Convert(err).Details()[0].(*errdetails.ErrorInfo); status.Code(err) != codes.NotFound ||
		info.GetReason() != "UNKNOWN_CLASS" {
		t.Errorf("an unknown class gives %v with %v", err, info)
	}

	// A watch starts with the state that a stale replica holds it in, and ends by itself.
	s.StopAgent(s.Lab.Replicas[1])
	r, err := revocations.CreateRevocation(s.ctx,
		&pb.CreateRevocationRequest{Cluster: "prod", SignerClass: customer, Routine: true})
	s.must(err)
	s.awaitExplained(r.GetId(), s.Lab.Replicas[1].Address())
	watch, err := revocations.WatchRevocation(s.ctx, &pb.WatchRevocationRequest{Id: r.GetId()})
	s.must(err)
	var states []string
	for update, err := watch.Recv(); err == nil; update, err = watch.Recv() {
		if states = append(states, update.GetRevocation().GetState()); update.GetRecord() == nil {
			s.must(s.StartAgent(s.Lab.Replicas[1]))
		}
	}
	if got := slices.Compact(states); fmt.Sprint(
		got) != "[SignerRegenerated SignerTrusted LeavesRegenerated Pruned Revoked]" {
		t.Errorf("the watch sent %v", got)
	}
}

func TestSIGTERMWithAFollower(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	follower := s.Command(s.ctx, "history", "class/prod/"+customer, "--follow", "-o", "json")
	out, err := follower.StdoutPipe()
	s.must(errors.Join(err, follower.Start()))
	lines := bufio.NewScanner(out)
	lines.Scan()

	if exit := s.Server.Terminate(); exit != 0 {
		t.Errorf("SIGTERM gives exit status %d", exit)
	}
	if _, err := os.Stat(s.Path("data/purser.sock")); err == nil {
		t.Error("the socket is left behind")
	}
	s.must(s.Serve(s.ctx))
	s.revoke(0, "r1", customer, "--wait")

	// The follower goes on across the restart, with no gap or repeat.
	for version := 2; !strings.Contains(lines.Text(), `"release"`); version++ {
		if !lines.Scan() || !strings.Contains(lines.Text(), fmt.Sprintf(`"streamVersion":"%d"`, version)) {
			t.Fatalf("event %d is %s", version, lines.Text())
		}
	}
	s.must(follower.Process.Signal(os.Interrupt))
	s.must(follower.Wait())
}
