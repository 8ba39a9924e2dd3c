package class

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestMembersLeaveRoomForAnAdmin(t *testing.T) {
	now, c := time.Unix(1e9, 0), &pb.Class{}
	fill := func(member bool, user func() string) int {
		for {
			wanted := &pb.Credential{User: user(), Member: member, NotAfter: timestamppb.New(now.Add(time.Hour))}
			if Room(c, wanted, now) != nil {
				return len(c.GetCredentials())
			}
			c.Credentials = append(c.Credentials, wanted)
		}
	}
	ann, anyone := func() string { return "ann" }, func() string { return string(rune('一' + len(c.GetCredentials()))) }
	if one, all, admin := fill(true, ann), fill(true, anyone), fill(false, ann); one != 20 || all != 900 || admin != 1000 {
		t.Errorf("one member stops at %d, all members at %d, and an admin at %d", one, all, admin)
	}
	if err := Room(c, &pb.Credential{User: "ann", Member: true}, now.Add(2*time.Hour)); err != nil {
		t.Errorf("once all have expired: %v", err)
	}
}
