package account

import (
	"cmp"
	"fmt"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// How long an error must last to count. A new account can deny its own role for minutes.
	newAccountGrace = 10 * time.Minute
	provisionGrace  = 2 * time.Minute
	removalGrace    = 30 * time.Second
	// verificationTime replaces a step's timeout while AWS verifies the account, which takes up to 4 hours.
	verificationTime = 6 * time.Hour
)

var timeouts = map[fsm.State]time.Duration{Creating: 25 * time.Minute, InitializingRegions: 51 * time.Minute}

// decider is one decision under way. A rule returns nil if it has nothing to do.
type decider struct {
	Observation
	a   *pb.Account
	now time.Time
}

// Decide returns what an account should do next. An effect that is a Query asks for more to observe.
func Decide(a *pb.Account, o Observation, now time.Time) *fsm.Decision {
	if o.Failed.Err != nil {
		o.Last = o.Failed // the rules for errors treat a failed query like a failed effect
	}
	d := &decider{Observation: o, a: a, now: now}
	if Settled(a) {
		return &fsm.Decision{}
	}
	if fsm.In(a, Deleting) && a.GetForget() {
		return d.deleted()
	}
	if o.Settings == nil {
		return d.stall("NotConfigured", "the server's config has no aws section: add one, and start the server again")
	}
	decision := cmp.Or(fsm.First(d.startDeleting, d.lastingError, d.failedQuery, d.work), &fsm.Decision{})
	_, isQuery := decision.Effect.(Query)
	if decision.Wait != nil || decision.Effect != nil && !isQuery && o.Last.Err != nil {
		if late := d.timeout(decision); late != nil {
			return late
		}
	}
	return decision
}

// Settled reports whether an account has nothing to do, and so causes no query and no event.
func Settled(a *pb.Account) bool { return !Live(a) || a.GetPaused() || workless(a) }

func workless(a *pb.Account) bool {
	switch {
	case dueForDeletion(a):
		return false
	case fsm.In(a, Ready):
		return Customer(a) || !needsUpkeep(a)
	case fsm.In(a, Claimed):
		t := a.GetTenancy()
		return a.GetSts() || (t.GetTagged() || Customer(a)) && t.GetKeyRound() == "" && !a.GetRotateConsoleCredentials()
	default:
		return fsm.In(a, Quarantined) || fsm.In(a, Failed) && testRegion(a) == ""
	}
}

func (d *decider) work() *fsm.Decision {
	switch fsm.State(d.a.GetState()) {
	case Requested:
		return d.create()
	case Creating:
		return fsm.First(d.pollCreation, d.startOptIn, d.setUp)
	case OptingInRegions:
		return d.optIn()
	case OptInRegionsEnabled:
		return d.setUp()
	case InitializingRegions:
		return d.initializeRegions()
	case PendingVerification:
		return d.verify()
	case Failed:
		return d.endTest()
	case Ready:
		return fsm.First(d.quarantineOnTag, d.removePassword, d.removeKeys, d.review, d.coolDown, d.awaitLateCalls,
			d.outlast)
	case Claimed:
		// The tenant gets a key last, so that there is no tenant without a tag and a baseline.
		return fsm.First(d.checkBinding, d.move, d.secure, d.removePassword, d.supplyKey)
	case Cleaning:
		return d.clean()
	case Closing:
		return d.close()
	case Deleting:
		return d.delete()
	}
	return nil
}

// see returns the answer to a query, or the decision to run the query.
func see[T any](d *decider, query Query) (T, *fsm.Decision) {
	answer, run := fsm.Answer[Answer[T]](d.Feedback, query)
	return answer.Value, run
}

// ran reports whether the step before ran this effect, whatever came of it.
func (d *decider) ran(effect fsm.Effect) bool {
	return d.Last.Effect != nil && d.Last.Effect.String() == effect.String()
}

func (d *decider) succeeded(effect fsm.Effect) bool { return d.ran(effect) && d.Last.Err == nil }

// reply returns the string that the last effect returned, or "".
func (d *decider) reply() string {
	answer, _ := d.Last.Result.(Answer[string])
	return answer.Value
}

// then runs an effect, and records the event once the effect has succeeded.
func (d *decider) then(effect fsm.Effect, name string, payload *pb.AccountEvent) *fsm.Decision {
	if !d.succeeded(effect) {
		return fsm.Do(effect)
	}
	return d.emit(name, payload)
}

func (d *decider) emit(name string, payload *pb.AccountEvent, more ...*pb.Record) *fsm.Decision {
	return fsm.Emit(append([]*pb.Record{event(d.a, name, payload)}, more...)...)
}

// stall is a wait that only a person can end.
func (d *decider) stall(reason, message string) *fsm.Decision {
	return fsm.Await(reason, message).Until(d.now.Add(fsm.UntilWoken))
}

func cannot(o fsm.Outcome) string { return fmt.Sprintf("cannot %s: %v", o.Effect, o.Err) }

func (o Observation) failedQuery() *fsm.Decision {
	if o.Failed.Err == nil {
		return nil
	}
	return fsm.Await(fsm.ReasonOf(o.Failed.Err), cannot(o.Failed))
}

