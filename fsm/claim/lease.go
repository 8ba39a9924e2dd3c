package claim

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// A release wipes the account, so a claim expires only if Purser was there to see its time run out.

const (
	reprieve = 24 * time.Hour
	// watchEvery is the longest pause between two checks of a claim that expires.
	watchEvery = time.Minute
)

// Limit sets a new claim's lifetime under its pool's maxTTL, which may be nil.
func Limit(c *pb.Claim, maxTTL *durationpb.Duration) error {
	if maxTTL != nil && c.GetTtl().AsDuration() > maxTTL.AsDuration() {
		return fmt.Errorf("pool %s allows a ttl of at most %s", c.GetPool(), maxTTL.AsDuration())
	}
	c.Ttl, c.MaxTtl = cmp.Or(c.GetTtl(), maxTTL), maxTTL
	return nil
}

// Extend makes a claim last until ttl from now. The pool's present maxTTL counts only if it is the more lenient.
func Extend(c *pb.Claim, ttl time.Duration, poolMax *durationpb.Duration, now time.Time) (*pb.Record, error) {
	until, limit := now.Add(ttl), max(c.GetMaxTtl().AsDuration(), poolMax.AsDuration())
	latest := c.GetReadyTime().AsTime().Add(limit)
	switch {
	case !fsm.In(c, Ready):
		return nil, fmt.Errorf("it is %s, and only a Ready claim can be extended", c.GetState())
	case c.GetExpireTime() == nil:
		return nil, errors.New("it never expires")
	case until.Before(c.GetExpireTime().AsTime()):
		return nil, fmt.Errorf("it lasts until %s already: the ttl counts from now, so give a longer one",
			c.GetExpireTime().AsTime().Format(time.RFC3339))
	case c.GetMaxTtl() != nil && poolMax != nil && until.After(latest):
		return nil, fmt.Errorf("the maxTTL of pool %s is %s, which lets it last until %s at most",
			c.GetPool(), limit, latest.Format(time.RFC3339))
	}
	return event(c, eventExtend, &pb.ClaimEvent{ExpireTime: timestamppb.New(until)}), nil
}

// Watch decides on a Ready claim that has an expiry. It returns nil once the claim has expired. seen is when this
// process last saw the claim before its expiry, by the wall clock, or zero.
func Watch(c *pb.Claim, seen, now time.Time) *fsm.Decision {
	switch expiry := c.GetExpireTime().AsTime(); {
	case now.Before(expiry):
		return &fsm.Decision{RestUntil: now.Add(min(watchEvery, expiry.Sub(now)))}
	case now.Sub(seen) <= 2*watchEvery:
		return nil
	}
	return fsm.Emit(event(c, eventReprieve, &pb.ClaimEvent{Message: "the claim was found overdue after a start or a " +
		"jump of the clock, so it has 24 more hours: extend it or release it"}))
}

func afterRestore(c *pb.Claim) []*pb.Record {
	if !fsm.In(c, Ready) || c.GetExpireTime() == nil {
		return nil
	}
	return []*pb.Record{event(c, eventReprieve, &pb.ClaimEvent{Message: "a restore may have lost an extension, " +
		"so the claim has at least 24 more hours: extend it or release it"})}
}

// Warns reports whether a record calls for a person's attention.
func Warns(r *pb.Record) bool {
	return r.GetMachine() == Machine.Name() && r.GetEvent() == eventReprieve
}
