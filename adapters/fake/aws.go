package fake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
)

// ManagementAccount is the id of the fake organisation's management account.
const ManagementAccount = "100000000000"

// AWS is an organisation, and the accounts of customers. A test uses its fields and methods to
// arrange and inspect the world. The Cluster of a Call to AWS is the account's id.
type AWS struct {
	Delays
	// Limit is the organisation's quota of accounts, and CloseQuota how many it may still close.
	Limit, CloseQuota int
	// CreationFailures are the reasons with which the next creations fail.
	CreationFailures []string
	// SecondAccounts lets a second request with the same email succeed, as moto does.
	SecondAccounts bool
	// QuotaVerdicts is the final status of each code's requests, APPROVED by default. "" means no such quota.
	QuotaVerdicts map[string]string
	// Refuse, if set, may fail a call with an AWS error.
	Refuse func(Call) error
	// Excesses lists each call that went past one of AWS's limits.
	Excesses []string
	// Premature lists each removal that came too early. Only another failure should cause one.
	Premature []string

	env       Env
	accounts  []*AWSAccount
	creations []*creation
	cases     []supportCase
	units     map[string]string
	// allowance is when the bucket of CreateAccount calls is full again.
	allowance time.Time
	serial    int
}

// Delays are how long AWS takes.
type Delays struct {
	// Listing is how long a new item is missing from lists, and Unusable how long a new account denies its role.
	Creation, Listing, Unusable, Region, Quota, Case, Termination, Closing, VolumeDeletion time.Duration
}

type creation struct {
	account.Creation
	email     string
	requested time.Time
}

type supportCase struct {
	id, subject string
	opened      time.Time
}

// NewAWS returns an organisation that has only its management account.
func NewAWS(env Env) *AWS {
	w := &AWS{Limit: 100_000, CloseQuota: 250, env: env, units: map[string]string{}, QuotaVerdicts: map[string]string{}}
	w.Delays = Delays{
		Creation: 30 * time.Second, Listing: 5 * time.Second, Unusable: time.Minute, Region: 10 * time.Minute,
		Quota: 15 * time.Minute, Case: time.Hour, Termination: 40 * time.Second, Closing: 2 * time.Minute,
	}
	w.AddAccount(ManagementAccount, true)
	return w
}

// AddAccount adds a long-established account: a member of the organisation, or a customer's.
func (w *AWS) AddAccount(id string, member bool) *AWSAccount {
	a := &AWSAccount{ID: id, Name: "old-" + id, Email: id + "@example.com", Member: member, Parent: "r-root"}
	a.aws, a.regions = w, map[string]time.Time{}
	if w.accounts = append(w.accounts, a); member {
		a.AddRole("OrganizationAccountAccessRole", trusting(ManagementAccount))
	}
	return a
}

// Accounts returns all, oldest first.
func (w *AWS) Accounts() []*AWSAccount {
	w.finishCreations()
	return slices.Clip(w.accounts)
}

// Account returns the account with this id, or nil.
func (w *AWS) Account(id string) *AWSAccount {
	return find(w.Accounts(), func(a *AWSAccount) bool { return a.ID == id })
}

// Cases returns the subject of each support case.
func (w *AWS) Cases() (subjects []string) {
	for _, c := range w.cases {
		subjects = append(subjects, c.subject)
	}
	return subjects
}

// Creating reports whether a creation is in progress.
func (w *AWS) Creating() bool { return w.inProgress() > 0 }

// Organization returns AWS as Purser calls it.
func (w *AWS) Organization() provisioning.Organization { return organization{w} }