// waited reports whether the log has had a wait for this reason for so long.
func (d *decider) waited(reason string, long time.Duration) bool {
	return d.a.GetWait().GetReason() == reason && d.now.Sub(d.a.GetWaitTime().AsTime()) >= long
}

func (d *decider) lasted(long time.Duration) bool {
	return classOf(d.Last.Err) == Guarded || d.waited(fsm.ReasonOf(d.Last.Err), long)
}

// lastingError gives up on an error that will not pass by itself.
func (d *decider) lastingError() *fsm.Decision {
	err, class := d.Last.Err, classOf(d.Last.Err)
	onSecret := d.ran(Query{At: AtSecret}) || d.ran(DeleteSecret{})
	switch {
	case err != nil && d.ran(EndTest{testRegion(d.a)}) && fsm.In(d.a, Failed, Closing):
		// An account whose region cannot be reached must still come to rest, and close.
		if d.lasted(provisionGrace) {
			return d.emit(eventEndTest, &pb.AccountEvent{Reason: "a test instance may still run: " + cannot(d.Last)})
		}
	case err == nil || transient(err) || HasCode(err, fullQuotas...):
		return nil
	case HasCode(err, "CaseIdNotFound") && d.a.GetUpstream().GetDigest() != "" && d.lasted(provisionGrace):
		return d.emit(eventResolveCase, &pb.AccountEvent{Reason: "AWS no longer has the imported case"})
	case fsm.In(d.a, provisioning...):
		grace := provisionGrace
		if class == Denied || class == BadCredentials && !Customer(d.a) {
			grace = newAccountGrace
		}
		if d.lasted(grace) {
			return d.fail(failureKind(err), cannot(d.Last))
		}
	case class == "" && fsm.In(d.a, Cleaning, Deleting) && onSecret && d.lasted(provisionGrace):
		// The key in the Secret is deleted by now, and the namespace may be gone, along with Purser's rights there.
		secret := d.a.GetTenancy().GetAccess().GetSecret()
		return d.emit(eventLeaveSecret, &pb.AccountEvent{Reason: "Kubernetes does not let Purser delete Secret " + secret})
	case class == "" || class == BadCredentials && !Customer(d.a):
		// An error from Kubernetes, or with Purser's own credentials, is not the account's fault.
	case fsm.In(d.a, Claimed):
		// Where the management account is denied, the next account would fare no better.
		_, moving := d.Last.Effect.(Move)
		t := d.a.GetTenancy()
		accountsFault := class == Refused && !moving || d.ran(SurveyQuery()) || d.ran(Query{At: AtTrust})
		if accountsFault && !t.GetTagged() && !t.GetImported() && !Customer(d.a) && d.lasted(provisionGrace) {
			return d.unbind(quarantineKind(d.Last), cannot(d.Last), "")
		}
	case class == Denied && fsm.In(d.a, Deleting) && !Customer(d.a) && d.a.GetIamUser() == "" &&
		!d.lasted(newAccountGrace):
		// The account may be so new that it still denies its own role.
	case d.lasted(removalGrace):
		return d.quarantine(quarantineKind(d.Last), cannot(d.Last), nil)
	}
	return nil
}

func quarantineKind(last fsm.Outcome) string {
	if classOf(last.Err) == Guarded {
		return guarded
	}
	if _, isQuery := last.Effect.(Query); isQuery {
		return unreachable
	}
	return willNotGo
}

// timeout is asked only when there is no progress to make, so that downtime alone fails nothing.
func (d *decider) timeout(stuck *fsm.Decision) *fsm.Decision {
	limit := timeouts[fsm.State(d.a.GetState())]
	if limit > 0 && (classOf(d.Last.Err) == Verifying || d.a.GetWait().GetReason() == string(Verifying)) {
		limit = verificationTime
	}
	if limit == 0 || d.now.Sub(fsm.Later(d.a.GetStateTime(), d.a.GetVerifiedTime())) < limit {
		return nil
	}
	why := cmp.Or(stuck.Wait.GetMessage(), cannot(d.Last))
	message := fmt.Sprintf("the account has been %s for %.0f minutes: %s", d.a.GetState(), limit.Minutes(), why)
	return d.fail(creationFailed, message)
}

func (d *decider) problem(kind, message string) *pb.AccountProblem {
	return &pb.AccountProblem{Kind: kind, Message: message, Step: d.a.GetState()}
}

func (d *decider) fail(kind, message string) *fsm.Decision {
	others := append(d.tellPool(false), claim.Fail(d.Claim, message)...)
	return d.emit(eventFail, &pb.AccountEvent{Problem: d.problem(kind, message)}, others...)
}

// tellPool lets a pool slow down, or speed up again.
func (d *decider) tellPool(success bool) []*pb.Record {
	binding := fsm.In(d.a, Claimed)
	// Only a success at the step that failed shows that this step works again.
	mends := d.Pool.GetFailures() > 0 && binding == d.Pool.GetFailedAtBinding() && d.a.GetTenancy().GetKeyId() == ""
	if d.Pool == nil || Customer(d.a) || success && !mends {
		return nil
	}
	if success {
		return []*pb.Record{pool.NoteSuccess(d.Pool, d.a.GetId(), binding)}
	}
	return []*pb.Record{pool.NoteFailure(d.Pool, d.a.GetId(), binding)}
}
