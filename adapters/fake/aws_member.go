package fake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

var (
	defaultRegions = []string{"eu-west-1", "us-east-1"}
	optInRegions   = []string{
		"af-south-1", "ap-east-1", "ap-south-2", "ca-west-1", "eu-south-1", "eu-south-2", "il-central-1", "me-south-1",
	}
	// kinds has one of each sort that the machine treats differently.
	kinds = []account.Kind{
		{Name: account.KindUser, Service: "iam", Global: true, Stage: account.StageAccess},
		{Name: account.KindOIDCProvider, Service: "iam", Global: true, Stage: account.StageAccess},
		{Name: account.KindSAMLProvider, Service: "iam", Global: true, Stage: account.StageAccess},
		{Name: account.KindStack, Service: "cloudformation", Stage: account.StageMakers},
		{Name: account.KindScalingGroup, Service: "autoscaling", Stage: account.StageMakers, Respawns: true},
		{Name: account.KindInstance, Service: "ec2", After: []string{account.KindScalingGroup}},
		{Name: account.KindVolume, Service: "ec2", After: []string{account.KindInstance}},
		{Name: account.KindImage, Service: "ec2"},
		{Name: account.KindSnapshot, Service: "ec2", After: []string{account.KindImage}},
		{Name: account.KindEndpointService, Service: "ec2"},
		{Name: account.KindBucket, Service: "s3", Global: true},
		{Name: account.KindHostedZone, Service: "route53", Global: true},
		{Name: account.KindRole, Service: "iam", Global: true, Stage: account.StageLast},
		{Name: account.KindOther, Service: "tag"},
	}
	// holders maps a kind of resource to the kind that blocks its removal.
	holders = map[string]string{account.KindVolume: account.KindInstance, account.KindSnapshot: account.KindImage}
)

// member is a session. Once it has begun, a change to its role's trust policy does not end it.
type member struct {
	*AWS
	access provisioning.Access
	inside *AWSAccount
}

func (m *member) signIn() error {
	if m.access.RoleARN == "" {
		if m.inside = find(m.accounts, func(a *AWSAccount) bool { return a.Accepts(m.access.Key) }); m.inside == nil {
			return refusal(account.BadCredentials, "InvalidClientTokenId")
		}
		return nil
	}
	a := m.Account(m.access.AccountID)
	if a == nil || a.Unreachable || !a.closed.IsZero() || !m.past(a.born, m.Unusable) {
		return refusal(account.Denied, "AccessDenied")
	}
	if m.inside != nil {
		return nil
	}
	role := a.Find(account.KindRole, m.access.RoleARN[strings.LastIndex(m.access.RoleARN, "/")+1:])
	if role == nil || !strings.Contains(role.Trust, ManagementAccount) || role.ExternalID != m.access.ExternalID {
		return refusal(account.Denied, "AccessDenied")
	}
	m.inside = m.Account(cmp.Or(a.LeadsTo, a.ID))
	return nil
}

func within[T any](m *member, name string, write bool, run func(*AWSAccount) (T, error)) (T, error) {
	id := m.access.AccountID
	if m.inside != nil {
		id = m.inside.ID
	}
	return ask(m.AWS, Call{Cluster: id, Name: name, Write: write}, func() (none T, err error) {
		if err := m.signIn(); err != nil {
			return none, err
		}
		return run(m.inside)
	})
}

func (m *member) change(name string, run func(*AWSAccount) error) error {
	_, err := within(m, name, true, func(a *AWSAccount) (bool, error) { return true, run(a) })
	return err
}

func (m *member) Caller(context.Context) (string, error) {
	return within(m, "GetCallerIdentity", false, func(a *AWSAccount) (string, error) { return a.ID, nil })
}

