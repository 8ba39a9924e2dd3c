package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

// replicas is two replicas on one database. Their files end in "" and "-b".
type replicas struct {
	a, b     site
	postgres *lab.Postgres
	database string
	// hosts are those of the URL beside postgres.
	hosts []*lab.Postgres
}

func newReplicas(s site) *replicas {
	r := &replicas{a: s, b: site{s.Twin("-b"), s.t, s.ctx}, postgres: lab.NewPostgres(s.t)}
	r.database = r.postgres.NewDatabase(s.t)
	s.t.Cleanup(func() {
		if r.b.Stop(); s.t.Failed() && r.b.Server != nil {
			out := r.b.Server.Output()
			s.t.Log("the second server's log ends:\n" + out[max(0, len(out)-4000):])
		}
		for _, server := range []*lab.Process{r.a.Server, r.b.Server} {
			if server != nil && strings.Contains(server.Output(), r.postgres.Password) {
				s.t.Error("the password is in a server's log")
			}
		}
	})
	return r
}

func (r *replicas) configure(config string) {
	url := lab.URLOfHosts(r.database, append([]*lab.Postgres{r.postgres}, r.hosts...)...)
	config += fmt.Sprintf("\nstore: {postgres: %q, signingKeyFile: shared.key}\n", url)
	r.a.must(errors.Join(r.a.Configure(config), r.b.Configure(config)))
}

// serve starts both at once.
func (r *replicas) serve() {
	second := make(chan error)
	go func() { second <- r.b.Serve(r.b.ctx) }()
	r.a.must(errors.Join(r.a.Serve(r.a.ctx), <-second))
}

func (r *replicas) stop() {
	for _, s := range []site{r.a, r.b} {
		if exit := s.Server.Terminate(); exit != 0 {
			s.t.Errorf("SIGTERM gives exit status %d", exit)
		}
	}
}

func (r *replicas) sql(statement string) {
	r.a.t.Helper()
	r.a.must(r.postgres.Exec(r.a.ctx, r.database, statement))
}

// roles waits until one replica holds the lease.
func (r *replicas) roles() (leader, follower site) {
	r.a.eventually(func() (err error) {
		for _, order := range [][2]site{{r.a, r.b}, {r.b, r.a}} {
			leader, follower = order[0], order[1]
			err = r.postgres.Exec(r.a.ctx, r.database, fmt.Sprintf(
				"SELECT 1 / count(*) FROM purser_lease WHERE holder LIKE '%%/%d/%%' AND expires > now()", leader.Server.PID()))
			if err == nil {
				break
			}
		}
		return err
	})
	return leader, follower
}

func (s site) awaitLog(text string, times int) {
	s.t.Helper()
	s.eventually(func() error {
		if strings.Count(s.Server.Output(), text) < times {
			return fmt.Errorf("the server has not logged %q", text)
		}
		return nil
	})
}

func TestEitherReplicaFinishesARevocation(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := newReplicas(s)
	r.configure(hyperShift)
	r.serve()
	s.must(r.b.AwaitTrusted(s.ctx, "prod"))
	for _, victim := range []string{"leader", "follower"} {
		dies, lives := r.roles()
		if victim == "follower" {
			dies, lives = lives, dies
		}
		leaked := s.pair(customerLeaf)
		// A stale API server holds it in the middle.
		s.StopAgent(s.Lab.Replicas[1])
		dies.revoke(0, victim, customer, "--routine")
		lives.awaitExplained(victim, "does not accept the new signer yet")
		signer := s.pair(customerSigner)
		dies.Server.Kill()
		s.must(s.StartAgent(s.Lab.Replicas[1]))
		lives.out(0, "revocation wait "+victim)
		s.must(errors.Join(s.answers(refused, leaked), s.answers(accepted, s.pair(customerLeaf)), dies.Serve(s.ctx)))
		if history := dies.out(0, "history revocation/"+victim); string(s.pair(customerSigner).Cert) != string(signer.Cert) ||
			strings.Count(history, " regenerate-signer") != 1 {
			t.Errorf("there was a second signer:\n%s", history)
		}
	}
}

