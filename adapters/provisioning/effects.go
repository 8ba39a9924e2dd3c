package provisioning

import (
	"context"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Run runs an effect or a query of package account.
func (v *Visit) Run(ctx context.Context, effect fsm.Effect) (fsm.Result, error) {
	user, role := account.AdminUser(v.account), account.AccessRole(v.account)
	switch e := effect.(type) {
	case account.Query:
		return v.query(ctx, e)
	case account.CreateAccount:
		return answer(v.AWS.CreateAccount(ctx, e.Name, e.Email))
	case account.CreateCase:
		body := "Please add account " + v.account.GetAwsAccountId() +
			" to this organisation's support plan, and resolve this case once that is done."
		return answer(v.AWS.CreateCase(ctx, "Add account to the support plan "+e.Marker, body))
	case account.TryRegion:
		return answer(v.tryRegion(ctx, e.Region))
	case account.Move:
		return answer(v.move(ctx, e))
	case account.Remove:
		return answer(v.remove(ctx, e.Resources))
	case account.CutOff:
		// This and RemoveOwn may repeat at each poll. A result keeps the engine from taking that for a fight with another
		// writer.
		return answer(true, v.cutOff(ctx, e))
	case account.EnableRegion:
		return nil, v.change(ctx, func(m Member) error { return m.EnableRegion(ctx, e.Region) })
	case account.RequestQuota:
		return nil, v.change(ctx, func(m Member) error {
			return m.RequestQuota(ctx, e.Region, account.QuotaServices()[e.Code], e.Code, e.Value)
		})
	case account.SetUpAccess:
		return nil, v.setUpAccess(ctx)
	case account.SetTags:
		return nil, v.manage(ctx, func(id string) error { return v.AWS.Tag(ctx, id, e.Tags) })
	case account.Untag:
		return nil, v.manage(ctx, func(id string) error { return v.AWS.Untag(ctx, id) })
	case account.CloseAccount:
		return nil, v.manage(ctx, func(id string) error { return v.AWS.CloseAccount(ctx, id) })
	case account.MintKey:
		return nil, v.mintKey(ctx)
	case account.DeleteKey:
		return nil, v.change(ctx, func(m Member) error { return m.DeleteKey(ctx, user, e.ID) })
	case account.DeletePassword:
		return nil, v.change(ctx, func(m Member) error { return m.DeletePassword(ctx, user) })
	case account.DeleteSecret:
		return nil, v.deleteSecret(ctx)
	case account.RestoreTrust:
		return nil, v.wipe(ctx, func(m Member) error { return m.SetTrustPolicy(ctx, role, e.Policy) })
	case account.EndTest:
		return nil, v.endTest(ctx, e.Region)
	case account.RemoveOwn:
		return answer(true, v.removeOwn(ctx))
	}
	return nil, fmt.Errorf("there is no effect %T", effect)
}

func (v *Visit) setUpAccess(ctx context.Context) error {
	a := v.account
	if a.GetSts() {
		_, err := v.enter(ctx)
		return err
	}
	if a.GetByoc() && a.GetTenancy().GetAccess().GetByocSecret() != "" {
		customer, err := v.enterAsCustomer(ctx)
		if err != nil {
			return err
		}
		home, err := v.AWS.Home(ctx)
		if err != nil {
			return err
		}
		ensureRole := func(m Member) error { return m.EnsureRole(ctx, account.AccessRole(a), home.Caller) }
		if err := v.changeAs(ctx, customer, ensureRole); err != nil {
			return err
		}
	}
	return v.change(ctx, func(m Member) error { return m.EnsureUser(ctx, account.AdminUser(a)) })
}

func (v *Visit) marker(region string) string {
	return "purser-" + account.Digest(v.account.GetId(), region)
}

// tryRegion is idempotent: it finds an earlier try's instance by tag, and the client token covers an unlisted one.
func (v *Visit) tryRegion(ctx context.Context, region string) (id string, err error) {
	m, err := v.enter(ctx)
	if err != nil {
		return "", err
	}
	// AWS forgets an instance sooner than its token, so a retry or a resume takes a new one.
	token := account.Digest(v.marker(region), v.account.GetStateTime().AsTime().String())
	instances, err := m.Instances(ctx, region, v.marker(region))
	if err == nil && len(instances) == 0 {
		err = v.change(ctx, func(m Member) (err error) {
			id, err = m.RunInstance(ctx, region, v.marker(region), token)
			return err
		})
		instances = []Instance{{ID: id}}
	}
	if err == nil {
		err = v.terminate(ctx, m, region, instances)
	}
	if err != nil {
		return "", err
	}
	// Terminating an instance that AWS does not list yet succeeds and does nothing, so check the result.
	if instances, err = m.Instances(ctx, region, v.marker(region)); err != nil {
		return "", err
	}
	if len(instances) == 0 || slices.ContainsFunc(instances, func(i Instance) bool { return !i.Ended }) {
		return "", &account.Error{Class: account.Unavailable, Message: "AWS does not show the instance as terminated yet"}
	}
	return instances[len(instances)-1].ID, nil
}

func (v *Visit) endTest(ctx context.Context, region string) error {
	m, err := v.enterToLeave(ctx)
	if err != nil {
		return err
	}
	instances, err := m.Instances(ctx, region, v.marker(region))
	if err != nil {
		return err
	}
	return v.terminate(ctx, m, region, instances)
}

func (v *Visit) terminate(ctx context.Context, m Member, region string, instances []Instance) (err error) {
	for _, instance := range instances {
		if err == nil && !instance.Ended {
			err = v.removeAs(ctx, m, &pb.AwsResource{Kind: account.KindInstance, Region: region, Id: instance.ID})
		}
	}
	return err
}

func (v *Visit) removeAs(ctx context.Context, m Member, resource *pb.AwsResource) error {
	return v.changeAs(ctx, m, func(m Member) error { return m.Remove(ctx, resource) })
}

func (v *Visit) move(ctx context.Context, e account.Move) (unit string, err error) {
	err = v.manage(ctx, func(id string) error {
		if unit, err = v.AWS.Unit(ctx, e.Base, e.Name); err == nil && unit == "" {
			unit, err = v.AWS.CreateUnit(ctx, e.Base, e.Name)
		}
		if err != nil {
			return err
		}
		parent, err := v.AWS.Parent(ctx, id)
		if err != nil || parent == unit {
			return err
		}
		return v.AWS.Move(ctx, id, parent, unit)
	})
	return unit, err
}

func (v *Visit) removeOwn(ctx context.Context) error {
	a := v.account
	m, err := v.enterToLeave(ctx)
	if err == nil && account.OwnsUser(a) {
		err = v.removeAs(ctx, m, &pb.AwsResource{Kind: account.KindUser, Name: account.AdminUser(a)})
	}
	if err == nil && a.GetByoc() && a.GetIamUserId() != "" {
		err = v.removeAs(ctx, m, &pb.AwsResource{Kind: account.KindRole, Name: account.AccessRole(a)})
	}
	return err
}

// enterToLeave prefers a customer's keys, since a role loses its rights while it removes itself.
func (v *Visit) enterToLeave(ctx context.Context) (Member, error) {
	if v.account.GetTenancy().GetAccess().GetByocSecret() == "" || v.account.GetSts() {
		return v.enter(ctx)
	}
	m, err := v.enterAsCustomer(ctx)
	if class := account.AsError(err).Class; err != nil && (class == "" || class == account.BadCredentials) {
		return v.enter(ctx)
	}
	return m, err
}
