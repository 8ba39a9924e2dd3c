// Package aws holds the one contract that the fake AWS and the real adapter both keep.
package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

const region = lab.MotoRegion

// backend is an organisation, with what a test needs besides Purser's own calls.
type backend struct {
	provisioning.Organization
	management, root string
	// pass lets time go by, where that is the test's to do.
	pass func()
	// moveIn gives an account one thing of each kind, apart from the missing ones.
	moveIn  func(accountID string) error
	missing []string
	// crashing has the kinds whose second removal the backend cannot answer.
	crashing []string
	// failing runs a call, and reports whether a fault was injected into it.
	failing func(call func()) bool
}

type contract struct {
	backend
	t   *testing.T
	ctx context.Context
}

func (c contract) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func got[T any](value T, err error) func(contract) T {
	return func(c contract) T {
		c.t.Helper()
		c.must(err)
		return value
	}
}

func (c contract) check(holds bool, format string, args ...any) {
	c.t.Helper()
	if !holds {
		c.t.Errorf(format, args...)
	}
}

func (c contract) until(what string, holds func() bool) {
	c.t.Helper()
	c.must(lab.Eventually(c.ctx, func() error {
		if c.pass(); !holds() {
			return errors.New("never: " + what)
		}
		return nil
	}))
}

func runContract(t *testing.T, b backend) {
	c := contract{b, t, t.Context()}
	id := c.createAccount()
	m := c.Enter(provisioning.Access{AccountID: id, RoleARN: "arn:aws:iam::" + id + ":role/OrganizationAccountAccessRole"})
	c.check(got(m.Caller(c.ctx))(c) == id, "the role does not lead into the account")
	for _, part := range []struct {
		name string
		run  func(contract, string, provisioning.Member)
	}{
		{"tags", contract.tags}, {"units", contract.units}, {"cases", contract.cases}, {"keys", contract.keys},
		{"roles", contract.roles}, {"test instance", contract.instance}, {"removal", contract.removal},
		{"closing", contract.closing},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(contract{b, t, t.Context()}, id, m) })
	}
}

func (c contract) createAccount() (id string) {
	home := got(c.Home(c.ctx))(c)
	c.check(home == provisioning.Home{Caller: c.management, Management: c.management}, "home is %+v", home)
	request := got(c.CreateAccount(c.ctx, "one", "one@example.com"))(c).ID
	c.until("the account is made", func() bool {
		creation := got(c.Creation(c.ctx, request))(c)
		id = creation.AccountID
		return creation.State == account.CreationSucceeded
	})
	c.pass()
	c.check(slices.Contains(got(c.Members(c.ctx))(c), account.Member{ID: id, Name: "one", Email: "one@example.com"}),
		"it is not listed by its email")
	c.check(slices.ContainsFunc(got(c.Creations(c.ctx))(c), func(r account.Creation) bool {
		return r.Name == "one" && r.AccountID == id
	}), "its request is not listed by its name")
	c.check(got(c.Creation(c.ctx, "car-00000000"))(c).ID == "", "an unknown request is known")
	return id
}

func (c contract) tags(id string, _ provisioning.Member) {
	c.check(got(c.Tags(c.ctx, id))(c) == account.Tags{}, "a new account has tags")
	both := account.Tags{Claim: "c1@token", LegalEntity: "acme"}
	c.must(errors.Join(c.Tag(c.ctx, id, both), c.Tag(c.ctx, id, both)))
	c.check(got(c.Tags(c.ctx, id))(c) == both, "the tags are not there")
	c.must(errors.Join(c.Untag(c.ctx, id), c.Untag(c.ctx, id)))
	c.check(got(c.Tags(c.ctx, id))(c) == account.Tags{LegalEntity: "acme"}, "the wrong tag went")
}

func (c contract) units(id string, _ provisioning.Member) {
	c.check(got(c.Unit(c.ctx, c.root, "acme"))(c) == "", "there is an OU already")
	unit := got(c.CreateUnit(c.ctx, c.root, "acme"))(c)
	c.check(got(c.Unit(c.ctx, c.root, "acme"))(c) == unit && got(c.Unit(c.ctx, c.root, "other"))(c) == "",
		"the OU is not found by its name")
	c.must(c.Move(c.ctx, id, got(c.Parent(c.ctx, id))(c), unit))
	c.check(got(c.Parent(c.ctx, id))(c) == unit, "the account has not moved")
}

