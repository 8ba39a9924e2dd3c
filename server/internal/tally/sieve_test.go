package tally

import (
	"fmt"
	"testing"
	"time"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
)

// TestALoopFillsNeitherDiskNorMemory lets a controller try ten times a second, for six hours.
func TestALoopFillsNeitherDiskNorMemory(t *testing.T) {
	const seconds, aSecond = 6 * 3600, 10
	rules, err := admission.FindRuleSet("hive-2026")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		names, users, mostRecords int
	}{
		"one request":            {1, 1, 20},
		"a new name each time":   {1 << 30, 1, 60 + 2*seconds/60 + 10},
		"a new user each time":   {1 << 30, 1 << 30, (denialsAMinute+1)*seconds/60 + 10},
		"many requests, in turn": {5000, 100, (denialsAMinute+1)*seconds/60 + maxFolds},
	} {
		t.Run(name, func(t *testing.T) {
			s, now := newSieve(Admission), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
			deny := func(name, user string) []*pb.Record {
				r := rules.Record("ns/"+name, admission.Create, &pb.Verdict{})
				r.Actor = &pb.Actor{Name: user}
				return s.pass(r, now)
			}
			var records, counted int
			take := func(taken []*pb.Record) {
				for _, r := range taken {
					records, counted = records+1, counted+int(max(1, r.GetAdmission().GetCount()))
				}
			}
			for i := range seconds * aSecond {
				take(deny(fmt.Sprint(i%c.names), fmt.Sprint(i%c.users)))
				if i == 0 && records != 1 {
					t.Fatal("the first is not recorded at once")
				}
				if now = now.Add(time.Second / aSecond); i%(10*aSecond) == 0 {
					take(s.flush(now, false))
				}
			}
			if s.size > maxFolds || len(s.users) > 2*denialsAMinute+100 {
				t.Errorf("it holds %d denials and %d users", s.size, len(s.users))
			}
			if c.users == 1 && len(deny("other", "a person")) != 1 {
				t.Error("the loop crowds out another user")
			}
			if take(s.flush(now, true)); records > c.mostRecords || counted != seconds*aSecond {
				t.Errorf("%d records count %d denials", records, counted)
			}
			if s.flush(now.Add(2*time.Hour), false); s.size+len(s.folds)+len(s.users) != 0 {
				t.Error("it does not forget")
			}
		})
	}
}
