package projection

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/memory"
)

// fillable fails each Put while it is full.
type fillable struct {
	*bolt.Scratch
	full bool
}

func (f *fillable) Put(values map[string][]byte) error {
	if f.full {
		return errors.New("the disk is full")
	}
	return f.Scratch.Put(values)
}

func TestRecordOnlyStreamsLeaveMemoryAndKeepTheirHistory(t *testing.T) {
	const names = 3*maxRecent + 7
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	log, dir := memory.New("test"), t.TempDir()
	open := func() (*Projection, *fillable) {
		scratch := &fillable{Scratch: &bolt.Scratch{Dir: dir}}
		t.Cleanup(func() { must(scratch.Close()) })
		p, err := Open(t.Context(), log, catalog.All(), time.Now, scratch)
		must(err)
		return p, scratch
	}
	verdict := func(i int, allowed bool) *pb.Record {
		return admission.RuleSets()[0].Record(fmt.Sprint("ns/", i), admission.Create, &pb.Verdict{Allowed: allowed})
	}
	review := func(p *Projection, allowed bool) {
		for i := range names {
			must(p.Settle(func(v *View) error { return v.Append(t.Context(), System, verdict(i, allowed)) }))
		}
	}
	first, scratch := open()
	other, _ := open()
	scratch.full = true
	review(first, true)
	scratch.full = false
	review(other, false) // it has seen none of the first's records yet
	review(first, true)
	for i := range maxRecent { // new names bring the next try
		must(first.View().Append(t.Context(), System, verdict(names+i, false)))
	}
	restarted, _ := open()

	for _, p := range []*Projection{first, restarted} {
		machine := admission.Machine.Name()
		held := len(p.shelf.recent) + len(p.states.open) + len(p.states.packed) + len(p.Names(machine))
		if held >= maxRecent || p.Counts(machine)["Allowed"] != names || p.Counts(machine)["Denied"] != maxRecent {
			t.Errorf("%d streams are in memory, and the counts are %v", held, p.Counts(machine))
		}
		for i := range names {
			var events []string
			stream := verdict(i, true).GetStream()
			for r, err := range p.History(t.Context(), stream, 0, false) {
				must(err)
				events = append(events, r.GetEvent())
			}
			cd, _ := p.Peek(stream).Snapshot.(*pb.ClusterDeployment)
			if fmt.Sprint(events) != "[allow-create deny allow-create]" || cd.GetAllowed() != 2 || cd.GetDenied() != 1 {
				t.Fatalf("%s has %q, and the state %v", stream, events, cd)
			}
		}
	}
	stale := verdict(0, true)
	if stale.StreamVersion = 1; !errors.Is(restarted.Journal().Append(t.Context(), stale), store.ErrConflict) {
		t.Error("a stream that has left memory can start again")
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("the directory has %v (%v)", files, err)
	}
}
