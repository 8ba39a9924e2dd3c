package account

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
)

// apply also enforces the rules that keep a tenant safe, so a log that breaks them does not replay.
func apply(a *pb.Account, r *pb.Record) (*pb.Account, error) {
	if a == nil {
		return begin(r)
	}
	before := a.GetWait()
	if a.Wait = fsm.WaitAfter(r, a.GetUpdateTime()); a.Wait == nil {
		a.UpdateTime, a.WaitTime = r.GetTime(), nil
	} else if before.GetReason() != a.GetWait().GetReason() {
		a.WaitTime = r.GetTime()
	}
	if before.GetReason() == string(Verifying) && a.GetWait().GetReason() != string(Verifying) {
		a.VerifiedTime = r.GetTime()
	}
	err := cmp.Or(applyProvisioning(a, r), applyTenancy(a, r), applyEnding(a, r))
	applySteering(a, r)
	applyConditions(a, r)
	if a.GetTenancy() == nil {
		delete(a.Upstream.Annotations, TagAnnotation)
	}
	if a.GetState() != r.GetToState() {
		a.State, a.StateTime, a.Upstream.State = r.GetToState(), r.GetTime(), nil
		a.Problem, a.CloseAsked, a.TestEnded = r.GetAccount().GetProblem(), false, false
	}
	if !Live(a) {
		a.Paused, a.PauseReason, a.PauseTime = false, "", nil
	}
	return a, err
}

func begin(r *pb.Record) (*pb.Account, error) {
	a := proto.CloneOf(r.GetAccount().GetAccount())
	if a.GetUpstream() == nil || Machine.Stream(a.GetId()) != r.GetStream() {
		return nil, errors.New("the record does not hold this account")
	}
	a.State, a.FirstSeq = r.GetToState(), r.GetSeq()
	a.CreateTime, a.UpdateTime, a.StateTime = r.GetTime(), r.GetTime(), r.GetTime()
	if verbOf(r.GetEvent()) == eventImport && Live(a) {
		a.Paused, a.PauseReason, a.PauseTime = true, "imported", r.GetTime()
	}
	if claimed(a) && a.GetTenancy() == nil || fsm.In(a, Claimed) && !claimed(a) {
		return nil, errIncompleteClaim
	}
	if verbOf(r.GetEvent()) == eventImport && !Customer(a) {
		if a.Unswept = a.GetReused() || everClaimed(a) && !claimed(a); !a.GetUnswept() {
			a.FirstClaimTime = a.GetTenancy().GetBindTime()
		}
	}
	if keyless(a) {
		a.RotateCredentials = false
	}
	if claimed(a) && !a.GetSts() && !keyless(a) && (!a.GetTenancy().GetImported() || a.GetRotateCredentials()) {
		a.Tenancy.KeyRound = keyRound(r)
	}
	return a, nil
}

// keyless reports whether the account's tenant works through a role, and must never get a key.
func keyless(a *pb.Account) bool { return a.GetTenancy().GetAccess().GetTrustedArn() != "" }

var errIncompleteClaim = errors.New("the account's claim is incomplete")

// keyRound identifies one request for a key. It also differs from the requests that a restore has lost.
func keyRound(r *pb.Record) string {
	return fmt.Sprintf("%d.%d", r.GetStreamVersion(), r.GetTime().AsTime().UnixMicro())
}

