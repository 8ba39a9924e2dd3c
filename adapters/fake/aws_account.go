package fake

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"time"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
)

// AWSAccount is one account.
type AWSAccount struct {
	ID, Name, Email, Parent string
	// Member is false for a customer's account.
	Member bool
	Tags   account.Tags
	// Unreachable denies every call into the account. With LeadsTo, its role gives access to that account instead.
	Unreachable bool
	LeadsTo     string

	aws          *AWS
	born, closed time.Time
	things       []*Thing
	// regions has the time at which each opt-in was asked for.
	regions map[string]time.Time
	quotas  []quotaRequest
}

// Thing is a resource or an identity.
type Thing struct {
	Kind, Region, ID, Name string
	// Stuck makes AWS refuse to remove it.
	Stuck bool
	// Keys and Password are a user's. Trust and ExternalID are a role's.
	Keys              []provisioning.Key
	Password          bool
	Trust, ExternalID string
	// DeniedBefore is when a role's oldest working session may have begun.
	DeniedBefore time.Time
	// Created is zero where AWS would give no date.
	Created time.Time
	// Members are a stack's, or an Auto Scaling group's. Deployed says that a StackSet has made the stack.
	Members  []*Thing
	Deployed bool

	marker, token string
	made, removed time.Time
}

type quotaRequest struct {
	id, region, code, verdict string
	value                     int64
	asked                     time.Time
}

func trusting(accountID string) string { return "trusts " + accountID }

// Add adds a thing. A user and a role need a name. A kind that the fake does not sweep shows as a tagged resource.
func (a *AWSAccount) Add(kind, region, name string) *Thing {
	t := &Thing{Kind: kind, Region: region, ID: a.aws.newID(kind + "-"), Name: name, Created: a.aws.env.Now()}
	a.things = append(a.things, t)
	return t
}

// AddRole adds a role. Purser can assume the role if the policy contains the management account's id.
func (a *AWSAccount) AddRole(name, trust string) *Thing {
	role := a.Add(account.KindRole, "", name)
	role.Trust = trust
	return role
}

// AddKey gives a user a key.
func (a *AWSAccount) AddKey(user *Thing) provisioning.Key {
	id := a.aws.newID("AKIA")
	sum := sha256.Sum256([]byte(id))
	user.Keys = append(user.Keys, provisioning.Key{ID: id, Secret: base64.StdEncoding.EncodeToString(sum[:30])})
	return user.Keys[len(user.Keys)-1]
}

// Things returns the account's resources and identities. An instance is included until it has terminated.
func (a *AWSAccount) Things() []*Thing {
	return where(a.things, func(t *Thing) bool { return t.removed.IsZero() || !a.aws.past(t.removed, 0) })
}

// Find returns the user or the role with this name, or nil.
func (a *AWSAccount) Find(kind, name string) *Thing {
	return find(a.Things(), func(t *Thing) bool { return t.Kind == kind && t.Name == name })
}

// Accepts reports whether a key works.
func (a *AWSAccount) Accepts(key provisioning.Key) bool {
	return find(a.Things(), func(t *Thing) bool { return slices.Contains(t.Keys, key) }) != nil
}

// Delete removes a thing at once.
func (a *AWSAccount) Delete(t *Thing) {
	a.things = slices.DeleteFunc(a.things, func(other *Thing) bool { return other == t })
}

// DisableRegion opts out of a region, which hides what is in it.
func (a *AWSAccount) DisableRegion(region string) { delete(a.regions, region) }

// Close starts to close the account.
func (a *AWSAccount) Close() { a.closed = a.aws.env.Now() }

// Standing returns the account's State.
func (a *AWSAccount) Standing() string {
	switch {
	case a.closed.IsZero():
		return "ACTIVE"
	case a.aws.past(a.closed, a.aws.Closing):
		return account.StandingClosed
	}
	return account.StandingClosing
}

// QuotaRequests counts the increases that were asked for.
func (a *AWSAccount) QuotaRequests() int { return len(a.quotas) }