func (c contract) cases(string, provisioning.Member) {
	id := got(c.CreateCase(c.ctx, "Please [marker 1]", "Thank you"))(c)
	c.until("the case is resolved", func() bool { return got(c.CaseStatus(c.ctx, id))(c) == "resolved" })
	c.check(got(c.FindCase(c.ctx, "[marker 1]"))(c) == id, "a resolved case is not found by its marker")
	c.check(got(c.FindCase(c.ctx, "[marker 2]"))(c) == "", "another marker finds it")
}

func (c contract) keys(id string, m provisioning.Member) {
	c.check(len(got(m.Login(c.ctx, "admin"))(c).KeyIDs) == 0, "a user who does not exist has keys")
	c.must(errors.Join(m.EnsureUser(c.ctx, "admin"), m.EnsureUser(c.ctx, "admin")))
	first, second := got(m.CreateKey(c.ctx, "admin"))(c), got(m.CreateKey(c.ctx, "admin"))(c)
	c.check(fmt.Sprint(first) == first.ID, "a key prints its secret")
	_, err := m.CreateKey(c.ctx, "admin")
	c.check(account.HasCode(err, "LimitExceeded"), "a third key gives %v", err)
	c.check(got(c.Enter(provisioning.Access{AccountID: id, Key: second}).Caller(c.ctx))(c) == id,
		"a key does not lead into its account")
	c.must(errors.Join(m.DeleteKey(c.ctx, "admin", first.ID), m.DeleteKey(c.ctx, "admin", first.ID),
		m.DeletePassword(c.ctx, "admin")))
	login := got(m.Login(c.ctx, "admin"))(c)
	c.check(!login.Password && slices.Equal(login.KeyIDs, []string{second.ID}), "the user has %+v", login)
}

func (c contract) roles(_ string, m provisioning.Member) {
	trust := func(role string) string { return got(m.TrustPolicy(c.ctx, role))(c) }
	c.must(errors.Join(m.EnsureRole(c.ctx, "ours", c.management), m.EnsureRole(c.ctx, "ours", c.management),
		m.EnsureRole(c.ctx, "theirs", "999999999999")))
	ours, theirs := trust("ours"), trust("theirs")
	c.check(ours != "" && ours != theirs && trust("none") == "", "the policies are %q and %q", ours, theirs)
	c.must(m.SetTrustPolicy(c.ctx, "theirs", ours))
	c.check(trust("theirs") == ours, "a policy does not come back as it was set")
	trusts := func() []string {
		all := got(m.List(c.ctx, "", account.KindRole))(c)
		return all[slices.IndexFunc(all, func(r *account.Item) bool { return r.GetName() == "ours" })].Trusts
	}
	c.check(slices.Equal(trusts(), []string{c.management}), "the role trusts %q", trusts())
	c.must(errors.Join(m.DisableRole(c.ctx, "ours"), m.DenySessions(c.ctx, "ours", time.Now()),
		m.DisableRole(c.ctx, "none"),
		m.DenySessions(c.ctx, "none", time.Now())))
	c.check(len(trusts()) == 0, "a disabled role trusts %q", trusts())
	c.must(m.Remove(c.ctx, &pb.AwsResource{Kind: account.KindRole, Name: "ours"}))
	c.check(trust("ours") == "", "a role does not go by its name")
}

