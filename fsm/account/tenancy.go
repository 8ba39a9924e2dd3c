package account

import (
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
)

const reasonKeyPending = "KeyPending"

// maxTagText leaves room for a token within AWS's 256 characters.
const maxTagText = 200

// claimTag has a token, since a restored log may give a claim's id to another.
func claimTag(claim, token string) string { return tagText(claim) + "@" + token }

// tagText returns text as it is, or a digest of it if AWS would not take it as a tag.
func tagText(text string) string {
	plain := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(" _.:/=+-", r)
	}
	if len(text) > maxTagText || strings.ContainsFunc(text, func(r rune) bool { return !plain(r) }) {
		return Digest(text)
	}
	return text
}

// TagAllows reports whether Purser may act on an account of the organisation that has this claim tag.
// Any other tag is that of a tenant whom the log does not know.
func TagAllows(a *pb.Account, tag string) bool {
	t := a.GetTenancy()
	if tag == "" {
		return !t.GetTagged() || t.GetClean() || !fsm.In(a, Claimed, Cleaning)
	}
	return tag == t.GetTag()
}

// checkTag returns nil if the tag allows the work, and otherwise what stop makes of the reason.
func (d *decider) checkTag(stop func(message string) *fsm.Decision) *fsm.Decision {
	if Customer(d.a) {
		return nil
	}
	tags, look := see[Tags](d, Query{At: AtTags})
	switch {
	case look != nil:
		return look
	case TagAllows(d.a, tags.Claim):
		if other := d.otherEntity(tags); other != "" && d.a.GetTenancy().GetImported() {
			return stop(fmt.Sprintf("the account's tag says that it is legal entity %q's, so the import may be out of date", other))
		}
		return nil
	case tags.Claim == "":
		return stop(fmt.Sprintf("the claim tag %q is gone from the account, so the log may be behind AWS", d.a.GetTenancy().GetTag()))
	}
	return stop(fmt.Sprintf("the account has the claim tag %q, so it may have a tenant whom the log does not know", tags.Claim))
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

// serveClaim gives the tenant a key last, so that there is no tenant without a tag and a baseline.
func (d *decider) serveClaim() *fsm.Decision {
	return fsm.First(d.checkBinding, d.secure, d.move, d.removePassword, d.supplyKey)
}

func (d *decider) checkBinding() *fsm.Decision {
	t := d.a.GetTenancy()
	if Customer(d.a) || t.GetTagged() || t.GetImported() {
		return d.checkTag(func(message string) *fsm.Decision { return fsm.Await(claimTagDiffers, message) })
	}
	tags, look := see[Tags](d, Query{At: AtTags})
	if look != nil {
		return look
	}
	entity := d.otherEntity(tags)
	if stop := d.checkTag(func(message string) *fsm.Decision { return d.unbind(claimTagDiffers, message, entity) }); stop != nil || entity == "" {
		return stop
	}
	return d.unbind(claimTagDiffers, fmt.Sprintf("the account's tag says that legal entity %q has had it, which the log did not know", entity), entity)
}

// unbind sets the account aside, and lets the claim have another. The message may name another tenant, so the claim does not get it.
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
	tags, look := see[Tags](d, Query{At: AtTags})
	if look != nil {
		return look
	}
	// With the tag there already, the log was restored, and a tenant may have been in the account.
	if t.GetBaseline() == nil && !t.GetImported() && tags.Claim == "" {
		identities, look := see[Identities](d, Query{At: AtIdentities})
		if look != nil {
			return look
		}
		return d.emit(eventTakeStock, &pb.AccountEvent{Baseline: &pb.Baseline{Identities: d.others(identities), TrustPolicy: identities.TrustPolicy}})
	}
	wanted := Tags{Claim: t.GetTag(), LegalEntity: tags.LegalEntity}
	if wanted.LegalEntity == "" {
		wanted.LegalEntity = tagText(d.a.GetLegalEntity())
	}
	if tags == wanted {
		return d.emit(eventTag, nil)
	}
	return fsm.Do(SetTags{wanted})
}