func applyProvisioning(a *pb.Account, r *pb.Record) error {
	switch e := r.GetAccount(); r.GetEvent() {
	case eventIntendCreate:
		if creationUnknown(a) || a.GetAwsAccountId() != "" {
			return errors.New("an earlier call has created an AWS account, or may have")
		}
		a.Email, creationOf(a).AttemptTime = e.GetEmail(), r.GetTime()
	case eventCreate:
		c := creationOf(a)
		c.RequestId, c.AttemptTime = e.GetRequestId(), cmp.Or(c.GetAttemptTime(), r.GetTime())
	case eventMiss:
		miss(creationOf(a), r)
	case eventAdopt, eventFind:
		if id := a.GetAwsAccountId(); e.GetAwsAccountId() == "" || id != "" && id != e.GetAwsAccountId() {
			return errors.New("the record names no AWS account, or a second one")
		}
		a.AwsAccountId, a.Creation = e.GetAwsAccountId(), nil
	case eventOptIn, eventUpdateRegions:
		a.OptInRegions = merge(a.GetOptInRegions(), e.GetOptInRegions(), (*pb.RegionRequest).GetRegion)
	case eventInitialize:
		a.Regions, a.IamUser = e.GetRegions(), e.GetIamUser()
	case eventInitializeRegion:
		a.InitializedRegions = append(a.InitializedRegions, e.GetRegions()...)
	case eventEndTest:
		a.TestEnded = true
	case eventIntendCase:
		a.CaseAttemptTime, a.CaseAttempts = r.GetTime(), a.GetCaseAttempts()+1
	case eventOpenCase:
		a.SupportCaseId, a.CaseAttemptTime = e.GetSupportCaseId(), nil
	case eventResolveCase:
		a.SupportCaseResolved = true
	case eventVerify, eventUpdateQuotas:
		a.Quotas = merge(a.GetQuotas(), e.GetQuotas(), quotaName)
	case eventWaive:
		for _, q := range a.GetQuotas() {
			if q.GetCode() == e.GetQuotaCode() && q.GetStatus() != QuotaCompleted {
				q.WaivedBy, q.Waiver = r.GetActor().GetName(), e.GetReason()
			}
		}
	case eventReady:
		if claimed(a) || slices.ContainsFunc(a.GetQuotas(), quotaBlocks) {
			return errors.New("the account is claimed, or a quota is open or denied")
		}
	}
	return nil
}

func creationOf(a *pb.Account) *pb.AccountCreation {
	a.Creation = cmp.Or(a.GetCreation(), &pb.AccountCreation{})
	return a.Creation
}

func miss(c *pb.AccountCreation, r *pb.Record) {
	backoff := fsm.Backoff(5*time.Second, c.GetMisses(), time.Hour)
	c.RetryTime = timestamppb.New(r.GetTime().AsTime().Add(backoff))
	c.AttemptTime, c.RequestId, c.Reason = nil, "", r.GetAccount().GetReason()
	if c.Misses++; r.GetAccount().GetFault() {
		c.Faults++
	}
}

// merge replaces the items that have the key of an update, and appends the other updates.
func merge[T proto.Message](items, updates []T, key func(T) string) []T {
	for _, update := range updates {
		update = proto.CloneOf(update)
		if i := slices.IndexFunc(items, func(item T) bool { return key(item) == key(update) }); i >= 0 {
			items[i] = update
		} else {
			items = append(items, update)
		}
	}
	return items
}

func applyTenancy(a *pb.Account, r *pb.Record) error {
	e, t := r.GetAccount(), a.GetTenancy()
	switch r.GetEvent() {
	case eventBind:
		return bind(a, r)
	case eventRotateConsole:
		a.RotateConsoleCredentials = true
	case eventRemovePassword:
		a.RotateConsoleCredentials = false
	case eventRemoveKeys:
		a.OldKeys, a.RotateCredentials = false, false
	case eventInherit:
		inherit(a, timestamppb.New(r.GetTime().AsTime().Add(signatureLife)))
	case eventOutlast, eventReuse:
		a.LateCallTime = nil
	case eventRepair:
		a.IamUser = e.GetIamUser()
	case eventReview:
		a.Unswept, a.IamUser = false, ""
	case eventCoolDown:
		a.CoolDownTime = nil
	case eventHandOver, eventRemoveUser, eventCutOff, eventTakeStock, eventTag, eventMove, eventStoreKey, eventUnbind,
		eventRotate, eventSupply,
		eventRelease, eventUnlink, eventSweep, eventFindClean, eventLeaveSecret:
		if t == nil {
			return errors.New("the account has no claim")
		}
		return applyToTenancy(a, t, r)
	}
	return nil
}

