package account

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Each command returns its records, or the reason for refusing. A command with nothing to change returns neither.

func refuseEnded(a *pb.Account) error {
	if Live(a) {
		return nil
	}
	return fmt.Errorf("the account is %s, which is a final state", a.GetState())
}

func refuseInUse(a *pb.Account) error {
	switch {
	case fsm.In(a, Cleaning):
		return errors.New("the account is being cleaned: wait until the cleaning has ended")
	case claimed(a):
		return fmt.Errorf("claim %s holds the account: first run purser claim release %s", a.GetClaim(), a.GetClaim())
	case creationUnknown(a) && fsm.In(a, Failed):
		return errors.New("AWS may or may not have made the account: retry it, so that Purser finds out")
	case creationUnknown(a):
		return errors.New("AWS may or may not have made the account: wait until Purser has found out")
	}
	return refuseEnded(a)
}

func one(a *pb.Account, name string, payload *pb.AccountEvent) ([]*pb.Record, error) {
	return []*pb.Record{event(a, name, payload)}, nil
}

// giving returns no payload for no reason.
func giving(reason string) *pb.AccountEvent {
	if reason == "" {
		return nil
	}
	return &pb.AccountEvent{Reason: reason}
}

func because(what, reason string) string { return strings.TrimSuffix(what+": "+reason, ": ") }

// Pause stops all work on an account.
func Pause(a *pb.Account, reason string) ([]*pb.Record, error) {
	if !Live(a) || a.GetPaused() {
		return nil, refuseEnded(a)
	}
	return one(a, eventPause, &pb.AccountEvent{Reason: reason})
}

// Resume undoes Pause. A held account stays paused, unless liftHold is set.
func Resume(a *pb.Account, liftHold bool, reason string) ([]*pb.Record, error) {
	switch {
	case Held(a) && liftHold && Live(a):
		return one(a, eventResume, &pb.AccountEvent{Confirmed: true, Reason: because("the hold is lifted", reason)})
	case Held(a) || !a.GetPaused():
		return nil, nil
	}
	return one(a, eventResume, giving(reason))
}

// Retry returns an account to the step that failed. c is its claim, or nil.
func Retry(a *pb.Account, c *pb.Claim, reason string) ([]*pb.Record, error) {
	if !fsm.In(a, Failed, Quarantined) {
		return nil, fmt.Errorf("the account is %s, and only a Failed or Quarantined account can be retried", a.GetState())
	}
	retry := event(a, toward(eventRetry, fsm.State(a.GetProblem().GetStep())), giving(reason))
	return append([]*pb.Record{retry}, claim.Retry(c)...), nil
}

// RetryRemoving is Retry for an account that needs judgement, where nothing that is listed should stay.
func RetryRemoving(a *pb.Account, reason string) ([]*pb.Record, error) {
	if !fsm.In(a, Quarantined) || a.GetProblem().GetKind() != needsJudgement {
		return nil, errors.New("the account has nothing up for review: retry without --remove")
	}
	return one(a, toward(eventRetry, Cleaning),
		&pb.AccountEvent{Confirmed: true, Reason: because("remove what was up for review", reason)})
}

// Waive lets an account go on without a quota. An account that failed for that quota alone is also retried.
func Waive(a *pb.Account, c *pb.Claim, code, reason string) ([]*pb.Record, error) {
	blocking := only(a.GetQuotas(), quotaBlocks)
	named := func(q *pb.Quota) bool { return q.GetCode() == code }
	waived := func(q *pb.Quota) bool { return named(q) && q.GetWaiver() != "" }
	switch {
	case !slices.ContainsFunc(blocking, named) && slices.ContainsFunc(a.GetQuotas(), waived):
		return nil, nil
	case !fsm.In(a, PendingVerification, Failed) || len(blocking) == 0:
		return nil, fmt.Errorf("the account is %s, and no quota holds it up", a.GetState())
	case !slices.ContainsFunc(blocking, named):
		return nil, fmt.Errorf("quota %.32q does not hold the account up: %s does", code, listOf(blocking, quotaName))
	}
	records, _ := one(a, eventWaive, &pb.AccountEvent{QuotaCode: code, Reason: reason})
	denied := only(blocking, quotaDenied)
	failedAtQuotas := fsm.In(a, Failed) && a.GetProblem().GetStep() == string(PendingVerification)
	if failedAtQuotas && len(denied) > 0 && len(only(denied, named)) == len(denied) {
		retry, err := Retry(a, c, "")
		return append(records, retry...), err
	}
	return records, nil
}

// Rotate replaces the key in the claim's Secret, or with console removes the admin user's password.
func Rotate(a *pb.Account, console bool) ([]*pb.Record, error) {
	switch {
	case a.GetSts():
		return nil, errors.New("the account is in STS mode, and has no key and no user")
	case keyless(a) && !console:
		return nil, errors.New("the claim has only a role, and gets no key")
	case console && (fsm.In(a, Claimed) || fsm.In(a, Ready) && !Customer(a)):
		return one(a, eventRotateConsole, nil)
	case !fsm.In(a, Claimed):
		return nil, fmt.Errorf("the account is %s, so there is no claim's Secret to store a key in", a.GetState())
	case a.GetTenancy().GetAccess().GetSecret() == "":
		return nil, errors.New("the claim's Secret is not known: " + importAgain + " in the same file")
	}
	return one(a, eventRotate, nil)
}

// Close closes an account in AWS. s may be nil.
func Close(a *pb.Account, s *Settings, reason string) ([]*pb.Record, error) {
	if fsm.In(a, Closing, Closed) {
		return nil, nil
	}
	switch err := refuseInUse(a); {
	case Customer(a):
		return nil, errors.New("the account is a customer's own, and Purser never closes those")
	case err != nil:
		return nil, err
	case protected(a, s):
		return nil, errProtected
	case a.GetAwsAccountId() == "":
		return nil, errors.New("AWS has not made the account: delete it instead")
	case !fsm.In(a, Ready, Quarantined, Failed):
		return nil, fmt.Errorf("the account is %s, and can be closed only if Ready, Quarantined or Failed", a.GetState())
	}
	return one(a, eventClose, &pb.AccountEvent{Reason: reason})
}

// Closes reports whether a record has Purser close an account, or try that again.
func Closes(r *pb.Record) bool {
	return fsm.Is(r, Machine, eventClose) || fsm.Is(r, Machine, toward(eventRetry, Closing))
}

// Delete removes Purser's IAM objects, unless forget is set, and leaves the AWS account open. s may be nil.
func Delete(a *pb.Account, s *Settings, reason string, forget bool) ([]*pb.Record, error) {
	switch err := refuseInUse(a); {
	case fsm.In(a, Deleted) || fsm.In(a, Deleting) && (a.GetForget() || !forget):
		return nil, nil
	case err != nil && !fsm.In(a, Deleting):
		return nil, err
	case a.GetCloseAsked() && !forget:
		return nil, errors.New("AWS may be closing the account already: wait, or add --forget")
	case protected(a, s) && !forget:
		return nil, fmt.Errorf("%w, or add --forget to change nothing in it", errProtected)
	}
	return one(a, eventDelete, &pb.AccountEvent{Reason: reason, Forget: forget})
}

const importAgain = "import the account again, with its AccountClaim"

var errProtected = errors.New("the account is in aws.protectedAccounts: take it out of that list")

func protected(a *pb.Account, s *Settings) bool {
	return s != nil && slices.Contains(s.Protected, a.GetAwsAccountId())
}
