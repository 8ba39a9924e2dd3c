package coalesce

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

const (
	// denialsAMinute bounds the records of denials, and of their repeats, across all streams.
	denialsAMinute = 120
	// One user gets half of that limit, so a client in a loop does not crowd out the others.
	denialsOfAUser = denialsAMinute / 2
	// A count of repeats is recorded after firstCount, and then with exponential backoff up to rarestCount.
	firstCount  = 5 * time.Second
	rarestCount = time.Hour
	// A denial that has not come again for this long is forgotten.
	quietTime = 5 * time.Minute
	maxFolds  = 1000
	// Anyone can send reviews that are allowed. The burst has room for a change to each cluster of a large fleet.
	unverifiedBurst   = 2000
	unverifiedASecond = 1
)

// sieve decides which verdicts get a record of their own, and counts the others. It is for one goroutine.
type sieve struct {
	kind Kind
	// recent has each record of a denial, or of its repeats, in the last minute.
	recent []recorded
	// folds has the denials that may be repeated, by stream and by key.
	folds map[string]map[string]*fold
	size  int

	// unverified limits the records that allow, where the caller is not verified.
	unverified *rate.Limiter

	tally
	unrecorded schedule
}

type recorded struct {
	at   time.Time
	user string
}

type fold struct {
	denial *pb.Record
	count  uint64
	seen   time.Time
	schedule
}

// schedule doubles the time between two counts.
type schedule struct {
	next time.Time
	gap  time.Duration
}

func (s *schedule) advance(now time.Time) {
	s.gap = min(max(firstCount, 2*s.gap), rarestCount)
	s.next = now.Add(s.gap)
}

func newSieve(kind Kind) *sieve {
	unverified := rate.NewLimiter(unverifiedASecond, unverifiedBurst)
	return &sieve{kind: kind, folds: map[string]map[string]*fold{}, unverified: unverified}
}

func (s *sieve) hasRoom(user string, now time.Time) bool {
	for len(s.recent) > 0 && now.Sub(s.recent[0].at) >= time.Minute {
		s.recent = s.recent[1:]
	}
	if len(s.recent) >= denialsAMinute {
		return false
	}
	var own int
	for _, r := range s.recent {
		if r.user == user {
			own++
		}
	}
	return own < denialsOfAUser
}

// pass returns the records to append for a verdict.
func (s *sieve) pass(r *pb.Record, now time.Time) (records []*pb.Record) {
	stream, user, denial := r.GetStream(), r.GetActor().GetName(), s.kind.key(r)
	if denial == "" && r.GetActor().GetUnverified() && !s.unverified.AllowN(now, 1) {
		s.allowed++
		return nil
	}
	if denial == "" {
		// Earlier denials are recorded before this verdict, and the next denial gets a record of its own.
		for _, key := range slices.Sorted(maps.Keys(s.folds[stream])) {
			records = append(records, s.count(s.folds[stream][key], now)...)
			s.forget(stream, key)
		}
		return append(records, r)
	}
	key := fmt.Sprintf("%s %q %s", r.GetActor().GetKind(), user, denial)
	if f := s.folds[stream][key]; f != nil {
		f.count, f.seen = f.count+1, now
		return nil
	}
	if !s.hasRoom(user, now) {
		s.denials++
		return nil
	}
	if s.recent = append(s.recent, recorded{now, user}); s.size < maxFolds {
		if s.folds[stream] == nil {
			s.folds[stream] = map[string]*fold{}
		}
		f := &fold{denial: r, seen: now}
		f.advance(now)
		s.folds[stream][key], s.size = f, s.size+1
	}
	return []*pb.Record{r}
}

func (s *sieve) forget(stream, key string) {
	delete(s.folds[stream], key)
	if s.size--; len(s.folds[stream]) == 0 {
		delete(s.folds, stream)
	}
}

func (s *sieve) count(f *fold, now time.Time) []*pb.Record {
	if f.count == 0 {
		return nil
	}
	r := s.kind.repeats(f.denial, f.count)
	r.Actor, f.count, s.recent = f.denial.GetActor(), 0, append(s.recent, recorded{now, f.denial.GetActor().GetName()})
	f.advance(now)
	return []*pb.Record{r}
}

// flush returns the counts that are due, or all of them.
func (s *sieve) flush(now time.Time, all bool) (records []*pb.Record) {
	for stream, folds := range s.folds {
		for key, f := range folds {
			quiet := now.Sub(f.seen) >= quietTime
			if all || (quiet || !now.Before(f.next)) && s.hasRoom(f.denial.GetActor().GetName(), now) {
				records = append(records, s.count(f, now)...)
			}
			if quiet && f.count == 0 {
				s.forget(stream, key)
			}
		}
	}

	switch due := !now.Before(s.unrecorded.next); {
	case s.tally != tally{} && (due || all):
		r := s.kind.unrecorded(s.tally)
		r.Actor, s.tally = projection.System, tally{}
		s.unrecorded.gap = min(s.unrecorded.gap, time.Minute/2)
		s.unrecorded.advance(now)
		records = append(records, r)
	case due:
		s.unrecorded.gap = 0
	}
	return records
}

// lose counts as lost the verdicts behind records that could not be appended.
func (s *sieve) lose(records []*pb.Record) {
	for _, r := range records {
		if t := s.kind.counts(r); r.GetActor() == projection.System {
			s.tally = tally{s.denials + t.denials, s.allowed + t.allowed, s.lost + t.lost}
		} else {
			s.lost += max(1, t.denials)
		}
	}
}