func bind(a *pb.Account, r *pb.Record) error {
	to := r.GetAccount().GetAccount()
	t := to.GetTenancy()
	switch {
	case !bindable(a):
		return errors.New("the account is not available")
	case to.GetClaim() == "" || to.GetLegalEntity() == "" || t.GetTag() == "":
		return errIncompleteClaim
	case everClaimed(a) && a.GetLegalEntity() != to.GetLegalEntity():
		return errors.New("the account belongs to another legal entity")
	}
	a.Tenancy = &pb.Tenancy{Tag: t.GetTag(), Access: t.GetAccess(), First: !everClaimed(a), KeyRound: keyRound(r)}
	if a.Tenancy.BindTime = r.GetTime(); !everClaimed(a) {
		a.FirstClaimTime = r.GetTime()
	}
	if id := to.GetIamUserId(); id != "" {
		a.IamUserId, a.IamUser, a.Upstream.IamUserSecret = id, "", ""
		a.Upstream.Labels = maps.Collect(maps.All(a.GetUpstream().GetLabels()))
		a.Upstream.Labels[UserIDLabel] = id
	}
	a.LegalEntity = to.GetLegalEntity()
	setClaim(a, to.GetClaim(), to.GetUpstream().GetClaimLinkNamespace())
	return nil
}

func applyToTenancy(a *pb.Account, t *pb.Tenancy, r *pb.Record) error {
	switch e := r.GetAccount(); r.GetEvent() {
	case eventTakeStock:
		t.Baseline = proto.CloneOf(e.GetBaseline())
	case eventTag:
		t.Tagged = true
	case eventMove:
		t.OrganizationalUnit = e.GetOrganizationalUnit()
	case eventStoreKey:
		if !t.GetTagged() && !Customer(a) {
			return errors.New("the account is not tagged with its claim")
		}
		t.KeyId, t.KeyRound, a.IamUser, a.RotateCredentials = e.GetKeyId(), "", e.GetIamUser(), false
	case eventRotate:
		t.KeyRound, a.RotateCredentials = keyRound(r), true
	case eventSupply:
		if t.Access, t.BindTime = e.GetAccess(), e.GetAccount().GetTenancy().GetBindTime(); keyless(a) {
			t.KeyRound, a.RotateCredentials = "", false
		}
	case eventUnbind:
		if t.GetFirst() || e.GetLegalEntity() != "" {
			a.LegalEntity = e.GetLegalEntity()
		}
		fallthrough
	case eventUnlink:
		a.Tenancy = nil
		setClaim(a, "", "")
	case eventRelease:
		if Customer(a) || a.GetAwsAccountId() == "" {
			return errors.New("only an account of the organisation is cleaned")
		}
	case eventRemoveUser:
		t.UserRemoved, a.IamUser = true, ""
	case eventCutOff:
		t.CutOff = true
		for _, role := range e.GetResources() {
			t.DisabledRoles = append(t.DisabledRoles, role.GetId())
		}
	case eventSweep:
		if !t.GetTagged() {
			return errors.New("the account is not tagged with its claim")
		}
		// A list also grows when a listing that had failed works again.
		if e.GetResourceCount() >= t.GetSweepSize() && len(t.GetFailedScopes())+len(e.GetFailedScopes()) == 0 {
			t.Sweeps++
		}
		t.SweepDigest, t.SweepSize = e.GetDigest(), e.GetResourceCount()
		t.Scopes, t.FailedScopes = e.GetScopes(), e.GetFailedScopes()
	case eventLeaveSecret:
		t.SecretLeft = true
	case eventFindClean:
		// A full baseline has what earlier tenants left, so only a cleaning without one has judged that.
		a.Unswept = !e.GetThorough() || a.GetUnswept() && len(t.GetBaseline().GetRegions()) > 0
		t.Clean, t.Kept = true, e.GetResources()
	}
	return nil
}

