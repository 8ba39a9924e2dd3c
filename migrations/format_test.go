package migrations_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/evidence"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// Each folder of testdata is what one format's server left after a run on real API
// servers: its log, its evidence, and its revocations as it listed them. Never change them.
func TestStoredFormatsOpenWhole(t *testing.T) {
	folders := must(filepath.Glob("testdata/format-*"))(t)
	if len(folders) == 0 {
		t.Fatal("there is no stored format")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			file := func(name string) io.Reader { return open(t, filepath.Join(folder, name)) }
			var exported []*pb.Record
			key, checkpoint := must(evidence.ReadKey(file("key.pub")))(t), must(evidence.ReadCheckpoint(file("checkpoint")))(t)
			export := must(evidence.Verify(file("export.jsonl"), evidence.Options{
				Key: key, Since: checkpoint, Whole: func(string) bool { return true },
				Visit: func(r *pb.Record, _ store.Entry, _ fsm.Stream) error {
					exported = append(exported, proto.CloneOf(r))
					return nil
				},
			}))(t)
			receipt := must(evidence.Verify(file("receipt.json"), evidence.Options{Key: key}))(t)
			if state := receipt.Streams[receipt.Receipt].State(); state != "Revoked" {
				t.Errorf("the receipt is of a revocation that is %s", state)
			}

			tree, stored := openLog(t, file("log.db.gz"))
			if tree != checkpoint.Tree || !slices.EqualFunc(stored, exported, func(a, b *pb.Record) bool {
				return proto.Equal(a, b)
			}) {
				t.Errorf("the log is %+v, and is not the one of its checkpoint and its export", tree)
			}
			checkStates(t, file("revocations.json"), export.Streams)
		})
	}
}

func open(t *testing.T, path string) io.Reader {
	data := bytes.NewReader(must(os.ReadFile(path))(t))
	if strings.HasSuffix(path, ".gz") {
		return must(gzip.NewReader(data))(t)
	}
	return data
}

// machines-1 is the export of a simulation in which every machine has records, with the states that they added up to.
// Never change it.
func TestEveryMachinesRecordsStillReplay(t *testing.T) {
	key := must(evidence.ReadKey(open(t, "testdata/machines-1/key.pub")))(t)
	export := must(evidence.Verify(open(t, "testdata/machines-1/export.jsonl.gz"),
		evidence.Options{Key: key, Whole: func(string) bool { return true }}))(t)
	var then map[string]map[string]any
	must(0, json.NewDecoder(open(t, "testdata/machines-1/states.json.gz")).Decode(&then))(t)
	for name, want := range then {
		checkState(t, name, want, export.Streams)
	}
	if len(then) == 0 || len(then) != len(export.Streams) {
		t.Errorf("there were %d streams, and there are %d", len(then), len(export.Streams))
	}
}

func openLog(t *testing.T, content io.Reader) (tree store.Tree, records []*pb.Record) {
	path := filepath.Join(t.TempDir(), "log.db")
	must(0, os.WriteFile(path, must(io.ReadAll(content))(t), 0o600))(t)
	log := must(bolt.Open(path))(t)
	defer func() { must(0, log.Close())(t) }()
	journal := must(store.OpenJournal(t.Context(), log, time.Now, nil, func(page []*pb.Record) error {
		records = append(records, page...)
		return nil
	}))(t)
	return journal.Tree(), records
}

// checkState lets a later version show more of a stream, but nothing less or else.
func checkState(t *testing.T, name string, want map[string]any, streams map[string]fsm.Stream) {
	var got map[string]any
	must(0, json.Unmarshal(must(protojson.Marshal(streams[name].Snapshot))(t), &got))(t)
	maps.DeleteFunc(got, func(field string, _ any) bool { return want[field] == nil })
	if tenancy, ok := got["tenancy"].(map[string]any); ok {
		delete(tenancy, "bindTime") // the same, one level down: it is the time of the old bind record
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-then +now):\n%s", name, diff)
	}
}

func checkStates(t *testing.T, listed io.Reader, streams map[string]fsm.Stream) {
	var then []map[string]any
	must(0, json.NewDecoder(listed).Decode(&then))(t)
	for _, want := range then {
		id, _ := want["id"].(string)
		checkState(t, "revocation/"+id, want, streams)
	}
	if len(then) == 0 {
		t.Error("no revocation is listed")
	}
}
