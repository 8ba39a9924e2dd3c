package evidence_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

// A certificate may end in the year 0, or with an offset in 10000, and the first release logs that as it is.
func TestATimeOutOfRangeStopsNoExport(t *testing.T) {
	for shown, end := range map[string]*timestamppb.Timestamp{
		"0001-01-01T00:00:00Z": timestamppb.New(time.Date(0, 6, 1, 0, 0, 0, 0, time.UTC)),
		"9999-12-31T23:59:59Z": timestamppb.New(time.Date(10000, 1, 1, 0, 59, 59, 0, time.UTC)),
		"1970-01-01T00:00:02Z": {Nanos: 2e9},
	} {
		records := story(t)
		for _, r := range records {
			for _, target := range r.GetRevocation().GetTargets() {
				target.GetCertificate().NotAfter = end
			}
		}
		s := newServer(t, newSigner(t), records)
		for _, file := range []string{s.export(), s.receipt()} {
			must(t, s.verify(file, nil))
			if !strings.Contains(file, shown) || s.verify(strings.Replace(file, shown, "2031-01-01T00:00:00Z", 1), nil) == nil {
				t.Errorf("the file lacks %s, or verifies with another time", shown)
			}
		}
	}
}

func TestADurationOutOfRangeIsShown(t *testing.T) {
	claim := &pb.Claim{Ttl: &durationpb.Duration{Seconds: math.MaxInt64}}
	if text, err := evidence.AppendJSON(nil, claim); err != nil || string(text) != `{"ttl":"9223372036.854775807s"}` {
		t.Errorf("the JSON is %s (error: %v)", text, err)
	}
	if claim.GetTtl().GetSeconds() != math.MaxInt64 {
		t.Error("the message has changed")
	}
}