func (d *decider) move() *fsm.Decision {
	t := d.a.GetTenancy()
	if Customer(d.a) || t.GetImported() || t.GetKeyId() != "" || t.GetOrganizationalUnit() != "" || d.Settings.OUBase == "" {
		return nil
	}
	return d.then(Move{Base: d.Settings.OUBase, Name: d.a.GetLegalEntity()}, eventMove, func(unit Text) *pb.AccountEvent {
		return &pb.AccountEvent{OrganizationalUnit: string(unit)}
	})
}

func (d *decider) removePassword() *fsm.Decision {
	if !d.a.GetRotateConsoleCredentials() {
		return nil
	}
	return d.then(DeletePassword{}, eventRemovePassword, bare)
}

// OwnSecret reports whether a Secret that exists is that of the account's claim.
func OwnSecret(a *pb.Account, s Secret) bool {
	t := a.GetTenancy()
	byOperator := s.Tag == "" && t.GetImported() && t.GetKeyId() == "" && claimed(a)
	return s.Tag == t.GetTag() || byOperator
}

// supplyKey ends with one key on the admin user: the one in the Secret. A secret key is
// shown once, so a key that is not in the Secret was never stored, or is the old one.
func (d *decider) supplyKey() *fsm.Decision {
	t := d.a.GetTenancy()
	switch {
	case t.GetKeyRound() == "":
		return nil
	case t.GetAccess().GetSecret() == "":
		return d.stall("SecretUnknown", "the key cannot be rotated, since the claim's Secret is not known: import the account again, with its AccountClaim")
	}
	secret, look := see[Secret](d, Query{At: AtSecret})
	if look != nil {
		return look
	}
	login, look := see[Login](d, Query{At: AtLogin})
	if look != nil {
		return look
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
		return fsm.Await("SecretTaken", fmt.Sprintf("Secret %s is someone else's, and Purser does not replace it: delete it, or release the claim", t.GetAccess().GetSecret()))
	case stored:
		return d.emit(eventStoreKey, &pb.AccountEvent{KeyId: secret.KeyID, IamUser: AdminUser(d.a)}, append(d.tellPool(true), claim.Deliver(d.Claim, d.a)...)...)
	case secret.Round == t.GetKeyRound() && !d.waited(reasonKeyPending, organization.SettleTime):
		return fsm.Await(reasonKeyPending, "IAM does not list the new key yet")
	}
	return fsm.Do(MintKey{})
}

// keyInUse returns the key that the tenant has, or "". Where an import has left that unknown, it takes the oldest.
func keyInUse(t *pb.Tenancy, secret Secret, login Login) string {
	switch {
	case slices.Contains(login.KeyIDs, secret.KeyID):
		return secret.KeyID
	case t.GetImported() && t.GetKeyId() == "" && len(login.KeyIDs) > 0:
		return login.KeyIDs[0]
	}
	return t.GetKeyId()
}

// ForClaimant returns what a claimant may read of why its account has stopped. A guard's words can name another tenant.
func ForClaimant(a *pb.Account, kind, message string) string {
	if kind == claimTagDiffers || kind == guarded {
		return fmt.Sprintf("a guard has stopped work on it (%s): purser account explain %s says why", kind, a.GetId())
	}
	return message
}

// upkeep is what an unclaimed account needs before it can match.
func (d *decider) upkeep() *fsm.Decision {
	return fsm.First(d.quarantineOnTag, d.removePassword, d.removeKeys, d.repair, d.awaitLateCalls, d.outlast)
}

func (d *decider) removeKeys() *fsm.Decision {
	if !d.a.GetOldKeys() && !d.a.GetRotateCredentials() {
		return nil
	}
	return fsm.First(d.lockOut, func() *fsm.Decision { return d.emit(eventRemoveKeys, nil) })
}

func (d *decider) repair() *fsm.Decision {
	if !missingIAMUser(d.a) {
		return nil
	}
	return d.then(SetUpAccess{}, eventRepair, func(Text) *pb.AccountEvent { return &pb.AccountEvent{IamUser: AdminUser(d.a)} })
}

// lockOut returns nil once the admin user has no key and no password.
func (d *decider) lockOut() *fsm.Decision {
	login, look := see[Login](d, Query{At: AtLogin})
	switch {
	case len(login.KeyIDs) > 0:
		return fsm.Do(DeleteKey{login.KeyIDs[0]})
	case login.Password:
		return fsm.Do(DeletePassword{})
	}
	return look
}
