// Package provisioning runs the queries and effects of the account machine, on AWS
// and on the claims' Secrets. Secret keys never leave this package and the adapters below it.
package provisioning

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Organization is AWS, with the credentials of the management account. Its errors
// and those of a Member are an *account.Error, and its lists have every page.
type Organization interface {
	// Home says whose credentials these are.
	Home(ctx context.Context) (Home, error)
	Members(ctx context.Context) ([]account.Member, error)
	// Creations returns the requests that are in progress, or have succeeded.
	Creations(ctx context.Context) ([]account.Creation, error)
	// Creation returns a Creation with no ID if AWS does not know the request.
	Creation(ctx context.Context, requestID string) (account.Creation, error)
	// CreateAccount sends one request, and never repeats it.
	CreateAccount(ctx context.Context, name, email string) (account.Creation, error)
	// Standing returns the account's State, such as ACTIVE.
	Standing(ctx context.Context, id string) (string, error)
	CloseAccount(ctx context.Context, id string) error

	Tags(ctx context.Context, id string) (account.Tags, error)
	// Tag sets the tags that are not empty, and Untag removes the claim's.
	Tag(ctx context.Context, id string, tags account.Tags) error
	Untag(ctx context.Context, id string) error

	// Unit returns the id of the named OU under base, or "".
	Unit(ctx context.Context, base, name string) (string, error)
	CreateUnit(ctx context.Context, base, name string) (string, error)
	Parent(ctx context.Context, id string) (string, error)
	Move(ctx context.Context, id, from, to string) error

	// FindCase returns the id of a case, resolved or not, whose subject has the marker, or "".
	FindCase(ctx context.Context, marker string) (string, error)
	// CreateCase sends one request, and never repeats it.
	CreateCase(ctx context.Context, subject, body string) (string, error)
	CaseStatus(ctx context.Context, id string) (string, error)

	// Kinds returns the kinds of resource that a Member lists.
	Kinds() []account.Kind
	// Enter makes no call, so wrong credentials fail the Member's first call.
	Enter(Access) Member
}

// Home is where Purser's own credentials belong.
type Home struct {
	Caller string
	// Management is empty if the caller is in no organisation.
	Management string
}

// Access is the credentials for an account: a role, or else a key.
type Access struct {
	AccountID           string
	RoleARN, ExternalID string
	Key                 Key
}

// Key is an access key. It prints without its secret.
type Key struct{ ID, Secret string }

func (k Key) String() string { return k.ID }

// Member is one AWS account. Its removals are idempotent.
type Member interface {
	// Caller returns the id of the account that the calls really reach.
	Caller(ctx context.Context) (string, error)

	Regions(ctx context.Context) ([]string, error)
	// OptInStatus returns AWS's status, or account.RegionUnknown.
	OptInStatus(ctx context.Context, region string) (string, error)
	// EnableRegion succeeds if the region is changing already.
	EnableRegion(ctx context.Context, region string) error

	// EnsureUser and EnsureRole create an administrator. Both are idempotent.
	EnsureUser(ctx context.Context, name string) error
	EnsureRole(ctx context.Context, name, trustedAccount string) error
	Login(ctx context.Context, user string) (account.Login, error)
	// CreateKey sends one request, and never repeats it.
	CreateKey(ctx context.Context, user string) (Key, error)
	DeleteKey(ctx context.Context, user, id string) error
	DeletePassword(ctx context.Context, user string) error
	// TrustPolicy returns a role's policy in a canonical form, or "" if there is no such role.
	TrustPolicy(ctx context.Context, role string) (string, error)
	SetTrustPolicy(ctx context.Context, role, policy string) error
	// DisableRole lets only CloudFormation assume a role.
	DisableRole(ctx context.Context, role string) error
	// DenySessions denies everything to a role's sessions from before a time.
	DenySessions(ctx context.Context, role string, before time.Time) error

	// List returns the resources of one kind in a region, or with "" of a global kind. It leaves out AWS's own.
	List(ctx context.Context, region, kind string) ([]*account.Item, error)
	// Remove removes a resource or an identity, with everything attached to it.
	Remove(ctx context.Context, resource *pb.AwsResource) error

	// RunInstance starts the smallest instance, tagged with the marker. The same client token gives the same instance.
	RunInstance(ctx context.Context, region, marker, token string) (string, error)
	// Instances returns those with the marker, terminated ones too.
	Instances(ctx context.Context, region, marker string) ([]Instance, error)

	// Quota and RequestQuota take "" as the region of a global quota. RequestQuota succeeds if a request is open already.
	Quota(ctx context.Context, region, service, code string) (account.QuotaStatus, error)
	RequestQuota(ctx context.Context, region, service, code string, value int64) error
}

// Instance is a test instance.
type Instance struct {
	ID string
	// Ended says that the instance is shutting down, or terminated.
	Ended bool
}

// Secrets is one namespace's Secrets, with Kubernetes' errors.
type Secrets interface {
	GetSecret(ctx context.Context, name string) (*corev1.Secret, error)
	// PutSecret creates a Secret, or updates the version that it names.
	PutSecret(ctx context.Context, secret *corev1.Secret, dryRun ...string) error
	// DeleteSecret deletes the version that the Secret names.
	DeleteSecret(ctx context.Context, secret *corev1.Secret) error
}

// World is all that the account machines act on.
type World struct {
	Settings *account.Settings
	AWS      Organization
	Secrets  func(namespace string) Secrets
	// Sequential makes one call at a time, for a fake.
	Sequential bool
}

// Visit is one step's work on one account. A Visit is not safe for concurrent use.
type Visit struct {
	*World
	account *pb.Account
	member  Member
	paused  func() bool
}

// Visit starts a step. For a pool, a is nil. paused is asked before each change, since an effect may make many.
func (w *World) Visit(a *pb.Account, paused func() bool) *Visit {
	return &Visit{World: w, account: a, paused: paused}
}
