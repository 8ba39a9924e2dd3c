package machine

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

var update = flag.Bool("update", false, "rewrite the transcripts with what happens")

// A transcript has comments (#), commands (>), and what each command printed.
// It shows each record, each write to the cluster, and keys as K1, K2 and so on.
func TestTranscripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				err = os.WriteFile(file, []byte(got), 0o600)
			} else if diff := cmp.Diff(string(want), got); diff != "" {
				err = fmt.Errorf("(-want +got), which -update accepts:\n%s", diff)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

type script struct {
	*world
	out   strings.Builder
	quiet bool
	start time.Time
	keys  map[string]string
	// pocket holds the leaves and bundles that were put aside.
	pocket map[string]string
	// hooks maps the name of a call to the command that runs once just before it.
	hooks map[string][]string
	// denied is the name of a call that always fails.
	denied string
	// hide has the classes whose own records and writes are left out.
	hide []string
}

func play(t *testing.T, text string) string {
	s := &script{keys: map[string]string{}, pocket: map[string]string{}, hooks: map[string][]string{}}
	s.begin(newWorld(t, managed, 1))
	for line := range strings.Lines(text) {
		switch command, isCommand := strings.CutPrefix(line, "> "); {
		case isCommand:
			s.out.WriteString(line)
			s.do(strings.Fields(command))
			s.readLog()
		case strings.HasPrefix(line, "#") || line == "\n":
			s.out.WriteString(line)
		}
	}
	s.checkReplay()
	return s.out.String()
}

func (s *script) begin(w *world) {
	s.world, s.start = w, w.Now()
	s.onRecord, s.Intercept = s.printRecord, s.printCall
}

func (s *script) printRecord(r *pb.Record) {
	state := ""
	if r.GetFromState() != r.GetToState() {
		state = " -> " + r.GetToState()
	}
	stream := r.GetStream()[strings.LastIndex(r.GetStream(), "/")+1:]
	s.printEvent(strings.TrimSuffix(fmt.Sprintf("%s %s%s: %s", stream, r.GetEvent(), state, catalog.Describe(r)), ": "))
}

func (s *script) printCall(call fake.Call) fake.Fault {
	if command := s.hooks[call.Name]; command != nil {
		delete(s.hooks, call.Name)
		s.printEvent("    (meanwhile: " + strings.Join(command, " ") + ")")
		s.interrupt(func() { s.do(command) })
	}
	if call.Write && call.Cluster != "" {
		s.printEvent("    " + call.Name)
	}
	if call.Name == s.denied {
		return fake.Lost
	}
	return fake.None
}

func (s *script) printEvent(text string) {
	for _, class := range s.hide {
		if strings.HasPrefix(text, class+" ") {
			return
		}
	}
	s.printf("%-8s %s", s.Now().Sub(s.start).Round(100*time.Millisecond), text)
}

var (
	keyMention = regexp.MustCompile(`(?:CN=\S+ \(key ([0-9a-f]{12})\)|key ([0-9a-f]{12}))`)
	probeName  = regexp.MustCompile(`(purser-probe-\w+)-[0-9a-f]{16}-v2`)
)

func (s *script) printf(format string, args ...any) {
	line := keyMention.ReplaceAllStringFunc(fmt.Sprintf(format, args...), func(mention string) string {
		parts := keyMention.FindStringSubmatch(mention)
		return s.key(parts[1] + parts[2])
	})
	if !s.quiet {
		s.out.WriteString("  " + probeName.ReplaceAllString(line, "$1") + "\n")
	}
}

// key names keys in the order in which they appear.
func (s *script) key(id string) string {
	if id = trust.Short(id); s.keys[id] == "" {
		s.keys[id] = fmt.Sprintf("K%d", len(s.keys)+1)
	}
	return s.keys[id]
}

func (s *script) keysOf(text string) string {
	var names []string
	for _, c := range parse(text) {
		names = append(names, s.key(c.KeyID))
	}
	return "[" + strings.Join(names, " ") + "]"
}
