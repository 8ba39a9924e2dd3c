package account

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
)

const reasonKeyPending = "KeyPending"

// claimTag includes a token, since a restored log may give the same id to another claim.
func claimTag(claim, token string) string { return tagText(claim) + "@" + token }

// tagText returns text unchanged, or its digest if AWS would not accept it as a tag.
func tagText(text string) string {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _.:/=+-"
	const maxLength = 200 // leaves room for a token within AWS's 256 characters
	if len(text) > maxLength || strings.TrimLeft(text, allowed) != "" {
		return Digest(text)
	}
	return text
}

// TagAllows reports whether Purser may act on an account of the organisation that has this claim tag.
// Any other tag belongs to a tenant that the log does not know.
func TagAllows(a *pb.Account, tag string) bool {
	t := a.GetTenancy()
	if tag == "" {
		return !t.GetTagged() || t.GetClean() || !fsm.In(a, Claimed, Cleaning)
	}
	return tag == t.GetTag()
}

// checkTag returns nil if the claim tag allows the work. Otherwise it passes the reason to stop.
func (d *decider) checkTag(stop func(message string) *fsm.Decision) *fsm.Decision {
	if Customer(d.a) {
		return nil
	}
	tags, query := see[Tags](d, Query{At: AtTags})
	switch other, t := d.otherEntity(tags), d.a.GetTenancy(); {
	case query != nil:
		return query
	case !TagAllows(d.a, tags.Claim) && tags.Claim == "":
		return stop(fmt.Sprintf("the claim tag %q is gone from the account, so the log may be behind AWS", t.GetTag()))
	case !TagAllows(d.a, tags.Claim):
		const format = "the account has the claim tag %q, so it may have a tenant whom the log does not know"
		return stop(fmt.Sprintf(format, tags.Claim))
	case other != "" && t.GetImported():
		return stop(fmt.Sprintf("the account's tag says that it is legal entity %q's, so the import may be stale", other))
	}
	return nil
}

// otherEntity returns the legal entity that the tag names, unless that is the account's.
func (d *decider) otherEntity(tags Tags) string {
	if tags.LegalEntity == tagText(d.a.GetLegalEntity()) {
		return ""
	}
	return tags.LegalEntity
}

func (d *decider) quarantineOnTag() *fsm.Decision {
	return d.checkTag(func(message string) *fsm.Decision { return d.quarantine(claimTagDiffers, message, nil) })
}

func (d *decider) handOver() *fsm.Decision {
	if d.a.GetTenancy().GetKeyRound() != "" && !d.a.GetTenancy().GetImported() {
		return d.emit(eventHandOver, nil)
	}
	return d.emit(eventHandOver, nil, claim.Deliver(d.Claim, d.a)...)
}

func (d *decider) checkBinding() *fsm.Decision {
	t := d.a.GetTenancy()
	if Customer(d.a) || t.GetTagged() || t.GetImported() {
		return d.checkTag(func(message string) *fsm.Decision { return fsm.Await(claimTagDiffers, message) })
	}
	tags, _ := see[Tags](d, Query{At: AtTags}) // if they are not read yet, checkTag returns the query
	entity := d.otherEntity(tags)
	unbind := func(message string) *fsm.Decision { return d.unbind(claimTagDiffers, message, entity) }
	if stop := d.checkTag(unbind); stop != nil || entity == "" {
		return stop
	}
	const format = "the account's tag says that legal entity %q has had it, which the log did not know"
	return unbind(fmt.Sprintf(format, entity))
}

// unbind quarantines the account, and lets the claim have another. The claim does not get the message,
// which may name another tenant.
func (d *decider) unbind(kind, message, entity string) *fsm.Decision {
	problem := &pb.AccountProblem{Kind: kind, Message: message, Step: string(Ready)}
	return d.emit(eventUnbind, &pb.AccountEvent{Problem: problem, LegalEntity: entity},
		append(d.tellPool(false), claim.Unbind(d.Claim, "its account was set aside ("+kind+"), and it gets another"))...)
}

// secure records the baseline, and tags the account.
func (d *decider) secure() *fsm.Decision {
	t := d.a.GetTenancy()
	if Customer(d.a) || t.GetTagged() {
		return nil
	}
	tags, query := see[Tags](d, Query{At: AtTags})
	if query != nil {
		return query
	}
	// If the tag is already there, the log was restored, and a tenant may have used the account.
	if t.GetBaseline() == nil && !t.GetImported() && tags.Claim == "" {
		return d.takeStock()
	}
	wanted := Tags{Claim: t.GetTag(), LegalEntity: cmp.Or(tags.LegalEntity, tagText(d.a.GetLegalEntity()))}
	if tags == wanted {
		return d.emit(eventTag, nil)
	}
	return fsm.Do(SetTags{wanted})
}