// setClaim links the account to a claim, also in the Account format's fields. An empty id unlinks it.
func setClaim(a *pb.Account, id, namespace string) {
	a.Claim, a.Upstream.Claimed, a.Upstream.ClaimLink, a.Upstream.ClaimLinkNamespace = id, id != "", id, namespace
}

func applyEnding(a *pb.Account, r *pb.Record) error {
	switch r.GetEvent() {
	case eventReuse:
		if !a.GetTenancy().GetClean() {
			return errors.New("no listing has found the account clean")
		}
		a.Tenancy, a.Reused, a.OldKeys, a.RotateCredentials, a.RotateConsoleCredentials = nil, true, false, false, false
		a.CoolDownTime = r.GetAccount().GetCoolDownTime()
		setClaim(a, "", "")
	case eventQuarantine, eventFinishDelete:
		setClaim(a, "", "")
	case eventClose:
		if claimed(a) || Customer(a) || a.GetAwsAccountId() == "" {
			return errors.New("the account is claimed, a customer's, or not known to exist")
		}
	case eventRemoveOwn:
		a.OwnRemoved = true
	case eventIntendClose:
		a.CloseAsked = true
	case eventDelete:
		if claimed(a) && !Customer(a) || creationUnknown(a) {
			return errors.New("the account is claimed, or the outcome of its creation is not known")
		}
		a.Forget = r.GetAccount().GetForget()
	}
	return nil
}

func applySteering(a *pb.Account, r *pb.Record) {
	switch verbOf(r.GetEvent()) {
	case eventPause:
		a.Paused, a.PauseReason, a.PauseTime = true, r.GetAccount().GetReason(), cmp.Or(a.GetPauseTime(), r.GetTime())
	case eventResume:
		// StateTime is part of a test instance's client token, so a short pause keeps it. With a new token,
		// an instance that AWS does not list yet would be left running.
		now, paused := r.GetTime().AsTime(), a.GetPauseTime().AsTime()
		if a.GetPaused() && now.Sub(paused) >= organization.SettleTime {
			worked := max(0, paused.Sub(a.GetStateTime().AsTime()))
			a.StateTime = timestamppb.New(now.Add(-worked))
		}
		if a.Paused, a.PauseReason, a.PauseTime = false, "", nil; r.GetAccount().GetConfirmed() {
			delete(a.Upstream.Annotations, HoldAnnotation)
		}
	case eventRetry:
		if fsm.State(r.GetToState()) == InitializingRegions && !a.GetTestEnded() {
			a.TestListedTime = timestamppb.New(a.GetStateTime().AsTime().Add(organization.SettleTime))
		}
		retry(a)
		applyJudgement(a, r)
	}
}

func retry(a *pb.Account) {
	if c := a.GetCreation(); c != nil {
		c.Misses, c.Faults, c.RetryTime = 0, 0, nil
	}
	for _, q := range a.GetQuotas() {
		if quotaDenied(q) {
			q.Status, q.Detail, q.Asked = ToDo, "", false
		}
	}
	if t := a.GetTenancy(); t != nil {
		t.Sweeps, t.SweepDigest, t.Scopes, t.FailedScopes, t.CutOff = 0, "", nil, nil, false
	}
}

// applyJudgement takes a retry as a person's verdict on what was up for review.
func applyJudgement(a *pb.Account, r *pb.Record) {
	if a.GetProblem().GetKind() != needsJudgement {
		return
	}
	remove := r.GetAccount().GetConfirmed()
	if a.GetTenancy() == nil {
		if a.Unswept = false; !remove {
			return
		}
		a.Tenancy = &pb.Tenancy{Tag: claimTag(a.GetId(), keyRound(r))} // cleaning needs a tag
	}
	for _, resource := range a.GetProblem().GetResources() {
		if remove && !slices.Contains([]string{kindRegion, kindListing, kindTrustPolicy}, resource.GetKind()) {
			a.Tenancy.Rejected = append(a.Tenancy.Rejected, resource)
		} else {
			a.Tenancy.Accepted = append(a.Tenancy.Accepted, resource)
		}
	}
}
