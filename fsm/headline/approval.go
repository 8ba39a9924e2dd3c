package headline

import (
	"fmt"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Approval says in one line where an approval stands.
func Approval(a *pb.Approval) string {
	is, until := fmt.Sprintf("Approval %s is %s", a.GetId(), a.GetState()), a.GetExpireTime().AsTime().Format(time.RFC3339)
	switch fsm.State(a.GetState()) {
	case approval.Pending:
		return fmt.Sprintf("%s: nothing is done unless a second person approves it before %s.", is, until)
	case approval.Approved:
		if a.GetRequester().GetKind() == pb.Actor_KIND_KUBERNETES_OBJECT {
			return is + ": Purser now starts the revocation of the request object."
		}
		return fmt.Sprintf("%s: the request runs once %s repeats it, before %s.", is, Actor(a.GetRequester()), until)
	case approval.Done:
		return is + ": the request has run."
	case approval.Rejected:
		return withReason(is+" by "+Actor(a.GetRejecter())+", and nothing was done", a.GetMessage())
	}
	return withReason(is+", and nothing was done", a.GetMessage())
}

// Consent names both people of an approval, or returns "" for nil.
func Consent(c *pb.Consent) string {
	if c == nil {
		return ""
	}
	how := "approved by"
	if c.GetOverride() {
		how = "let through with an override by"
	}
	text := fmt.Sprintf("%s, asked by %s and %s %s at %s", c.GetApproval(), Actor(c.GetRequester()), how,
		Actor(c.GetApprover()), c.GetTime().AsTime().Format(time.RFC3339))
	if c.GetReason() == "" {
		return text
	}
	return text + ": " + c.GetReason()
}

func withReason(sentence, reason string) string {
	if reason == "" {
		return sentence + "."
	}
	return sentence + ": " + reason
}