// takeStock goes on without a listing that stays down. What is there is then told from the tenant's by its age.
func (d *decider) takeStock() *fsm.Decision {
	const reason = "TakingStock"
	policy, query := see[string](d, Query{At: AtTrust})
	if query != nil {
		return query
	}
	survey, query := see[Survey](d, SurveyQuery())
	if query != nil {
		return query
	}
	baseline := &pb.Baseline{TrustPolicy: policy, Regions: survey.Regions}
	for _, g := range survey.Gaps {
		ofIdentities := g.Region == "" && (g.Kind == AllKinds || slices.Contains(identityKinds, g.Kind))
		switch {
		case ofIdentities && !transient(g.Err) && d.waited(reason, provisionGrace) && fsm.In(d.a, Claimed):
			return d.unbind(unreachable, g.String(), "")
		case ofIdentities && !transient(g.Err) && d.waited(reason, provisionGrace):
			return d.quarantine(unreachable, g.String(), nil)
		case ofIdentities || transient(g.Err) && !d.waited(reason, organization.SettleTime):
			return fsm.Await(reason, g.String())
		case classOf(g.Err) == Denied:
			baseline.DeniedScopes = append(baseline.DeniedScopes, g.scope())
		}
		baseline.FailedScopes = append(baseline.FailedScopes, g.scope())
	}
	for _, item := range survey.Items {
		switch r := item.AwsResource; {
		case isAdminUser(d.a, r) || isAccessRole(d.a, r) || item.Removing:
		case isIdentity(r):
			baseline.Identities = append(baseline.Identities, r)
		default:
			baseline.Resources = append(baseline.Resources, r)
		}
	}
	return d.emit(eventTakeStock, &pb.AccountEvent{Baseline: baseline})
}

func (d *decider) move() *fsm.Decision {
	t := d.a.GetTenancy()
	inUse := t.GetImported() || t.GetKeyId() != ""
	if Customer(d.a) || inUse || t.GetOrganizationalUnit() != "" || d.Settings.OUBase == "" {
		return nil
	}
	moved := &pb.AccountEvent{OrganizationalUnit: d.reply()}
	return d.then(Move{Base: d.Settings.OUBase, Name: d.a.GetLegalEntity()}, eventMove, moved)
}

func (d *decider) removePassword() *fsm.Decision {
	if !d.a.GetRotateConsoleCredentials() {
		return nil
	}
	return d.then(DeletePassword{}, eventRemovePassword, nil)
}

// OwnSecret reports whether an existing Secret belongs to the account's claim.
func OwnSecret(a *pb.Account, s Secret) bool {
	t := a.GetTenancy()
	byOperator := s.Tag == "" && t.GetImported() && t.GetKeyId() == "" && claimed(a)
	return s.Tag == t.GetTag() || byOperator
}

// supplyKey leaves one key on the admin user: the key in the Secret. AWS shows a secret key
// only once, so a key that is not in the Secret is either the old key or was never stored.
func (d *decider) supplyKey() *fsm.Decision {
	t := d.a.GetTenancy()
	switch {
	case t.GetKeyRound() == "":
		return nil
	case t.GetAccess().GetSecret() == "":
		return d.stall("SecretUnknown", "the key cannot be rotated, since the claim's Secret is not known: "+importAgain)
	}
	secret, query := see[Secret](d, Query{At: AtSecret})
	if query != nil {
		return query
	}
	login, query := see[Login](d, Query{At: AtLogin})
	if query != nil {
		return query
	}
	if secret.Exists && secret.Tag == "" && secret.KeyID == "" && t.GetImported() {
		return d.stall("NoKey", "Secret "+t.GetAccess().GetSecret()+" holds no key, as with a claim that has only a role, "+
			"so Purser makes none: delete the Secret if the claim should get a key")
	}
	foreign := secret.Exists && !OwnSecret(d.a, secret)
	if foreign {
		secret = Secret{}
	}
	stored := secret.Round == t.GetKeyRound() && slices.Contains(login.KeyIDs, secret.KeyID)
	// Until the new key is stored, the old one goes on working.
	inUse := keyInUse(t, secret, login)
	for _, id := range login.KeyIDs {
		if id != inUse {
			return fsm.Do(DeleteKey{id})
		}
	}
	switch {
	case foreign:
		return fsm.Await("SecretTaken", "Secret "+t.GetAccess().GetSecret()+
			" is someone else's, and Purser does not replace it: delete it, or release the claim")
	case stored:
		delivered := append(d.tellPool(true), claim.Deliver(d.Claim, d.a)...)
		return d.emit(eventStoreKey, &pb.AccountEvent{KeyId: secret.KeyID, IamUser: AdminUser(d.a)}, delivered...)
	case secret.Round == t.GetKeyRound() && !d.waited(reasonKeyPending, organization.SettleTime):
		return fsm.Await(reasonKeyPending, "IAM does not list the new key yet")
	}
	return fsm.Do(MintKey{})
}

// keyInUse returns the key that the tenant has, or "". If an import has left that unknown, it assumes the oldest.
func keyInUse(t *pb.Tenancy, secret Secret, login Login) string {
	switch {
	case slices.Contains(login.KeyIDs, secret.KeyID):
		return secret.KeyID
	case t.GetImported() && t.GetKeyId() == "" && len(login.KeyIDs) > 0:
		return login.KeyIDs[0]
	}
	return t.GetKeyId()
}

// ForClaimant returns why an account has stopped, for its claimant. A safety check's message can name another tenant.
func ForClaimant(a *pb.Account, kind, message string) string {
	if kind == claimTagDiffers || kind == guarded {
		return fmt.Sprintf("a guard has stopped work on it (%s): purser account explain %s says why", kind, a.GetId())
	}
	return message
}

func (d *decider) removeKeys() *fsm.Decision {
	if !d.a.GetOldKeys() && !d.a.GetRotateCredentials() {
		return nil
	}
	return cmp.Or(d.lockOut(), d.emit(eventRemoveKeys, nil))
}

// lockOut returns nil once the admin user has no key and no password.
func (d *decider) lockOut() *fsm.Decision {
	login, query := see[Login](d, Query{At: AtLogin})
	switch {
	case len(login.KeyIDs) > 0:
		return fsm.Do(DeleteKey{login.KeyIDs[0]})
	case login.Password:
		return fsm.Do(DeletePassword{})
	}
	return query
}
