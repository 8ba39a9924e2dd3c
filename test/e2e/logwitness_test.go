package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/memory"
	"github.com/purser/purser/test/lab"
)

const witnessed = " --key key --witness witnesses"

func auditSection(witnesses ...*lab.LogWitness) string {
	section := "audit:\n  witnesses:\n"
	for _, w := range witnesses {
		section += fmt.Sprintf("    - {url: %s, key: %s}\n", w.URL, w.Key)
	}
	return section
}

func (s site) logWitnesses() *pb.LogWitnesses {
	s.t.Helper()
	all := &pb.LogWitnesses{}
	s.must(protojson.Unmarshal([]byte(s.out(0, "audit witnesses -o json")), all))
	return all
}

// register has the witnesses' operators register the log, and gives the auditor their keys and the log's.
func (s site) register(witnesses ...*lab.LogWitness) (origin string) {
	s.t.Helper()
	log, keys := s.logWitnesses(), ""
	for _, w := range witnesses {
		w.Register(log.GetOrigin(), log.GetVerifierKey())
		keys += w.Key + "\n"
	}
	s.write("witnesses", keys)
	s.save("key", "audit key")
	return log.GetOrigin()
}

// fetch saves evidence as "file", and returns the warnings.
func (s site) fetch(line string) string {
	s.t.Helper()
	result := s.purser(0, strings.Fields(line)...)
	s.write("file", result.Stdout)
	return result.Stderr
}

// forgery is a log that the holder of signing.key has rewritten.
type forgery struct {
	site
	signer  *evidence.Signer
	journal *store.Journal
	last    map[string]uint64
}

// forge copies an export into a log of any id, with another reason for each revocation.
func (s site) forge(export, logID string) forgery {
	signer, err := evidence.ReadSigner(strings.NewReader(s.read("data/signing.key")))
	s.must(err)
	f := forgery{site: s, signer: signer, last: map[string]uint64{}}
	var at time.Time
	f.journal, err = store.OpenJournal(s.ctx, memory.New(logID), func() time.Time { return at }, nil,
		func([]*pb.Record) error { return nil })
	s.must(err)
	_, err = evidence.Verify(strings.NewReader(s.read(export)), evidence.Options{
		Visit: func(r *pb.Record, _ store.Entry, _ fsm.Stream) error {
			if r = proto.CloneOf(r); r.GetRevocation().GetRequest() != nil {
				r.GetRevocation().Request.Reason = "routine"
			}
			at, f.last[r.GetStream()] = r.GetTime().AsTime(), r.GetSeq()
			return f.journal.Append(s.ctx, r)
		}})
	s.must(err)
	return f
}

// save writes forged.jsonl and forged.json, with these further signature lines.
func (f forgery) save(cosignatures string) {
	head, err := f.signer.Checkpoint(f.journal.Tree())
	f.must(err)
	head.Note += cosignatures
	var export, receipt strings.Builder
	f.must(errors.Join(evidence.WriteExport(f.ctx, &export, f.journal, head),
		f.signer.WriteReceipt(f.ctx, &receipt, f.journal, head, "revocation/r1",
			func(stream string) (uint64, error) { return f.last[stream], nil })))
	f.write("forged.jsonl", export.String())
	f.write("forged.json", receipt.String())
}

