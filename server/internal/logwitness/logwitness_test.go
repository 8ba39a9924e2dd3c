package logwitness

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/memory"
	"github.com/purser/purser/test/lab"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// replica is a service on its own view of a log.
type replica struct {
	*Service
	t    *testing.T
	view *projection.Projection
}

func newSigner(t testing.TB) *evidence.Signer {
	return must(evidence.CreateSigner(filepath.Join(t.TempDir(), "key")))
}

func newReplica(t *testing.T, log store.Log, signer *evidence.Signer, witnesses ...Witness) replica {
	view := must(projection.Open(t.Context(), log, catalog.All(), time.Now, nil))
	r := replica{New(view, signer, zerolog.Nop()), t, view}
	r.pace.timeout = time.Minute
	r.Set(witnesses)
	t.Cleanup(r.client.CloseIdleConnections)
	return r
}

func (r replica) add(records int) {
	for range records {
		if err := r.view.View().Append(r.t.Context(), projection.System, logbook.Backup()); err != nil {
			r.t.Fatal(err)
		}
	}
}

// expect asks, and checks the first witness's state.
func (r replica) expect(state State, problem string) {
	r.t.Helper()
	w := must(r.Ask(r.t.Context())).GetWitnesses()[0]
	if State(w.GetState()) != state || !strings.Contains(w.GetProblem(), problem) {
		r.t.Errorf("got %v, want %s with %q", w, state, problem)
	}
}

// cosigned checks that evidence now has this size, and these cosignatures alone.
func (r replica) cosigned(size uint64, by ...Witness) {
	r.t.Helper()
	c, warnings, err := r.Checkpoint(r.t.Context())
	if err != nil || c.Size != size || len(warnings)+len(by) != len(r.Status()) ||
		strings.Count(c.Note, "—") != 1+len(by) {
		r.t.Fatalf("got %v, %q, %v", c, warnings, err)
	}
	for _, w := range by {
		must(c.Cosignature(w.Key, ""))
	}
}

// litewitness returns a real witness that knows the log "test". before sees each request first.
func litewitness(t *testing.T, name string, signer *evidence.Signer, before func()) Witness {
	w := lab.NewLogWitness(t, name)
	w.Register("purser/test", signer.Key().String())
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(w.URL)))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return Witness{front.URL, must(evidence.ParseWitness(w.Key))}
}

// fake returns a witness that answers as it likes. cosign signs any text.
func fake(t *testing.T, answer func(w http.ResponseWriter, text string, cosign func(string) string)) Witness {
	private, public, _ := note.GenerateKey(rand.Reader, "fake.example.com")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		answer(w, strings.Split(string(request), "\n\n")[1]+"\n", func(text string) string { return cosign(private, text) })
	}))
	t.Cleanup(server.Close)
	return Witness{server.URL, must(evidence.ParseWitness(public))}
}

func cosign(private, text string) string {
	signer := must(cosignature.NewSignerForCosignatureV1(private))
	return string(must(note.Sign(&note.Note{Text: text}, signer)))[len(text)+1:]
}

func TestAReplicaThatIsBehindCatchesUp(t *testing.T) {
	signer, log := newSigner(t), memory.New("test")
	one, two := litewitness(t, "one", signer, func() {}), litewitness(t, "two", signer, func() {})
	ahead, behind := newReplica(t, log, signer, one), newReplica(t, log, signer, one, two)
	behind.cosigned(0, one, two)
	for size := uint64(3); size < 20; size += 3 {
		ahead.add(3)
		ahead.cosigned(size, one)
		behind.expect(Cosigning, "")
		behind.cosigned(size, one, two)
	}
}

func TestAForkIsToldFromAnOutage(t *testing.T) {
	signer := newSigner(t)
	w := litewitness(t, "one", signer, func() {})
	honest, forked := newReplica(t, memory.New("test"), signer, w), newReplica(t, memory.New("test"), signer, w)
	honest.add(5)
	honest.cosigned(5, w)
	forked.add(4)
	forked.expect(Forked, "it has cosigned 5 records, and this log has only 4")
	for size := range uint64(2) {
		forked.add(1)
		forked.expect(Forked, "it has cosigned other records")
		forked.cosigned(5 + size)
	}
	honest.add(1)
	honest.cosigned(6, w)
}

