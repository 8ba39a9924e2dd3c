package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/machine/tenancy"
)

// This file is the simulation's part for AWS accounts.

func awsSection(seed uint64) string {
	return fmt.Sprintf("aws: {emailTemplate: 'aws+{name}@example.com', accountLimit: 5, regions: [us-east-1], "+
		"pools: [{name: p, size: 2, onRelease: %s}]}",
		[]string{"reuse", "reuse", "close"}[seed%3])
}

func (s *simulation) setUpAWS() {
	s.users = &tenancy.Users{Model: tenancy.New(s.Harness, s.replayed, s.broke), Rand: s.rand, Answered: s.acknowledge}
	s.users.Outages = true
	const brief = time.Second
	s.AWS().Delays = fake.Delays{Creation: brief, Listing: brief, Unusable: brief, Termination: brief, Closing: brief}
	s.AWS().CreationFailures = []string{"INTERNAL_FAILURE"}[:s.rand.IntN(2)]
	s.longFreezes = s.rand.IntN(3) == 0
}

func toAWS(call fake.Call) bool {
	return !slices.Contains([]string{"", "prod", "edge"}, call.Cluster)
}

// awaitNextTenant holds a call up for long enough that a released account can be cleaned and claimed again.
func (s *simulation) awaitNextTenant(late fake.Call) {
	if strings.HasPrefix(late.Name, "CreateAccount") {
		s.AWS().SecondAccounts = false // Purser asks again by then, and relies on AWS's rule of one account for each email
	}
	s.users.Claim()
	s.advance(200, 2*time.Minute)
}

// seeClaim moves a tenant in as soon as its claim is delivered.
func (s *simulation) seeClaim(c *pb.Claim, event string) {
	if event == "deliver" && !slices.Contains(s.users.Released, c.GetId()) {
		s.users.MoveIn(c.GetId(), s.AWS().Account(c.GetAwsAccountId()), account.KindVolume)
	}
}