func (a *AWSAccount) optInStatus(region string) string {
	switch asked, ok := a.regions[region]; {
	case slices.Contains(defaultRegions, region):
		return "ENABLED_BY_DEFAULT"
	case !slices.Contains(optInRegions, region):
		return account.RegionUnknown
	case !ok:
		return "DISABLED"
	case a.aws.past(asked, a.aws.Region):
		return account.RegionEnabled
	}
	return account.RegionEnabling
}

func (a *AWSAccount) regionsThatAre(status string) []string {
	return where(slices.Sorted(maps.Keys(a.regions)), func(region string) bool { return a.optInStatus(region) == status })
}

func (m *member) Regions(context.Context) ([]string, error) {
	return within(m, "DescribeRegions", false, func(a *AWSAccount) ([]string, error) {
		return slices.Concat(defaultRegions, a.regionsThatAre(account.RegionEnabled)), nil
	})
}

func (m *member) OptInStatus(_ context.Context, region string) (string, error) {
	return within(m, "GetRegionOptStatus", false, func(a *AWSAccount) (string, error) {
		return a.optInStatus(region), nil
	})
}

func (m *member) EnableRegion(_ context.Context, region string) error {
	const atOnce = 6
	return m.change("EnableRegion "+region, func(a *AWSAccount) error {
		switch status := a.optInStatus(region); {
		case status == account.RegionUnknown:
			return refusal(account.Refused, "ValidationException")
		case status != "DISABLED":
			return nil
		case len(a.regionsThatAre(account.RegionEnabling)) >= atOnce:
			return m.excess(account.Throttled, "TooManyRequestsException", "a seventh opt-in at once")
		}
		a.regions[region] = m.env.Now()
		return nil
	})
}

func (m *member) EnsureUser(_ context.Context, name string) error {
	return m.change("CreateUser", func(a *AWSAccount) error {
		if a.Find(account.KindUser, name) == nil {
			a.Add(account.KindUser, "", name)
		}
		return nil
	})
}

func (m *member) EnsureRole(_ context.Context, name, trustedAccount string) error {
	return m.change("CreateRole", func(a *AWSAccount) error {
		if a.Find(account.KindRole, name) == nil {
			a.AddRole(name, trusting(trustedAccount))
		}
		return nil
	})
}

func (t *Thing) login() (login account.Login) {
	if t == nil {
		return login
	}
	for _, key := range t.Keys {
		login.KeyIDs = append(login.KeyIDs, key.ID)
	}
	login.Password = t.Password
	return login
}

func (m *member) Login(_ context.Context, user string) (account.Login, error) {
	return within(m, "ListAccessKeys", false, func(a *AWSAccount) (account.Login, error) {
		return a.Find(account.KindUser, user).login(), nil
	})
}

func (m *member) CreateKey(_ context.Context, name string) (provisioning.Key, error) {
	return within(m, "CreateAccessKey", true, func(a *AWSAccount) (none provisioning.Key, err error) {
		switch user := a.Find(account.KindUser, name); {
		case user == nil:
			return none, refusal(account.Refused, "NoSuchEntity")
		case len(user.Keys) >= 2:
			return none, m.excess(account.Refused, "LimitExceeded", "a third key")
		default:
			return a.AddKey(user), nil
		}
	})
}

func (m *member) changeUser(call, name string, run func(*Thing)) error {
	return m.change(call, func(a *AWSAccount) error {
		if user := a.Find(account.KindUser, name); user != nil {
			run(user)
		}
		return nil
	})
}

func (m *member) DeleteKey(_ context.Context, name, id string) error {
	return m.changeUser("DeleteAccessKey", name, func(user *Thing) {
		user.Keys = slices.DeleteFunc(user.Keys, func(key provisioning.Key) bool { return key.ID == id })
	})
}

func (m *member) DeletePassword(_ context.Context, name string) error {
	return m.changeUser("DeleteLoginProfile", name, func(user *Thing) { user.Password = false })
}