func (c contract) instance(_ string, m provisioning.Member) {
	c.check(slices.Contains(got(m.Regions(c.ctx))(c), region), "the region is not enabled")
	id := got(m.RunInstance(c.ctx, region, "marker", "token"))(c)
	c.until("the instance shows", func() bool {
		return slices.Equal(got(m.Instances(c.ctx, region, "marker"))(c), []provisioning.Instance{{ID: id}})
	})
	c.check(len(got(m.Instances(c.ctx, region, "other"))(c)) == 0, "another marker finds it")
	c.must(m.Remove(c.ctx, &pb.AwsResource{Kind: account.KindInstance, Region: region, Id: id}))
	c.check(slices.Equal(got(m.Instances(c.ctx, region, "marker"))(c), []provisioning.Instance{{ID: id, Ended: true}}),
		"it has not ended")
	c.until("nothing is left", func() bool { return len(got(m.List(c.ctx, region, account.KindInstance))(c)) == 0 })
}

// removal fails each call of each sweeper: first lost, then done but reported as failed.
func (c contract) removal(id string, m provisioning.Member) {
	c.must(c.moveIn(id))
	list := func(kind account.Kind) (found []*account.Item) {
		for failed, err := true, error(nil); failed; {
			failed = c.failing(func() { found, err = m.List(c.ctx, map[bool]string{false: region}[kind.Global], kind.Name) })
			if failed != (err != nil) {
				c.t.Fatalf("with a fault: %t, listing each %s gives the error %v", failed, kind.Name, err)
			}
		}
		return slices.DeleteFunc(found, func(r *account.Item) bool { return r.GetName() == "OrganizationAccountAccessRole" })
	}
	kinds := slices.DeleteFunc(c.Kinds(), func(k account.Kind) bool { return k.Name == account.KindOther })
	for _, kind := range kinds {
		found := list(kind)
		c.check((len(found) == 0) == slices.Contains(c.missing, kind.Name), "%d of kind %s are listed", len(found), kind.Name)
	}
	other := account.Kind{Name: account.KindOther}
	c.check(len(list(other)) == 0, "no sweeper knows %v", list(other))
	for _, kind := range inOrder(c.t, kinds) {
		first := list(kind)
		c.until("each "+kind.Name+" is gone", func() bool {
			found := list(kind)
			for _, r := range found {
				var err error
				if failed := c.failing(func() { err = m.Remove(c.ctx, r.AwsResource) }); err != nil && !failed && !r.Removing {
					c.t.Fatalf("removing %s: %v", account.ResourceName(r.AwsResource), err)
				}
			}
			return len(found) == 0
		})
		for _, r := range first {
			err := m.Remove(c.ctx, r.AwsResource)
			c.check((err != nil) == slices.Contains(c.crashing, kind.Name), "removing %s again gives %v",
				account.ResourceName(r.AwsResource), err)
		}
	}
}

// inOrder sorts the kinds as cleaning removes them, and fails if their order has a cycle or an unknown kind.
func inOrder(t *testing.T, kinds []account.Kind) (sorted []account.Kind) {
	rank := map[account.Stage]int{account.StageAccess: 0, account.StageMakers: 1, account.StageRest: 2,
		account.StageLast: 3}
	slices.SortStableFunc(kinds, func(a, b account.Kind) int { return rank[a.Stage] - rank[b.Stage] })
	done := map[string]bool{}
	for len(kinds) > 0 {
		i := slices.IndexFunc(kinds, func(k account.Kind) bool {
			return k.Stage == kinds[0].Stage && !slices.ContainsFunc(k.After, func(other string) bool { return !done[other] })
		})
		if i < 0 {
			t.Fatalf("none of these can go first: %v", kinds)
		}
		sorted, done[kinds[i].Name] = append(sorted, kinds[i]), true
		kinds = slices.Delete(kinds, i, i+1)
	}
	return sorted
}

func (c contract) closing(id string, _ provisioning.Member) {
	c.check(got(c.Standing(c.ctx, id))(c) == "ACTIVE", "it is closed already")
	c.must(c.CloseAccount(c.ctx, id))
	c.until("it is closed", func() bool {
		return slices.Contains([]string{account.StandingClosed, "SUSPENDED"}, got(c.Standing(c.ctx, id))(c))
	})
	c.check(account.HasCode(c.CloseAccount(c.ctx, id), "AccountAlreadyClosedException"), "it closes twice")
	c.check(slices.ContainsFunc(got(c.Members(c.ctx))(c), func(m account.Member) bool { return m.ID == id }),
		"a closed account is not counted")
}