// ask submits the forged head, as if the witness had last seen this many of its records.
func (f forgery) ask(w *lab.LogWitness, old uint64) (code int, answer string) {
	head, err := f.signer.Checkpoint(f.journal.Tree())
	proof, proofErr := f.journal.Prover(f.ctx, f.journal.Tree()).Extends(old)
	f.must(errors.Join(err, proofErr))
	request := fmt.Sprintf("old %d\n", old)
	for _, hash := range proof {
		request += hash.String() + "\n"
	}
	response, err := http.Post(w.URL+"/add-checkpoint", "", strings.NewReader(request+"\n"+head.Note))
	f.must(err)
	body, err := io.ReadAll(response.Body)
	f.must(errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(body)
}

func TestARewrittenLogFailsWithAWitness(t *testing.T) {
	t.Parallel()
	w := lab.NewLogWitness(t, "witness.example.com")
	s := serving(t, hyperShift+auditSection(w))
	origin := s.register(w)
	s.revoke(0, "r1", customer, "--reason", "laptop stolen", "--wait")
	for _, line := range []string{"audit receipt r1", "audit receipt revocation/r1", "audit export"} {
		s.lacks(s.fetch(line), "warning")
		s.says("audit verify file"+witnessed, "Log witness witness.example.com+", "cosigned it at 20",
			"under the origin "+origin, "The origin was not checked")
		s.lacks(s.says("audit verify file --origin "+origin+witnessed, "cosigned it"), "not checked")
		s.lacks(s.says("audit verify file --key key", "Not checked: 1 further signature"), "witness.example.com")
		s.lacks(s.says("audit verify file --key key -o json", `"uncheckedSignatures": 1`), `"cosignatures"`)
	}
	s.says("audit replay file"+witnessed, "Revoked")
	s.Server.Terminate()
	s.must(s.Serve(s.ctx))
	s.says("audit checkpoint", origin+"\n", "— witness.example.com ")
	s.save("export.jsonl", "audit export")
	s.Server.Terminate()

	honest, err := evidence.Verify(strings.NewReader(s.read("export.jsonl")), evidence.Options{})
	s.must(err)
	_, oldCosignature, _ := strings.Cut(honest.Checkpoint.Note, "\n— witness")
	forged := s.forge("export.jsonl", honest.Checkpoint.LogID)
	for lines, says := range map[string]string{
		"": "has not cosigned the file", "— witness" + oldCosignature: "was rewritten",
	} {
		forged.save(lines)
		s.lacks(s.says("audit verify forged.json --key key", "is intact", "routine"), "laptop stolen")
		s.says("audit verify forged.jsonl --key key", "is intact")
		for _, line := range []string{"verify forged.json", "verify forged.jsonl", "replay forged.jsonl"} {
			out := s.out(1, "audit "+line+witnessed)
			s.contains(out, says)
			s.lacks(out, "intact")
		}
	}
	for old := range honest.Checkpoint.Size + 1 {
		if code, _ := forged.ask(w, old); code != http.StatusConflict && code != http.StatusUnprocessableEntity {
			t.Errorf("from size %d, the witness answers %d", old, code)
		}
	}

	// The forger runs a server on the forged log. It has logged a restore, so it has a new origin.
	s.must(errors.Join(os.Remove(s.Path("data/log.db")), os.Remove(s.Path("data/checkpoint"))))
	s.out(0, "restore forged.jsonl --data-dir data")
	s.must(s.Serve(s.ctx))
	s.contains(s.fetch("audit receipt r1"), "register the origin "+origin+"/restore-")
	s.contains(s.out(1, "audit verify file"+witnessed), "has not cosigned")
	s.register(w) // its operator is fooled
	for _, line := range []string{"audit receipt r1", "audit export"} {
		s.lacks(s.fetch(line), "warning")
		s.contains(s.out(1, "audit verify file"+witnessed), "since a restore", "A forger would claim a restore too")
		s.contains(s.out(1, "audit verify file --origin "+origin+witnessed), "since a restore")
	}
	s.write("earlier", honest.Checkpoint.Note)
	s.contains(s.out(1, "audit verify file --key key --since earlier"), "has forked")

	// The forger starts another log under the same key.
	forged = s.forge("export.jsonl", "another")
	if code, _ := forged.ask(w, 0); code != http.StatusForbidden {
		t.Errorf("for an unknown origin, the witness answers %d", code)
	}
	w.Register("purser/another", forged.signer.Key().String())
	_, cosignature := forged.ask(w, 0)
	forged.save(cosignature)
	s.says("audit verify forged.json"+witnessed, "under the origin purser/another", "The origin was not checked")
	s.contains(s.out(1, "audit verify forged.json --origin "+origin+witnessed), "it is of another log")
}

func TestALogWitnessThatIsDownHoldsNothingUp(t *testing.T) {
	t.Parallel()
	up, down := lab.NewLogWitness(t, "up.example.com"), lab.NewLogWitness(t, "down.example.com")
	ports, err := lab.FreePorts(1)
	if err != nil {
		t.Fatal(err)
	}
	config := hyperShift + fmt.Sprintf("metrics: {address: '127.0.0.1:%d'}\n", ports[0])
	s := serving(t, config)
	s.says("audit witnesses", "Origin:", "The config has no audit.witnesses")
	s.register(up, down)
	s.write("up", up.Key)
	s.reload(config + auditSection(up, down))
	s.awaitLog("a log witness cosigns", 2)
	ui, url, err := s.StartUI(s.ctx)
	s.must(err)
	defer ui.Kill()
	browse := func(path string) (disposition, body string) {
		response, err := http.Get(url + path)
		s.must(err)
		data, err := io.ReadAll(response.Body)
		s.must(errors.Join(err, response.Body.Close()))
		return response.Header.Get("Content-Disposition"), string(data)
	}

	down.Freeze()
	s.Server.Terminate()
	s.must(s.Serve(s.ctx))
	s.revoke(0, "r1", customer, "--wait")
	if exit := s.Server.Terminate(); exit != 0 {
		t.Errorf("SIGTERM gives exit status %d", exit)
	}
	down.Stop()
	s.must(s.Serve(s.ctx))
	for _, line := range []string{"backup backup.jsonl", "audit checkpoint", "audit export", "audit receipt r1"} {
		warnings := s.fetch(line)
		s.contains(warnings, "warning: log witness down.example.com+", "connection refused", "fetch it again")
		s.lacks(warnings, "up.example.com")
	}
	s.contains(s.out(1, "audit verify file"+witnessed), "down.example.com+", "the witness was down", "a new file")
	s.says("audit verify file --key key --witness up --witness up", "up.example.com")
	s.awaitLog("a log witness does not cosign", 1)
	s.contains(s.get(ports[0], "/metrics"), `log_witnesses{state="failing"} 1`, `log_witnesses{state="cosigning"} 1`)
	s.awaitSaid("doctor", "log witness down.example.com+", "connection refused", "A revocation could finish now")
	s.eventually(func() error { // purser ui has to reconnect
		if _, page := browse("/receipt/revocation/r1"); !strings.Contains(page, "Download it anyway") {
			return errors.New(page)
		}
		return nil
	})
	name, _ := browse("/receipt/revocation/r1?anyway")
	s.contains(name, "not-cosigned")

	down.Start()
	name, receipt := browse("/receipt/revocation/r1")
	s.lacks(name, "not-cosigned")
	s.write("file", receipt)
	s.says("audit verify file"+witnessed, "up.example.com", "down.example.com")
	s.contains(s.get(ports[0], "/metrics"), `log_witnesses{state="cosigning"} 2`)
}

func TestLogWitnessesAfterANewKeyARestoreAndARollback(t *testing.T) {
	t.Parallel()
	w := lab.NewLogWitness(t, "witness.example.com")
	s := newSite(t)
	s.must(errors.Join(s.Configure(auditSection(w)), s.Serve(s.ctx)))
	s.says("audit witnesses", "Unregistered", "403 Forbidden")
	origin := s.register(w)
	s.says("audit witnesses", "Cosigning")
	passes := func(origin string) string {
		t.Helper()
		s.lacks(s.fetch("audit export"), "warning")
		return s.says("audit verify file --origin "+origin+witnessed, "cosigned it")
	}
	s.out(0, "backup first.jsonl")
	s.out(0, "audit verify first.jsonl"+witnessed)
	s.save("earlier", "audit checkpoint")

	// A new key keeps the origin, and so all that the witness remembers.
	s.Server.Terminate()
	oldKey := strings.TrimSpace(s.read("key"))
	s.save("key", "replace-key --data-dir data")
	s.must(s.Serve(s.ctx))
	newKey := strings.TrimSpace(s.read("key"))
	s.says("audit witnesses", "Unregistered", "register the origin "+origin+" with the key "+newKey)
	w.Control("add-key", "-origin", origin, "-key", newKey)
	w.Control("del-key", "-origin", origin, "-key", oldKey)
	passes(origin)

	// Each restore has its own origin, even of the same backup.
	s.out(0, "backup backup.jsonl")
	for i := range 2 {
		s.out(0, fmt.Sprint("backup lost", i))
		s.Server.Terminate()
		s.must(os.Remove(s.Path("data/log.db")))
		s.says("restore backup.jsonl --data-dir data", "new origin")
		s.must(s.Serve(s.ctx))
		s.says("audit witnesses", "Unregistered")
		w.Control("del-key", "-origin", origin, "-key", newKey)
		origin = s.register(w)
		s.contains(passes(origin), "The log was restored at record", "only since that restore")
		s.contains(s.out(1, "audit verify file"+witnessed), "--origin "+fmt.Sprintf("%q", origin))
		s.says("audit verify file --since earlier --origin "+origin+witnessed, "extends the earlier checkpoint")
	}

	// A snapshot of the whole directory is put back, which only the witness can notice.
	s.Server.Terminate()
	s.must(errors.Join(os.CopyFS(s.Path("snapshot"), os.DirFS(s.Path("data"))), s.Serve(s.ctx)))
	s.out(0, "backup later.jsonl")
	s.Server.Terminate()
	s.must(errors.Join(os.RemoveAll(s.Path("data")), os.Rename(s.Path("snapshot"), s.Path("data")), s.Serve(s.ctx)))
	s.says("audit witnesses", "Forked", "this log has only", "restore --in-place")
	s.contains(s.purser(0, "backup", "forked.jsonl").Stderr, "has forked", "cosigned other records")
	s.out(1, "audit verify forked.jsonl --origin "+origin+witnessed)
	w.Stop()
	s.says("audit witnesses", "Forked")
	w.Start()
	s.Server.Terminate()
	s.out(0, "restore --in-place --data-dir data")
	s.must(s.Serve(s.ctx))
	passes(s.register(w))
}

func TestReplicasShareLogWitnesses(t *testing.T) {
	t.Parallel()
	one, two := lab.NewLogWitness(t, "one.example.com"), lab.NewLogWitness(t, "two.example.com")
	s := newSite(t)
	r := newReplicas(s)
	r.configure(auditSection(one, two))
	r.serve()
	s.register(one, two)
	// Each backup appends a record, so the replicas keep overtaking each other.
	const backups = 5
	var group sync.WaitGroup
	for i, replica := range []site{r.a, r.b} {
		group.Go(func() {
			for n := range backups {
				result := replica.Run(s.ctx, "backup", fmt.Sprint("backup", i*backups+n))
				if result.Exit != 0 || result.Stderr != "" {
					t.Errorf("a backup gives %+v", result)
				}
			}
		})
	}
	group.Wait()
	for n := range 2 * backups {
		s.says(fmt.Sprint("audit verify backup", n, witnessed), "one.example.com", "two.example.com")
	}
	for _, replica := range []site{r.a, r.b} {
		s.lacks(replica.Server.Output(), "Forked")
	}
	r.stop()
}