func kindOf(name string) account.Kind {
	if i := slices.IndexFunc(kinds, func(k account.Kind) bool { return k.Name == name }); i >= 0 {
		return kinds[i]
	}
	return kindOf(account.KindOther)
}

func (organization) Kinds() []account.Kind { return slices.Clone(kinds) }

var accountID = regexp.MustCompile(`[0-9]{12}`)

func (t *Thing) item() *account.Item {
	item := &account.Item{
		AwsResource: &pb.AwsResource{Kind: kindOf(t.Kind).Name, Region: t.Region, Id: t.ID, Name: t.Name},
		Removing:    !t.removed.IsZero(), Deployed: t.Deployed, Trusts: accountID.FindAllString(t.Trust, -1),
	}
	if !t.Created.IsZero() {
		item.CreateTime = timestamppb.New(t.Created)
	}
	if kindOf(t.Kind).Service == "iam" {
		item.Digest = account.Digest(t.Trust, fmt.Sprint(t.login()))
	}
	for _, member := range t.Members {
		item.Members = append(item.Members, account.Reference{Service: kindOf(member.Kind).Service, ID: member.ID})
	}
	return item
}

func (m *member) List(_ context.Context, region, kind string) ([]*account.Item, error) {
	call := strings.TrimSuffix("list "+kind+" in "+region, " in ")
	return within(m, call, false, func(a *AWSAccount) (found []*account.Item, err error) {
		for _, t := range a.Things() {
			if of := kindOf(t.Kind); of.Name == kind && (t.Region == region || of.Global) {
				found = append(found, t.item())
			}
		}
		return found, nil
	})
}

func (m *member) TrustPolicy(_ context.Context, name string) (string, error) {
	return within(m, "GetRole", false, func(a *AWSAccount) (string, error) {
		return cmp.Or(a.Find(account.KindRole, name), &Thing{}).Trust, nil
	})
}

func (m *member) changeRole(call, name string, run func(*Thing)) error {
	return m.change(call, func(a *AWSAccount) error {
		if role := a.Find(account.KindRole, name); role != nil {
			run(role)
		}
		return nil
	})
}

func (m *member) DisableRole(_ context.Context, name string) error {
	return m.changeRole("disable role", name, func(role *Thing) { role.Trust = "trusts nobody" })
}

func (m *member) DenySessions(_ context.Context, name string, before time.Time) error {
	return m.changeRole("deny sessions", name, func(role *Thing) { role.DeniedBefore = before })
}

func (m *member) SetTrustPolicy(_ context.Context, name, policy string) error {
	return m.change("UpdateAssumeRolePolicy", func(a *AWSAccount) error {
		role := a.Find(account.KindRole, name)
		if role == nil {
			return refusal(account.Refused, "NoSuchEntity")
		}
		role.Trust = policy
		return nil
	})
}

func (m *member) Remove(_ context.Context, r *pb.AwsResource) error {
	return m.change("remove "+r.GetKind(), func(a *AWSAccount) error {
		t := find(a.Things(), func(t *Thing) bool {
			same := t.ID == r.GetId() || t.Name != "" && t.Name == r.GetName()
			return t.Kind == r.GetKind() && same && m.past(t.made, m.Listing)
		})
		holds := func(other *Thing) bool { return other.Kind == holders[t.Kind] && other.Region == t.Region }
		switch {
		case t == nil:
		case !t.removed.IsZero() && t.Kind == account.KindVolume:
			m.Premature = append(m.Premature, "a volume that is being deleted")
			return refusal(account.Refused, "IncorrectState")
		case !t.removed.IsZero():
		case t.Stuck:
			return refusal(account.Denied, "AccessDenied")
		case slices.ContainsFunc(a.Things(), holds):
			m.Premature = append(m.Premature, "a "+t.Kind+" that is in use")
			return &account.Error{Class: account.Refused, Code: "InUse", Message: "InUse", Busy: true}
		default:
			a.remove(t)
		}
		return nil
	})
}