func TestAFrozenLeaderDoesNothingOnceItGoesOn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := newReplicas(s)
	r.configure(hyperShift)
	r.serve()
	s.must(s.AwaitTrusted(s.ctx, "prod"))
	frozen, next := r.roles()
	s.StopAgent(s.Lab.Replicas[1])
	next.revoke(0, "r1", customer, "--routine")
	next.awaitExplained("r1", "does not accept the new signer yet")

	// Its next probe would succeed, and lead to an append and to writes.
	s.must(errors.Join(frozen.Server.Signal(syscall.SIGSTOP), s.StartAgent(s.Lab.Replicas[1])))
	next.out(0, "revocation wait r1")
	s.must(next.AwaitTrusted(s.ctx, "prod"))
	state := func() string {
		writes, err := s.Lab.Writes()
		s.must(err)
		return fmt.Sprint(writes, " writes, and ", next.out(0, "audit checkpoint"))
	}
	before, logged := state(), len(frozen.Server.Output())
	s.must(frozen.Server.Signal(syscall.SIGCONT))
	frozen.awaitLog("this replica no longer leads", 1)
	frozen.contains(frozen.out(0, "revocation get r1"), "Revoked")
	// The one probe that was under way may be logged.
	if after, log := state(), frozen.Server.Output()[logged:]; after != before || strings.Count(log, "ran an effect") > 1 {
		t.Errorf("there were %s\nand now there are %s\n%s", before, after, log)
	}

	// It is a replica like any other again.
	next.Server.Terminate()
	frozen.revoke(0, "r2", customer, "--wait")
}

