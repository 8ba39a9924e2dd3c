package e2e

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

const serveSecond = "serve --config purser-b.yaml --data-dir data-b"

// stoppedOnAFile returns replicas whose first has made a revocation in its own file, with the key at shared.key.
func stoppedOnAFile(t *testing.T) (r *replicas, migrate string) {
	s := serving(t, hyperShift+"store: {signingKeyFile: shared.key}\n")
	s.revoke(0, "r1", customer, "--reason", "laptop stolen", "--wait")
	s.save("key", "audit key")
	s.save("earlier", "audit checkpoint")
	s.write("file.yaml", s.read("purser.yaml"))
	r = newReplicas(s)
	migrate = "migrate --data-dir data --config file.yaml --to " + r.postgres.URL(r.database)
	s.contains(s.out(1, migrate), "another Purser is using")
	s.Server.Terminate()
	r.configure(hyperShift)
	return r, migrate
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	r, migrate := stoppedOnAFile(t)
	s, other := r.a, r.postgres.NewDatabase(t)
	s.contains(s.out(1, serveAgain), "has not been moved there", "purser migrate")
	for line, exit := range map[string]int{
		strings.Replace(migrate, r.postgres.Password, r.postgres.Password+"x", 1):  1,
		strings.Replace(migrate, r.postgres.Password, r.postgres.Password+"/x", 1): 2,
		strings.Replace(migrate, "--to ", "", 1):                                   2,
		"class list --server " + r.postgres.URL(other):                             2,
		"history --since " + r.postgres.URL(other):                                 2,
	} {
		if out := s.out(exit, line); strings.Contains(out, r.postgres.Password) {
			t.Errorf("the password is in: %s", out)
		}
	}

	// A run is cut short before the file is marked, and another after.
	file := s.read("data/log.db")
	s.contains(s.out(0, migrate), "verified at size")
	r.sql("UPDATE purser_log SET checkpoint = NULL; DELETE FROM purser_records WHERE seq > 5")
	s.write("data/log.db", file)
	s.contains(r.b.out(1, serveSecond), "not whole")
	s.out(0, migrate)
	r.sql("UPDATE purser_log SET checkpoint = NULL; DELETE FROM purser_records WHERE seq > 5")
	s.contains(s.out(1, "serve --config file.yaml --data-dir data"), "would fork the log")
	s.out(0, migrate)

	r.serve()
	r.b.revoke(0, "r2", customer, "--wait")
	r.b.save("export", "audit export")
	s.save("receipt", "audit receipt r1")
	s.out(0, "audit verify export --key key --since earlier")
	s.out(0, "audit verify receipt --key key")
	r.stop()

	s.out(0, migrate)
	s.contains(s.out(1, strings.Replace(migrate, r.database, other, 1)), "was moved to another database")
	s.must(os.Rename(s.Path("data"), s.Path("renamed")))
	s.contains(s.out(1, "serve --config file.yaml --data-dir renamed"), "would fork the log")
	s.must(errors.Join(os.Mkdir(s.Path("data"), 0o700), os.WriteFile(s.Path("data/log.db"), []byte(file), 0o600)))
	s.contains(s.out(1, migrate), "needs an empty database")
	r.b.must(r.b.Serve(s.ctx))
	s.contains(r.b.out(0, "revocation list"), "r1", "r2")
}

func TestAChangedDatabaseIsRefused(t *testing.T) {
	t.Parallel()
	r, migrate := stoppedOnAFile(t)
	s := r.a
	s.out(0, migrate)
	r.sql("CREATE TABLE then_records AS TABLE purser_records; CREATE TABLE then_log AS TABLE purser_log")
	setBack := func() {
		s.eventually(func() error { // it may lose a deadlock with a running replica
			return r.postgres.Exec(s.ctx, r.database, "TRUNCATE purser_records, "+
				"purser_log; INSERT INTO purser_records TABLE then_records; INSERT INTO purser_log TABLE then_log")
		})
	}
	// A replica that has never run has only the database's own checkpoint to go by.
	for statement, says := range map[string]string{
		`UPDATE purser_records SET data = overlay(data PLACING 'broken' FROM position('stolen' IN data)) WHERE ` +
			`position('stolen' IN data) > 0`: "do not match their hash",
		`DELETE FROM purser_records WHERE seq = 3`:                                     "at record 3",
		`DELETE FROM purser_records WHERE seq = (SELECT max(seq) FROM purser_records)`: "its own signed checkpoint",
		`UPDATE purser_log SET log_id = 'another'`:                                     "belongs to log",
	} {
		r.sql(statement)
		s.contains(s.out(1, serveSecond), "the log is damaged", says, "purser restore BACKUP")
		setBack()
	}
	s.out(0, "new-key other.key")
	s.write("other.yaml", strings.Replace(s.read("purser.yaml"), "shared.key", "other.key", 1))
	s.contains(s.out(1, "serve --config other.yaml --data-dir data-b"),
		"not the signing key that all replicas of this log share")
	s.write("other.yaml", strings.Replace(s.read("purser.yaml"), ", signingKeyFile: shared.key", "", 1))
	s.contains(s.out(2, "serve --config other.yaml --data-dir data-b"), "signingKeyFile is required")

	r.serve()
	r.b.revoke(0, "lost", customer, "--wait")
	s.revocation("lost")
	setBack()
	for _, server := range []*lab.Process{r.a.Server, r.b.Server} {
		if server.Wait() != 1 {
			t.Errorf("a running replica goes on:\n%s", server.Output())
		}
	}
	s.contains(s.out(1, serveAgain)+s.out(1, serveSecond), "was set back", "its signed checkpoint has",
		"purser restore --in-place")

	// One replica accepts the loss for all, and for this once.
	s.contains(s.out(0, "restore --in-place --data-dir data --config purser.yaml"), "the lost log had reached")
	r.sql("DROP TABLE then_records, then_log; CREATE TABLE then_records AS TABLE purser_records; CREATE TABLE then_log " +
		"AS TABLE purser_log")
	r.serve()
	r.b.revoke(0, "r2", customer, "--wait")
	r.stop()
	setBack()
	s.contains(s.out(1, serveSecond), "was set back")
}