// remove takes the thing's members with it. An Auto Scaling group replaces an instance that goes by itself.
func (a *AWSAccount) remove(t *Thing) {
	delay := map[string]time.Duration{account.KindInstance: a.aws.Termination, account.KindVolume: a.aws.VolumeDeletion}
	if t.removed = a.aws.env.Now().Add(delay[t.Kind]); t.Kind != account.KindInstance && delay[t.Kind] == 0 {
		a.Delete(t)
	}
	for _, member := range where(t.Members, func(member *Thing) bool { return member.removed.IsZero() }) {
		a.remove(member)
	}
	for _, group := range a.Things() {
		if group.Kind == account.KindScalingGroup && slices.Contains(group.Members, t) {
			group.Members = append(group.Members, a.Add(t.Kind, t.Region, ""))
		}
	}
}

func (m *member) RunInstance(_ context.Context, region, marker, token string) (string, error) {
	return within(m, "RunInstances", true, func(a *AWSAccount) (string, error) {
		if !strings.HasPrefix(a.optInStatus(region), account.RegionEnabled) {
			return "", refusal(account.BadCredentials, "AuthFailure")
		}
		t := find(a.things, func(t *Thing) bool { return t.token == token })
		if t == nil {
			t = a.Add(account.KindInstance, region, "")
			t.marker, t.token, t.made = marker, token, m.env.Now()
		}
		return t.ID, nil
	})
}

func (m *member) Instances(_ context.Context, region, marker string) ([]provisioning.Instance, error) {
	return within(m, "DescribeInstances", false, func(a *AWSAccount) (found []provisioning.Instance, err error) {
		for _, t := range a.things {
			if t.marker == marker && t.Region == region && m.past(t.made, m.Listing) {
				found = append(found, provisioning.Instance{ID: t.ID, Ended: !t.removed.IsZero()})
			}
		}
		return found, nil
	})
}

func (m *member) verdict(code string) string {
	if verdict, ok := m.QuotaVerdicts[code]; ok {
		return verdict
	}
	return "APPROVED"
}

func (m *member) Quota(_ context.Context, region, _, code string) (account.QuotaStatus, error) {
	const standard, applying = 5, time.Minute
	return within(m, "GetServiceQuota", false, func(a *AWSAccount) (account.QuotaStatus, error) {
		status := account.QuotaStatus{Applied: standard, Unknown: m.verdict(code) == ""}
		for _, q := range a.quotas {
			if q.region != region || q.code != code {
				continue
			}
			status.Request = account.QuotaRequest{ID: q.id, Status: "PENDING", Value: float64(q.value), Updated: q.asked}
			if m.past(q.asked, m.Delays.Quota) {
				status.Request.Status, status.Request.Updated = q.verdict, q.asked.Add(m.Delays.Quota)
			}
			if q.verdict == "APPROVED" && m.past(q.asked, m.Delays.Quota+applying) {
				status.Applied = float64(q.value)
			}
		}
		return status, nil
	})
}

func (m *member) RequestQuota(_ context.Context, region, _, code string, value int64) error {
	const inAccount, inRegion = 20, 2
	return m.change("RequestServiceQuotaIncrease", func(a *AWSAccount) error {
		open := where(a.quotas, func(q quotaRequest) bool { return !m.past(q.asked, m.Delays.Quota) })
		here := where(open, func(q quotaRequest) bool { return q.region == region })
		switch {
		case m.verdict(code) == "":
			return refusal(account.Refused, "NoSuchResourceException")
		case slices.ContainsFunc(here, func(q quotaRequest) bool { return q.code == code }):
			return nil
		case len(open) >= inAccount || len(here) >= inRegion:
			return m.excess(account.Refused, "QuotaExceededException", "too many open quota requests")
		}
		a.quotas = append(a.quotas, quotaRequest{m.newID("request-"), region, code, m.verdict(code), value, m.env.Now()})
		return nil
	})
}
