package account

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Settings is the aws section of the config.
type Settings struct {
	// EmailTemplate contains {name}.
	EmailTemplate string
	AccountLimit  int
	// Regions are those to initialise, or empty for all that are enabled.
	Regions, OptInRegions []string
	SupportCase           bool
	OUBase                string
	Protected             []string
	Pools                 map[string]*pb.PoolSpec
	// Keep adds to the default rules.
	Keep []KeepRule
}

func (s *Settings) email(name string) string {
	return strings.ReplaceAll(s.EmailTemplate, "{name}", name)
}

// Observation is what an account decides on, besides its own state.
type Observation struct {
	// Settings is nil where the config has no aws section.
	Settings *Settings
	// Claim and Pool are the account's own, or nil.
	Claim *pb.Claim
	Pool  *pb.Pool
	// Organization must be read before Peers, and both before any query.
	Organization *pb.Organization
	Peers        Peers
	fsm.Feedback
}

// Peers is what the log says of all accounts.
type Peers struct {
	// Unborn has the accounts for which Unborn is true, and Closing counts those for which BeingClosed is true.
	Unborn  []*pb.Account
	Closing int
	// Holder returns the id of the live account with an AWS id, or "".
	Holder func(awsAccountID string) string
}

// Query is the fsm.Query of the account machines.
type Query struct {
	At Subject
	// Region and Of narrow the query down, as each subject says.
	Region, Of string
}

// Query implements fsm.Query.
func (Query) Query() {}

func (q Query) String() string {
	if q.At == AtSurvey {
		return "list " + string(q.At)
	}
	return strings.TrimSpace(fmt.Sprintf("read %s %s", q.At, q.Of)) + inRegion(q.Region)
}

func inRegion(region string) string {
	if region == "" {
		return ""
	}
	return " in " + region
}

// Subject is what a query reads.
type Subject string

// Each subject names the type in its Answer.
const (
	AtCensus   Subject = "the organisation's accounts" // Census
	AtCreation Subject = "creation request"            // Creation, Of its id
	AtStanding Subject = "the account's standing"      // string
	AtTags     Subject = "the account's tags"          // Tags
	AtRegions  Subject = "the enabled regions"         // []string
	AtOptIn    Subject = "the opt-in status"           // string, in a Region
	AtQuota    Subject = "quota"                       // QuotaStatus, Of its code in a Region
	AtCases    Subject = "the support cases about"     // string, the id or "", Of a marker
	AtCase     Subject = "support case"                // string, its status, Of its id
	AtMembers  Subject = "the member accounts"         // []Member
	AtTrust    Subject = "the access role"             // string, its trust policy in a canonical form
	AtLogin    Subject = "the admin user"              // Login
	AtSecret   Subject = "the claim's Secret"          //nolint:gosec // Secret
	AtSurvey   Subject = "the resources"               // Survey, Of the scopes with spaces between, or of all
)

// Answer carries what a query or an effect returns.
type Answer[T any] struct{ Value T }

// Result makes an Answer a fsm.Result.
func (Answer[T]) Result() {}

// Census is the organisation's accounts, closed ones too, and its CreateAccount requests, finished or not.
type Census struct {
	Members   []Member
	Creations []Creation
}

// Member is an account of the organisation.
type Member struct{ ID, Name, Email string }

// Creation is a CreateAccount request.
type Creation struct {
	ID, Name string
	// State is IN_PROGRESS, SUCCEEDED with an AccountID, or FAILED with a Reason.
	State, AccountID, Reason string
}

// The states of a Creation.
const (
	CreationInProgress = "IN_PROGRESS"
	CreationSucceeded  = "SUCCEEDED"
	CreationFailed     = "FAILED"
)

// Tags are Purser's tags on an account. The legal entity's is never removed.
type Tags struct{ Claim, LegalEntity string }

// QuotaStatus is a quota's applied value, and the newest request to raise it.
type QuotaStatus struct {
	// Unknown says that AWS has no such quota there.
	Unknown bool
	Applied float64
	Request QuotaRequest
}

// QuotaRequest has no ID where there is none.
type QuotaRequest struct {
	ID, Status string
	Value      float64
	Updated    time.Time
}

// Login is the admin user's credentials.
type Login struct {
	Password bool
	// KeyIDs has the oldest first.
	KeyIDs []string
}

// Secret is the claim's Secret, without its key.
type Secret struct {
	Exists bool
	// Tag, Round and KeyID are as Purser wrote them, and empty in a Secret of someone else's.
	Tag, Round, KeyID string
}

// Digest returns a short hash of a list of strings.
func Digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

// listOf names the first few of many things.
func listOf[T *pb.AwsResource | *pb.Quota | *pb.RegionRequest](items []T, name func(T) string) string {
	const shown = 5
	return words.List(items, shown, ", ", name)
}