func find[T any](items []*T, is func(*T) bool) *T {
	if i := slices.IndexFunc(items, is); i >= 0 {
		return items[i]
	}
	return nil
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func (w *AWS) newID(prefix string) string {
	w.serial++
	return fmt.Sprintf("%s%04d", prefix, w.serial)
}

func (w *AWS) past(t time.Time, delay time.Duration) bool { return !w.env.Now().Before(t.Add(delay)) }

func refusal(class account.Class, code string) error {
	return &account.Error{Class: class, Code: code, Message: code}
}

func (w *AWS) excess(class account.Class, code, what string) error {
	w.Excesses = append(w.Excesses, what)
	return refusal(class, code)
}

// ask runs one call. An injected fault looks like a broken connection.
func ask[T any](w *AWS, call Call, run func() (T, error)) (answer T, err error) {
	err = w.env.Do(call, func() (err error) {
		if w.finishCreations(); w.Refuse != nil {
			err = w.Refuse(call)
		}
		if err == nil {
			answer, err = run()
		}
		return err
	})
	if errors.Is(err, errInjected) {
		var none T
		return none, &account.Error{Class: account.Unavailable, Message: err.Error()}
	}
	return answer, err
}

func (w *AWS) finishCreations() {
	for _, c := range w.creations {
		if c.State != account.CreationInProgress || !w.past(c.requested, w.Creation) {
			continue
		}
		members := where(w.accounts, func(a *AWSAccount) bool { return a.Member })
		switch c.State = account.CreationFailed; {
		case len(w.CreationFailures) > 0:
			c.Reason, w.CreationFailures = w.CreationFailures[0], w.CreationFailures[1:]
		case len(members) >= w.Limit:
			c.Reason = "ACCOUNT_LIMIT_EXCEEDED"
		case !w.SecondAccounts && find(members, func(a *AWSAccount) bool { return a.Email == c.email }) != nil:
			c.Reason = "EMAIL_ALREADY_EXISTS"
		default:
			a := w.AddAccount(w.newID("00000000"), true)
			a.Name, a.Email, a.born = c.Name, c.email, c.requested.Add(w.Creation)
			c.State, c.AccountID = account.CreationSucceeded, a.ID
		}
	}
}

func (w *AWS) inProgress() int {
	w.finishCreations()
	return len(where(w.creations, func(c *creation) bool { return c.State == account.CreationInProgress }))
}

type organization struct{ *AWS }

func orgCall(name string, write bool) Call {
	return Call{Cluster: ManagementAccount, Name: name, Write: write}
}

// about runs an Organizations call about one member account.
func about[T any](o organization, id, name string, write bool, run func(*AWSAccount) (T, error)) (T, error) {
	return ask(o.AWS, Call{Cluster: id, Name: name, Write: write}, func() (none T, err error) {
		if a := o.Account(id); a != nil && a.Member {
			return run(a)
		}
		return none, refusal(account.Refused, "AccountNotFoundException")
	})
}

func (o organization) change(id, name string, run func(*AWSAccount) error) error {
	_, err := about(o, id, name, true, func(a *AWSAccount) (bool, error) { return true, run(a) })
	return err
}

func (o organization) Home(context.Context) (provisioning.Home, error) {
	return ask(o.AWS, orgCall("DescribeOrganization", false), func() (provisioning.Home, error) {
		return provisioning.Home{Caller: ManagementAccount, Management: ManagementAccount}, nil
	})
}

func (o organization) Members(context.Context) ([]account.Member, error) {
	return ask(o.AWS, orgCall("ListAccounts", false), func() (members []account.Member, err error) {
		for _, a := range o.accounts {
			if a.Member && o.past(a.born, o.Listing) {
				members = append(members, account.Member{ID: a.ID, Name: a.Name, Email: a.Email})
			}
		}
		return members, nil
	})
}

func (o organization) Creations(context.Context) ([]account.Creation, error) {
	return ask(o.AWS, orgCall("ListCreateAccountStatus", false), func() (creations []account.Creation, err error) {
		for _, c := range o.creations {
			if c.State != account.CreationFailed && o.past(c.requested, o.Listing) {
				creations = append(creations, c.Creation)
			}
		}
		return creations, nil
	})
}

func (o organization) Creation(_ context.Context, requestID string) (account.Creation, error) {
	return ask(o.AWS, orgCall("DescribeCreateAccountStatus", false), func() (none account.Creation, err error) {
		if c := find(o.creations, func(c *creation) bool { return c.ID == requestID }); c != nil {
			return c.Creation, nil
		}
		return none, nil
	})
}

func (o organization) CreateAccount(_ context.Context, name, email string) (account.Creation, error) {
	const atOnce, every, burst = 5, 10 * time.Second, 3
	return ask(o.AWS, orgCall("CreateAccount", true), func() (none account.Creation, err error) {
		now := o.env.Now()
		switch {
		case now.Before(o.allowance.Add(-(burst - 1) * every)):
			return none, o.excess(account.Throttled, "TooManyRequestsException", "CreateAccount too fast")
		case o.inProgress() >= atOnce:
			return none, o.excess(account.Throttled, "TooManyRequestsException", "a sixth creation at once")
		}
		o.allowance = slices.MaxFunc([]time.Time{o.allowance, now}, time.Time.Compare).Add(every)
		started := account.Creation{ID: o.newID("car-"), Name: name, State: account.CreationInProgress}
		o.creations = append(o.creations, &creation{Creation: started, email: email, requested: now})
		return started, nil
	})
}

func (o organization) Standing(_ context.Context, id string) (string, error) {
	return about(o, id, "DescribeAccount", false, func(a *AWSAccount) (string, error) { return a.Standing(), nil })
}

func (o organization) CloseAccount(_ context.Context, id string) error {
	const atOnce = 3
	return o.change(id, "CloseAccount", func(a *AWSAccount) error {
		closing := where(o.accounts, func(a *AWSAccount) bool { return a.Standing() == account.StandingClosing })
		switch {
		case !a.closed.IsZero():
			return refusal(account.Refused, "AccountAlreadyClosedException")
		case len(closing) >= atOnce:
			return o.excess(account.Refused, "CLOSE_ACCOUNT_REQUESTS_LIMIT_EXCEEDED", "a fourth closing at once")
		case o.CloseQuota == 0:
			return refusal(account.Refused, "CLOSE_ACCOUNT_QUOTA_EXCEEDED")
		}
		o.CloseQuota--
		a.Close()
		return nil
	})
}

func (o organization) Tags(_ context.Context, id string) (account.Tags, error) {
	return about(o, id, "ListTagsForResource", false, func(a *AWSAccount) (account.Tags, error) { return a.Tags, nil })
}

func (o organization) Tag(_ context.Context, id string, tags account.Tags) error {
	return o.change(id, "TagResource", func(a *AWSAccount) error {
		if a.Tags.Claim = tags.Claim; tags.LegalEntity != "" {
			a.Tags.LegalEntity = tags.LegalEntity
		}
		return nil
	})
}

func (o organization) Untag(_ context.Context, id string) error {
	return o.change(id, "UntagResource", func(a *AWSAccount) error { a.Tags.Claim = ""; return nil })
}

func (o organization) Unit(_ context.Context, base, name string) (string, error) {
	call := orgCall("ListOrganizationalUnitsForParent", false)
	return ask(o.AWS, call, func() (string, error) { return o.units[base+"/"+name], nil })
}

func (o organization) CreateUnit(_ context.Context, base, name string) (string, error) {
	return ask(o.AWS, orgCall("CreateOrganizationalUnit", true), func() (string, error) {
		if o.units[base+"/"+name] != "" {
			return "", refusal(account.Refused, "DuplicateOrganizationalUnitException")
		}
		o.units[base+"/"+name] = o.newID("ou-")
		return o.units[base+"/"+name], nil
	})
}

func (o organization) Parent(_ context.Context, id string) (string, error) {
	return about(o, id, "ListParents", false, func(a *AWSAccount) (string, error) { return a.Parent, nil })
}

func (o organization) Move(_ context.Context, id, from, to string) error {
	return o.change(id, "MoveAccount", func(a *AWSAccount) error {
		if a.Parent != from {
			return refusal(account.Refused, "SourceParentNotFoundException")
		}
		a.Parent = to
		return nil
	})
}

func (o organization) FindCase(_ context.Context, marker string) (string, error) {
	return ask(o.AWS, orgCall("DescribeCases", false), func() (string, error) {
		for _, c := range o.cases {
			if strings.Contains(c.subject, marker) && o.past(c.opened, o.Listing) {
				return c.id, nil
			}
		}
		return "", nil
	})
}

func (o organization) CreateCase(_ context.Context, subject, _ string) (string, error) {
	return ask(o.AWS, orgCall("CreateCase", true), func() (string, error) {
		o.cases = append(o.cases, supportCase{id: o.newID("case-"), subject: subject, opened: o.env.Now()})
		return o.cases[len(o.cases)-1].id, nil
	})
}

func (o organization) CaseStatus(_ context.Context, id string) (string, error) {
	return ask(o.AWS, orgCall("DescribeCases", false), func() (string, error) {
		switch i := slices.IndexFunc(o.cases, func(c supportCase) bool { return c.id == id }); {
		case i < 0:
			return "", refusal(account.Refused, "CaseIdNotFound")
		case o.past(o.cases[i].opened, o.Case):
			return "resolved", nil
		}
		return "opened", nil
	})
}

func (o organization) Enter(access provisioning.Access) provisioning.Member {
	return &member{o.AWS, access, nil}
}
