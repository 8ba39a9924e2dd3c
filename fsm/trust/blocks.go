package trust

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// Masters is the group that no authorizer is asked about.
	Masters = "system:masters"
	// CredentialGroup and an id make the signed field by which one certificate is denied. A fingerprint would not
	// do, since the holder can encode the certificate again.
	CredentialGroup = "purser:credential:" //nolint:gosec // a name
	// CredentialIDKey is the key of a user's extra that has JTIPrefix and a token's JTI, or a certificate's fingerprint.
	CredentialIDKey = "authentication.kubernetes.io/credential-id"
	// JTIPrefix marks a token there.
	JTIPrefix = "JTI="
	// DenialReason is what an agent's webhook answers.
	DenialReason = "Purser has blocked this user or credential"
	// ServiceAccountPrefix starts the user name of each service account.
	ServiceAccountPrefix = "system:serviceaccount:"
)

// Canary is a user that each agent denies at all times. It shows that a replica can block.
var Canary = &pb.BlockTarget{Kind: pb.BlockTarget_KIND_USER, User: "purser:probe:blocked"}

// CredentialID returns the id in the certificate's CredentialGroup, or "".
func (c *Cert) CredentialID() string {
	for _, group := range c.Subject.Organization {
		if id, ok := strings.CutPrefix(group, CredentialGroup); ok {
			return id
		}
	}
	return ""
}

// Groups returns the certificate's groups, apart from its CredentialGroup.
func (c *Cert) Groups() []string {
	isID := func(group string) bool { return strings.HasPrefix(group, CredentialGroup) }
	return slices.DeleteFunc(slices.Clone(c.Subject.Organization), isID)
}

// Blocks is what a cluster's blocks mean for its classes.
type Blocks struct {
	// Denials go into each order.
	Denials []*pb.Denial
	// Unproven is a block whose holder may still read the leaves, or is empty.
	Unproven string
	// Proven has the ids of the credentials that are Blocked.
	Proven []string
}

// Failure is the result of a query or an effect of this file that has failed. One block's failure holds up no other.
type Failure string

// Result marks Failure as a query's result.
func (Failure) Result() {}

// Review is a query that asks each replica whether it denies a target. Its result is *Verdicts.
type Review struct {
	Target  *pb.BlockTarget
	Patient bool
}

func (Review) String() string { return "ask the replicas about a block" }

// Query implements fsm.Query.
func (Review) Query() {}

// Verdicts is the result of Review, in the order of the replicas.
type Verdicts []*pb.ReplicaVerdict

// Result marks Verdicts as a query's result.
func (Verdicts) Result() {}

// With returns the first verdict of this kind, or nil.
func (vs Verdicts) With(verdict pb.ReplicaVerdict_Verdict) *pb.ReplicaVerdict {
	if i := slices.IndexFunc(vs, func(v *pb.ReplicaVerdict) bool { return v.GetVerdict() == verdict }); i >= 0 {
		return vs[i]
	}
	return nil
}

// Count is a query that tells the replicas' processes apart, and inspects the cluster. Its result is *Answers.
type Count struct{ Patient bool }

func (Count) String() string { return "count the replicas" }

// Query implements fsm.Query.
func (Count) Query() {}

// ListOwnUsers is a query for the users that Purser calls the guarded cluster as. Its result is Names.
type ListOwnUsers struct{}

func (ListOwnUsers) String() string { return "ask the cluster who Purser is" }

// Query implements fsm.Query.
func (ListOwnUsers) Query() {}

// ListNodes is a query. Its result is Names.
type ListNodes struct{}

func (ListNodes) String() string { return "list the nodes" }

// Query implements fsm.Query.
func (ListNodes) Query() {}

// Names is a list of users or nodes.
type Names []string

// Result marks Names as a query's result.
func (Names) Result() {}

// Action is a request to an API server.
type Action struct{ Verb, Group, Resource, Subresource, Namespace, Name string }

// MayDo is a query that asks the cluster's authorizers. It fails for a user that is blocked. Its result is Allowed.
type MayDo struct {
	As *pb.KubernetesUser
	// GroupsOnly leaves out the rights that are bound to the user's name.
	GroupsOnly bool
	Action
}

func (e MayDo) String() string {
	return fmt.Sprintf("ask whether a user may %s %s", e.Verb, e.Resource)
}

// Query implements fsm.Query.
func (MayDo) Query() {}

// Allowed is the result of MayDo.
type Allowed bool

// Result marks Allowed as a query's result.
func (Allowed) Result() {}

// ReadTokenSecret is a query for the metadata of a legacy token's Secret. Its result is *TokenSecret.
type ReadTokenSecret struct{ Target *pb.BlockTarget }

func (e ReadTokenSecret) String() string { return "read the metadata of Secret " + e.Target.GetId() }

// Query implements fsm.Query.
func (ReadTokenSecret) Query() {}

// TokenSecret is the result of ReadTokenSecret.
type TokenSecret struct {
	// UID is empty if the token cannot work: the Secret or the service account is gone.
	UID string
	// Foreign says that the Secret is not marked as that service account's. Terminating says that it is being deleted.
	Foreign, Terminating bool
}

// Result marks TokenSecret as a query's result.
func (*TokenSecret) Result() {}

// DeleteTokenSecret deletes the Secret NAMESPACE/NAME, unless its UID has changed.
type DeleteTokenSecret struct{ Secret, UID string }

func (e DeleteTokenSecret) String() string { return "delete Secret " + e.Secret }

// CannotBlock says why a replica's agent delivers no blocks, with the way out, or returns "".
func (o Observation) CannotBlock(replica *pb.Replica) string {
	const wayOut = "run purser node install on its node or, for an agent that runs by flags, make the file of " +
		"its --authz-out the API server's --authorization-config, which needs Kubernetes 1.32"
	switch a := o.AgentOf(replica); {
	case a == nil:
		return "no agent reports for it: " + wayOut
	case a.GetAuthzOut() == "":
		return fmt.Sprintf("agent %s writes no authorization file: %s", a.GetName(), wayOut)
	default:
		return o.Ignores(a)
	}
}
