package access

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

const twoViewers = "access: [{role: viewer, users: [ann, bob]}]"

func TestTheRateIsEachCallersOwn(t *testing.T) {
	s := serve(t, ", requestsPerSecond: 1", twoViewers)
	var err error
	var calls int
	for ; err == nil && calls < 1000; calls++ {
		err = s.whoami(s.as("ann")) // a new connection gives no new allowance
	}
	if s.wantCode("a flood", err, codes.ResourceExhausted); calls <= 4 {
		t.Errorf("call %d was refused", calls)
	}
	s.must(s.whoami(s.as("bob")))
	for range 20 {
		s.must(s.whoami(s.owner))
	}
}

func TestOpenStreamsAreEachCallersOwn(t *testing.T) {
	s := serve(t, ", openStreams: 2", twoViewers)
	ann := s.as("ann")
	for range 2 {
		_, err := s.follow(ann)
		s.must(err)
	}
	other := s.as("ann")
	_, err := s.follow(other)
	s.wantCode("a third stream", err, codes.ResourceExhausted)
	s.must(s.whoami(ann))
	_, err = s.follow(s.as("bob"))
	s.must(err)

	s.must(ann.Close())
	s.must(lab.Eventually(s.ctx, func() error { _, err := s.follow(other); return err }))
}

func TestSizesAreBounded(t *testing.T) {
	s := serve(t, "", twoViewers)
	ann := pb.NewRevocationServiceClient(s.as("ann"))
	_, err := ann.GetRevocation(s.ctx, &pb.GetRevocationRequest{Id: strings.Repeat("x", 4<<20)})
	s.wantCode("a large message", err, codes.ResourceExhausted)
	if _, err = ann.ListRevocations(s.ctx, &pb.ListRevocationsRequest{PageSize: 1 << 30}); status.Code(err) != codes.OK {
		t.Errorf("a large page gives %v, and should be cut", err)
	}
}
