package account

import (
	"fmt"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Each effect acts on the account whose machine decided it.
type (
	// CreateAccount returns a Creation. It is not idempotent.
	CreateAccount struct{ Name, Email string }
	// CreateCase returns the case's id. It is not idempotent.
	CreateCase struct{ Marker string }
	// EnableRegion opts in to a region.
	EnableRegion struct{ Region string }
	// SetUpAccess creates a customer's role, and the admin user.
	SetUpAccess struct{}
	// TryRegion runs one test instance and terminates it. It returns the instance's id.
	TryRegion struct{ Region string }
	// EndTest terminates the instance that a TryRegion may have left.
	EndTest struct{ Region string }
	// RequestQuota asks for an increase.
	RequestQuota struct {
		Region, Code string
		Value        int64
	}
	// SetTags tags the account.
	SetTags struct{ Tags Tags }
	// Untag removes the claim tag.
	Untag struct{}
	// Move puts the account into the named OU under Base. It returns the OU's id.
	Move struct{ Base, Name string }
	// MintKey creates an access key, and writes it into the claim's Secret.
	MintKey struct{}
	// DeleteKey deletes one of the admin user's keys.
	DeleteKey struct{ ID string }
	// DeletePassword deletes the admin user's console password.
	DeletePassword struct{}
	// DeleteSecret deletes the claim's Secret.
	DeleteSecret struct{}
	// RestoreTrust puts the access role's trust policy back.
	RestoreTrust struct{ Policy string }
	// CutOff disables the tenant's roles. It denies the sessions from before a time, also of the access role.
	CutOff struct {
		Disable []*pb.AwsResource
		Staying []*Item
		Before  time.Time
	}
	// Remove tries to remove each of the resources, and returns Failures.
	Remove struct{ Resources []*pb.AwsResource }
	// RemoveOwn removes the admin user, and a customer's role.
	RemoveOwn struct{}
	// CloseAccount closes the account.
	CloseAccount struct{}
)

// Failures has the error for each resource that AWS did not agree to remove, by ResourceKey.
type Failures map[string]error

func (CutOff) String() string { return "disable the tenant's roles, and deny older sessions" }

func (e CreateAccount) String() string { return "create account " + e.Name }
func (CreateCase) String() string      { return "open the support case" }
func (e EnableRegion) String() string  { return "enable region " + e.Region }
func (SetUpAccess) String() string     { return "set up access" }
func (e TryRegion) String() string     { return "run a test instance in " + e.Region }
func (e EndTest) String() string       { return "terminate the test instance in " + e.Region }
func (e RequestQuota) String() string {
	return fmt.Sprintf("ask for %d of quota %s%s", e.Value, e.Code, inRegion(e.Region))
}
func (SetTags) String() string        { return "tag the account" }
func (Untag) String() string          { return "remove the claim tag" }
func (e Move) String() string         { return "move the account to OU " + e.Name }
func (MintKey) String() string        { return "put a new key into the claim's Secret" }
func (e DeleteKey) String() string    { return "delete access key " + e.ID }
func (DeletePassword) String() string { return "delete the console password" }
func (DeleteSecret) String() string   { return "delete the claim's Secret" }
func (RestoreTrust) String() string   { return "put back the access role's trust policy" }
func (e Remove) String() string       { return "remove " + listOf(e.Resources, ResourceName) }
func (RemoveOwn) String() string      { return "remove Purser's IAM objects" }
func (CloseAccount) String() string   { return "close the account" }
