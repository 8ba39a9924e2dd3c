package coalesce

import (
	"fmt"
	"slices"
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
		"a new name each time":   {1 << 30, 1, (denialsOfAUser+1)*seconds/60 + 10},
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
			if len(s.folds) > maxFolds || len(s.recent) > denialsAMinute {
				t.Errorf("it holds %d denials and %d times", len(s.folds), len(s.recent))
			}
			if c.users == 1 && len(deny("other", "a person")) != 1 {
				t.Error("the loop crowds out another user")
			}
			if take(s.flush(now, true)); records > c.mostRecords || counted != seconds*aSecond {
				t.Errorf("%d records count %d denials", records, counted)
			}
			if s.flush(now.Add(2*time.Hour), false); len(s.folds) != 0 {
				t.Error("it does not forget")
			}
		})
	}
}

// TestAUserHasSixtyRecordsInEachMinute gives each denial twice, so that counts of repeats come due too.
func TestAUserHasSixtyRecordsInEachMinute(t *testing.T) {
	for name, c := range map[string]struct {
		kind   Kind
		denial func(target string) *pb.Record
	}{
		"admission": {Admission, func(target string) *pb.Record {
			return admission.RuleSets()[0].Record("ns/"+target, admission.Create, &pb.Verdict{})
		}},
		"access": {Access, func(target string) *pb.Record {
			return &pb.Record{Stream: "access/a", Payload: &pb.Record_Access{Access: &pb.AccessEvent{Target: target}}}
		}},
	} {
		s, now := newSieve(c.kind), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		deny := func(target, user string) []*pb.Record {
			r := c.denial(target)
			r.Actor = &pb.Actor{Name: user}
			return s.pass(r, now)
		}
		for minute := range 5 {
			var records []*pb.Record
			for second := range 60 {
				for i := range 10 {
					records = append(records, deny(fmt.Sprint(minute, second, i/2), "a loop")...)
				}
				records, now = append(records, s.flush(now, false)...), now.Add(time.Second)
			}
			records = slices.DeleteFunc(records, func(r *pb.Record) bool { return r.GetActor().GetName() != "a loop" })
			if len(records) != 60 || len(deny(fmt.Sprint(minute), "a person")) != 1 {
				t.Errorf("%s: in minute %d the loop has %d records, or crowds out another user", name, minute, len(records))
			}
		}
	}
}

func TestUnverifiedCallersAreCappedAndCounted(t *testing.T) {
	const reviews, minutes = 60_000, 10
	for unverified, want := range map[bool]int{true: unverifiedBurst + minutes*60*unverifiedASecond, false: reviews} {
		s, now := newSieve(Admission), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		var recorded int
		for i := range reviews {
			r := admission.RuleSets()[0].Record(fmt.Sprint("ns/", i), admission.Create, &pb.Verdict{Allowed: true})
			r.Actor = &pb.Actor{Name: fmt.Sprint(i), Unverified: unverified}
			recorded += len(s.pass(r, now))
			now = now.Add(minutes * time.Minute / reviews)
		}
		counted := recorded
		s.lose(s.flush(now, true)) // the count survives a failed append
		for _, r := range s.flush(now, true) {
			counted += int(r.GetAdmission().GetAllowedCount())
		}
		if recorded > want || recorded < want-1 || counted != reviews {
			t.Errorf("unverified: %t: %d are recorded, want %d, and %d are counted", unverified, recorded, want, counted)
		}
	}
}
