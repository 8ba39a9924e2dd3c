package claimobjects

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states and conditions of aws-account-operator that Purser writes.
const (
	statePending, stateReady, stateError = "Pending", "Ready", "Error"

	conditionUnclaimed = "Unclaimed"
	conditionClaimed   = "Claimed"
	conditionFailed    = "AccountClaimFailed"
	conditionInvalid   = "InvalidAccountClaim"
	conditionInternal  = "InternalError"
)

// outcome is an object's state, and the one condition that is True.
type outcome struct{ state, condition, reason, message string }

func refused(why string) outcome { return outcome{stateError, conditionInvalid, "Refused", why} }

func outcomeOf(c *pb.Claim, spec kube.AccountClaimSpec) outcome {
	message := fmt.Sprintf("claim %s is %s", c.GetId(), c.GetState())
	if detail := cmp.Or(c.GetWait().GetMessage(), c.GetMessage(), c.GetWarning()); detail != "" {
		message += ": " + detail
	}
	switch fsm.State(c.GetState()) {
	case claim.Pending, claim.Bound:
		return outcome{statePending, conditionUnclaimed, c.GetState(), message}
	case claim.Failed:
		return outcome{stateError, conditionFailed, c.GetState(), message}
	case claim.Releasing, claim.Released:
		return outcome{stateError, conditionUnclaimed, c.GetState(), message + "; a new account needs a new object"}
	}
	if message += ", with AWS account " + c.GetAwsAccountId(); c.GetExpireTime() != nil {
		message += ", until " + c.GetExpireTime().AsTime().Format(time.RFC3339)
	}
	secret := c.GetAccess().GetSecret()
	if spec.LegalEntity.ID != c.GetLegalEntity() || cmp.Or(spec.AccountPool, c.GetPool()) != c.GetPool() ||
		secret != "" && !strings.HasSuffix(secret, "/"+spec.CredentialSecret.Name) {
		return outcome{stateReady, conditionClaimed, "SpecChanged", message + "; the later change to spec has no effect"}
	}
	return outcome{stateReady, conditionClaimed, "AccountClaimed", message}
}

// status keeps the conditions of other types, and the times of those that have not changed.
func (o outcome) status(old kube.AccountClaimStatus, now time.Time) kube.AccountClaimStatus {
	at, conditions := metav1.NewTime(now.Truncate(time.Second)), slices.Clone(old.Conditions)
	if !slices.ContainsFunc(conditions, func(c kube.AccountClaimCondition) bool { return c.Type == o.condition }) {
		conditions = append(conditions, kube.AccountClaimCondition{Type: o.condition})
	}
	ours := []string{conditionUnclaimed, conditionClaimed, conditionFailed, conditionInvalid, conditionInternal}
	for i, was := range conditions {
		c := &conditions[i]
		if c.Type == o.condition {
			c.Status, c.Reason, c.Message = "True", o.reason, o.message
		} else if slices.Contains(ours, c.Type) && c.Status != "False" {
			c.Status, c.Reason, c.Message = "False", o.reason, ""
		}
		if *c != was {
			c.LastProbeTime = at
		}
		if c.Status != was.Status {
			c.LastTransitionTime = at
		}
	}
	return kube.AccountClaimStatus{State: o.state, Conditions: conditions}
}