func TestClaimsThatRaceThroughReplicasHaveOneWinner(t *testing.T) {
	t.Parallel()
	s := newAWSSite(t, "accountLimit: 3, pools: [{name: default, size: 2}]")
	s.Server.Terminate()
	s.must(os.Rename(s.Path("data/signing.key"), s.Path("shared.key")))
	r := newReplicas(s.site)
	r.configure(s.read("purser.yaml"))
	s.purser(0, "migrate", "--data-dir", "data", "--config", "purser.yaml", "--to", r.postgres.URL(r.database))
	r.serve()
	count := func(want int, args ...string) (found []resource) {
		s.eventually(func() error {
			if found = decode[[]resource](r.b, args...); len(found) != want {
				return fmt.Errorf("purser %q lists %v", args, found)
			}
			return nil
		})
		return found
	}
	count(2, "account", "list", "--state", "Ready")

	// Only the leader's config counts.
	_, follower := r.roles()
	follower.Server.Terminate()
	s.must(errors.Join(follower.Configure(strings.Replace(s.read("purser.yaml"), "size: 2", "size: 2, onRelease: close",
		1)), follower.Serve(s.ctx)))
	if pools := follower.out(0, "pool list"); strings.Contains(pools, "close") {
		t.Errorf("a follower has recorded its own config:\n%s", pools)
	}

	var racing sync.WaitGroup
	for i := range 16 { // each claim goes through both
		racing.Go(func() {
			if err := []site{r.a, r.b}[i%2].Run(s.ctx, s.create(fmt.Sprint("c", i/2), "entity")...).Err(); err != nil {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	winners := count(2, "claim", "list", "--state", "Ready")
	if count(6, "claim", "list", "--state", "Pending"); winners[0].Account == winners[1].Account {
		t.Errorf("%v have won", winners)
	}
	for _, winner := range winners {
		s.key(winner.ID, winner.AWSAccountID)
	}
	s.checkEvidence("claim/c0", "account/"+winners[0].Account, "pool/default")
}

func TestACallerReadsItsWritesOnAnyReplica(t *testing.T) {
	t.Parallel()
	r := newReplicas(newSite(t))
	r.configure(strings.Replace(hyperShift, "$NAMESPACE", "missing", 1))
	r.serve()
	// With no notice, only the poll of each second would bring a write over.
	r.sql(`DO $$ BEGIN EXECUTE replace(pg_get_functiondef('purser_append'::regproc), 'pg_notify(''purser''', ` +
		`'pg_notify(''nobody'''); END $$`)
	clients := []pb.RevocationServiceClient{pb.NewRevocationServiceClient(r.a.dial()),
		pb.NewRevocationServiceClient(r.b.dial())}
	for i := range 40 {
		id, writer, reader := fmt.Sprint("r", i), clients[i%2], clients[1-i%2]
		_, createErr := writer.CreateRevocation(r.a.ctx,
			&pb.CreateRevocationRequest{Id: id, Cluster: "prod", SignerClass: customer})
		_, cancelErr := reader.CancelRevocation(r.a.ctx, &pb.CancelRevocationRequest{Id: id})
		read, err := writer.GetRevocation(r.a.ctx, &pb.GetRevocationRequest{Id: id})
		if r.a.must(errors.Join(createErr, cancelErr, err)); read.GetState() != "Cancelled" {
			t.Fatalf("%s is %s", id, read.GetState())
		}
	}
}

func TestAGrantThatIsTakenAwayEndsOnEveryReplica(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	r := newReplicas(m.site)
	ports, err := lab.FreePorts(1)
	m.must(err)
	r.configure(m.grpc("") + "access: [{role: viewer, users: [vera]}]")
	second := strings.Replace(m.read("purser.yaml"), m.address, fmt.Sprint("127.0.0.1:", ports[0]), 1)
	m.write("purser-b.yaml", second)
	r.serve()
	vera := m.as("vera")
	follower := m.Command(m.ctx, strings.Fields("history --follow"+vera)...)
	followed, err := follower.StdoutPipe()
	m.must(errors.Join(err, follower.Start()))
	m.must(failUnless(bufio.NewScanner(followed).Scan(), "the follower has printed nothing"))

	team{site: r.b}.hangUp(strings.Replace(second, "[vera]", "[other]", 1), "reloaded the config")
	if m.contains(m.out(1, "class list"+vera), "permission denied"); follower.Wait() == nil {
		t.Error("her stream has ended as if all were well")
	}
}

func TestWhileTheDatabaseRestarts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := newReplicas(s)
	ports, err := lab.FreePorts(2)
	s.must(err)
	r.configure(hyperShift + "  - {name: gone, kubeconfig: purser.kubeconfig, namespace: missing, layout: hypershift, " +
		"signing: managed, apiServers: {endpoints: $ENDPOINTS}}\n")
	s.write("purser.yaml", s.read("purser.yaml")+fmt.Sprintf(
		"metrics: {address: '127.0.0.1:%d'}\nadmission: {address: '127.0.0.1:%d', certFile: ../tls.crt, keyFile: "+
			"../tls.key, rules: hive-2026}\n", ports[0], ports[1]))
	r.serve()
	s.must(s.AwaitTrusted(s.ctx, "prod"))
	answers := func(method, url, body string, want int) error {
		code, err := s.Lab.Request(s.ctx, s.Lab.BaseCA, method, url, []byte(body))
		if err == nil && code != want {
			err = fmt.Errorf("%s answers %d", url, code)
		}
		return err
	}
	readyz := fmt.Sprintf("http://127.0.0.1:%d/readyz", ports[0])

	// Each writer repeats a request until it is acknowledged.
	writing, stop := context.WithCancel(s.ctx)
	var acknowledged, unavailable atomic.Int64
	var writers sync.WaitGroup
	for writer := range 6 {
		client := pb.NewRevocationServiceClient([]site{r.a, r.b}[writer%2].dial())
		writers.Go(func() {
			for i := 0; writing.Err() == nil; i++ {
				id := fmt.Sprint("w", writer, "-", i)
				if err := lab.Eventually(s.ctx, func() error {
					_, err := client.CreateRevocation(s.ctx,
						&pb.CreateRevocationRequest{Id: id, Cluster: "gone", SignerClass: customer})
					if err == nil {
						_, err = client.CancelRevocation(s.ctx, &pb.CancelRevocationRequest{Id: id})
					}
					if status.Code(err) == codes.Unavailable && !strings.Contains(err.Error(), r.postgres.Password) {
						unavailable.Add(1)
						return err
					} else if err != nil {
						t.Error(err)
					}
					return nil
				}); err != nil {
					t.Error(err)
				}
				acknowledged.Add(1)
			}
		})
	}
	grows := func(count *atomic.Int64) {
		enough := count.Load() + 30
		s.eventually(func() error {
			if count.Load() < enough {
				return errors.New("the writers stand still")
			}
			return nil
		})
	}
	defer writers.Wait()
	defer stop()
	for range 2 {
		grows(&acknowledged)
		r.postgres.Crash()
		grows(&unavailable)
		s.must(answers(http.MethodGet, readyz, "", http.StatusServiceUnavailable))
		s.must(answers(http.MethodPost,
			fmt.Sprintf("https://127.0.0.1:%d/apis/admission.hive.openshift.io/v1/clusterdeploymentvalidators", ports[1]),
			`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","operation":"CREATE","name":"n","namespace":"n",
			"resource":{"group":"hive.openshift.io","version":"v1","resource":"clusterdeployments"},"object":{}}}`,
			http.StatusOK))
		s.out(0, "whoami")
		s.must(r.postgres.Start(s.ctx))
		s.eventually(func() error { return answers(http.MethodGet, readyz, "", http.StatusOK) })
	}
	grows(&acknowledged)
	stop()
	writers.Wait()

	r.b.revoke(0, "r1", customer, "--wait")
	s.save("key", "audit key")
	r.b.save("export", "audit export")
	s.out(0, "audit verify export --key key")
	if cancelled := decode[[]resource](s, "revocation", "list", "--cluster", "gone", "--state",
		"Cancelled"); int64(len(cancelled)) != acknowledged.Load() {
		t.Errorf("%d were acknowledged, and the log has %d", acknowledged.Load(), len(cancelled))
	}
}