func TestAWitnessThatLies(t *testing.T) {
	signer := newSigner(t)
	honest := litewitness(t, "honest", signer, func() {})
	log := memory.New("test")
	newReplica(t, log, signer).add(3)
	other, _, _ := note.GenerateKey(rand.Reader, "fake.example.com")
	var conflicts atomic.Int64
	type answer = func(w http.ResponseWriter, text string, cosign func(string) string)
	says := func(code int, body string) answer {
		return func(w http.ResponseWriter, _ string, _ func(string) string) {
			w.Header().Set("Location", honest.URL+"/add-checkpoint")
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
		}
	}
	for _, c := range []struct {
		state   State
		problem string
		answer  answer
	}{
		{Failing, "there is no cosignature", says(200, "")},
		{Failing, "the cosignature is wrong", says(200, "<html>\x1b[2J")},
		{Failing, "answers 307", says(307, "")},
		{Failing, "answers 500", says(500, "")},
		{Failing, "with no size", says(409, "-1\n")},
		{Unregistered, "register the origin purser/test", says(404, "")},
		{Forked, "has cosigned 3 other records", says(409, "3\n")},
		{Forked, "has only 3", says(409, "9223372036854775807\n")},
		{Failing, "keeps answering 409", func(w http.ResponseWriter, _ string, _ func(string) string) {
			says(409, fmt.Sprintln(conflicts.Add(1)%3))(w, "", nil)
		}},
		{Failing, "the cosignature is wrong", func(w http.ResponseWriter, text string, cosign func(string) string) {
			_, _ = io.WriteString(w, cosign(strings.Replace(text, "\n3\n", "\n2\n", 1)))
		}},
		{Failing, "there is no cosignature", func(w http.ResponseWriter, text string, _ func(string) string) {
			_, _ = io.WriteString(w, cosign(other, text))
		}},
		{Failing, "larger than 64 KiB", func(w http.ResponseWriter, _ string, _ func(string) string) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		}},
		{Failing, "headers exceeded", func(w http.ResponseWriter, _ string, _ func(string) string) {
			w.Header().Set("Wide", strings.Repeat("x", 2*maxAnswerSize))
		}},
	} {
		r := newReplica(t, log, signer, fake(t, c.answer), honest)
		r.expect(c.state, c.problem)
		r.cosigned(3, honest)
	}

	// Of an answer, only the configured key's line reaches the evidence.
	chatty := fake(t, func(w http.ResponseWriter, text string, own func(string) string) {
		_, _ = io.WriteString(w, cosign(other, text)+own(text)+own(text))
	})
	newReplica(t, log, signer, chatty).cosigned(3, chatty)

	// A witness that is always ahead of a busy log does not starve the other.
	busy := newReplica(t, log, signer)
	r := newReplica(t, log, signer, fake(t, func(w http.ResponseWriter, _ string, _ func(string) string) {
		busy.add(1)
		says(409, fmt.Sprintln(busy.view.Journal().Size()))(w, "", nil)
	}), honest)
	r.cosigned(3+maxConflicts-1, honest)
}

func TestAWitnessThatHangs(t *testing.T) {
	asked, release := make(chan struct{}, 9), make(chan struct{})
	defer close(release)
	r := newReplica(t, memory.New("test"), newSigner(t),
		fake(t, func(http.ResponseWriter, string, func(string) string) { asked <- struct{}{}; <-release }))
	r.pace.timeout = time.Hour
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx, func() bool { return true }) })
	<-asked
	r.add(1)
	stop()
	running.Wait()
	if checks := r.Checks(); len(checks) != 1 || checks[0].GetMessage() != "it has not answered yet" {
		t.Errorf("a shutdown leaves %v", checks)
	}
	r.pace.timeout = time.Millisecond
	r.expect(Failing, "does not answer within 1ms")
	r.cosigned(1)
}

func TestTheWitnessFollowsTheLogUnasked(t *testing.T) {
	signer := newSigner(t)
	var requests atomic.Int64
	w := litewitness(t, "one", signer, func() { requests.Add(1) })
	for _, leads := range []bool{true, false} {
		r := newReplica(t, memory.New("test"), signer, w)
		if r.pace.gap, r.pace.idle, r.pace.retry = time.Millisecond, time.Hour, time.Hour; !leads {
			r.pace.retry = time.Millisecond // this log has forked from the first
		}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { r.Run(ctx, func() bool { return leads }) })
		for size := range uint64(3) {
			r.add(1)
			least := requests.Load() + 3
			lab.Need(t, lab.Eventually(ctx, func() error {
				if leads && r.Status()[0].GetSize() <= size || !leads && requests.Load() < least {
					return fmt.Errorf("the witness is %v", r.Status())
				}
				return nil
			}))
		}
		stop()
		running.Wait()
		if before := requests.Load(); leads {
			if r.cosigned(3, w); requests.Load() != before {
				t.Error("evidence of an idle log has waited for the witness")
			}
		}
		if size := r.view.Journal().Size(); size != 3 {
			t.Errorf("the log has %d records", size)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	seed := strings.NewReader(strings.Repeat("0123456789", 9)) // each of the fuzzer's processes needs the same keys
	logKey, _, _ := note.GenerateKey(seed, "purser")
	private, public, _ := note.GenerateKey(seed, "fuzz.example.com")
	head := must(must(evidence.ReadSigner(strings.NewReader(logKey))).Checkpoint(store.EmptyTree("test")))
	key := must(evidence.ParseWitness(public))
	text, _, _ := strings.Cut(head.Note, "\n—")
	must(readAnswer(200, cosign(private, text), key, head)) // the target passes on any answer that is refused
	f.Add(200, cosign(private, text))
	f.Add(200, cosign(private, text+"more\n"))
	f.Add(200, "\n"+cosign(private, head.Note))
	f.Add(409, "12\n")
	f.Fuzz(func(t *testing.T, code int, answer string) {
		s, err := readAnswer(code, answer, key, head)
		if err != nil {
			if strings.ContainsFunc(err.Error(), evidence.Steers) || len(err.Error()) > 200 {
				t.Errorf("the error is %q", err)
			}
			return
		}
		read := must(evidence.ReadCheckpoint(strings.NewReader(head.With(s).Note)))
		if _, err := read.Cosignature(key, ""); err != nil || code != 200 || read.Tree != head.Tree {
			t.Errorf("the answer has spoilt the checkpoint: %v", err)
		}
	})
}