func TestALeaderHearsOfARestoreThroughAnotherReplica(t *testing.T) {
	t.Parallel()
	r := newReplicas(newSite(t))
	r.configure(hyperShift)
	r.b.must(errors.Join(r.b.Serve(r.b.ctx), r.b.AwaitTrusted(r.b.ctx, "prod")))
	r.a.out(0, "restore --in-place --data-dir data --config purser.yaml")
	r.b.eventually(func() error {
		if history := r.b.out(0, "history class/prod/"+customer); strings.Count(history, " adopt ") != 2 {
			return errors.New(history)
		}
		return nil
	})
}

func TestARestoreBesideABusyReplicaLeavesALogThatVerifies(t *testing.T) {
	t.Parallel()
	r := newReplicas(newSite(t))
	r.configure(hyperShift)
	r.b.must(errors.Join(r.b.Serve(r.b.ctx), r.b.AwaitTrusted(r.b.ctx, "prod")))
	r.b.write("account.yaml",
		"{kind: Account, metadata: {name: a}, spec: {awsAccountID: '200000000000'}, status: {state: Ready}}")
	r.b.out(0, "account import -f account.yaml")
	conn, err := grpc.NewClient(r.b.Address(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	r.b.must(err)
	defer func() { _ = conn.Close() }()
	accounts := pb.NewAccountServiceClient(conn)
	var writing sync.WaitGroup
	defer writing.Wait()
	for range 3 {
		busy, stop := context.WithCancel(r.b.ctx)
		writing.Go(func() {
			// The calls end, since a restore waits for a gap between them. It pauses the account too, so some change nothing.
			for calls := 0; calls < 300 && busy.Err() == nil; calls++ {
				_, _ = accounts.ResumeAccount(busy, &pb.ResumeAccountRequest{Id: "a"})
				_, _ = accounts.PauseAccount(busy, &pb.PauseAccountRequest{Id: "a"})
			}
		})
		r.a.out(0, "restore --in-place --data-dir data --config purser.yaml")
		stop()
		writing.Wait()
	}
	r.b.out(0, "backup backup")
	r.b.save("key", "audit key")
	r.b.says("audit verify backup --key key", "the log was restored")
	restores, resumes := r.b.out(0, "history --machine log -o json"), r.b.out(0, "history account/a -o json")
	if strings.Count(restores, `"event": "restore"`) != 3 || !strings.Contains(resumes, `"event": "resume"`) {
		t.Errorf("a restore is missing, or the replica was not busy:\n%s", restores)
	}
}

func TestBackupRestoreAndKeysOnPostgres(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := newReplicas(s)
	r.configure(hyperShift)
	r.serve()
	s.revoke(0, "r1", customer, "--wait")
	s.save("key", "audit key")
	r.b.out(0, "backup backup")
	r.b.revoke(0, "forgotten", customer, "--wait")
	s.Server.Terminate()
	const restore, replaceKey = "restore backup --data-dir data --config purser.yaml",
		"replace-key --data-dir data --config purser.yaml"
	s.contains(s.out(1, restore), "never replaces one")
	r.b.awaitLog("this replica leads", 1)
	s.contains(s.out(1, replaceKey), "a replica is running")
	r.b.Server.Terminate()

	r.database = r.postgres.NewDatabase(t)
	r.configure(hyperShift)
	s.contains(s.out(1, serveSecond), "holds no log", "purser restore BACKUP")
	s.write("cut", s.read("backup")[:3000])
	s.contains(s.out(1, strings.Replace(restore, "backup", "cut", 1)), "cannot be restored")
	s.contains(s.out(0, restore), "the lost log had reached")
	s.save("new-key", replaceKey)
	r.serve()
	s.contains(r.b.out(1, "revocation get forgotten"), "there is no revocation")
	r.b.revoke(0, "r2", customer, "--wait")
	s.out(0, "backup later")
	s.contains(s.out(0, "audit verify later --key new-key"), "the log was restored", "was replaced by")
	r.stop()

	// The way back to a file is a backup too.
	s.must(errors.Join(os.RemoveAll(s.Path("data")), s.Configure(hyperShift+"store: {signingKeyFile: shared.key}")))
	s.out(0, "restore later --data-dir data --config purser.yaml")
	s.must(s.Serve(s.ctx))
	s.contains(s.out(0, "revocation list"), "r1", "r2")
}
