package accountfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// MaxSize has room for about 10,000 accounts in YAML.
const MaxSize = 32 << 20

// maxKinds bounds the notes about one file.
const maxKinds = 200

// File is what a file holds.
type File struct {
	Entries []*Entry
	// Notes say what was skipped, and what is missing.
	Notes []string
}

// Entry is one Account.
type Entry struct {
	Account *pb.Account
	// ImportedClaim is empty unless the file has the account's AccountClaim.
	account.ImportedClaim
	// Value names the object in errors.
	yamlread.Value
}

type reader struct {
	File
	size int
	// claims has each AccountClaim, by claim id.
	claims map[string]yamlread.Value
	// sharing has the live accounts of each AWS id.
	sharing map[string][]*Entry
	taken   map[string]yamlread.Place
	skipped map[string]int
}

// Read reads the Accounts and AccountClaims of a file, whether or not they are in Lists.
func Read(name string, data []byte) (*File, error) {
	r := &reader{
		claims: map[string]yamlread.Value{}, sharing: map[string][]*Entry{}, taken: map[string]yamlread.Place{},
		skipped: map[string]int{}, size: len(data),
	}
	lists, err := yamlread.Objects(name, data, r.object)
	if err != nil {
		return nil, err
	}
	for _, kind := range slices.Sorted(maps.Keys(r.skipped)) {
		r.note("objects of kind %.60q are skipped: %d", kind, r.skipped[kind])
	}
	if len(r.Entries) == 0 && (lists == 0 || len(r.claims)+len(r.skipped) > 0) {
		return nil, fmt.Errorf("%s has no Account: save them with kubectl get accounts,accountclaims -A -o yaml", name)
	}
	return &r.File, r.join()
}

func (r *reader) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *reader) object(kind string, v yamlread.Value) error {
	switch version := cmp.Or(v.Field("apiVersion").String(), apiVersion); {
	case kind == "":
		return v.Errorf("kind is missing; if the file was cut short, save it again")
	case kind != "Account" && strings.EqualFold(kind, "Account"):
		return v.Field("kind").Errorf("must be spelt Account")
	case kind != "Account" && kind != "AccountClaim" || !strings.HasPrefix(version, group+"/"):
		if len(r.skipped) >= maxKinds {
			kind = "any other"
		}
		r.skipped[kind]++
		return nil
	case version != apiVersion:
		return v.Field("apiVersion").Errorf("must be %s", apiVersion)
	}
	if err := v.CheckCount(len(r.Entries)+len(r.claims)+1, r.size); err != nil {
		return err
	}
	if kind == "Account" {
		return r.account(v)
	}
	return r.claim(v)
}

// take records that an object uses a unique value, and fails if another object already does.
func (r *reader) take(v yamlread.Value, what string, by yamlread.Value) error {
	if other, taken := r.taken[what]; taken {
		return v.Errorf("%s is also used on %s", what, other)
	}
	r.taken[what] = by.Place()
	return nil
}

func (r *reader) account(v yamlread.Value) error {
	a, err := readAccount(v)
	if err != nil {
		return err
	}
	entry := &Entry{Account: a, Value: v}
	r.Entries = append(r.Entries, entry)
	err = r.take(v.Field("metadata", "name"), "the name "+a.GetId(), v)
	if id := a.GetAwsAccountId(); err == nil && id != "" && account.Live(a) {
		for _, other := range r.sharing[id] {
			if !account.MayShare(a, other.Account) {
				return v.Field("spec", "awsAccountID").Errorf("AWS account %s is also used on %s", id, other.Place())
			}
		}
		r.sharing[id] = append(r.sharing[id], entry)
	}
	if err == nil && a.GetClaim() != "" {
		err = r.take(cmp.Or(v.Field("spec", "claimLink"), v), "claim "+a.GetClaim(), v)
	}
	return err
}

// claimID is unique, since a namespace cannot contain a dot.
func claimID(namespace, name string) string { return strings.TrimPrefix(namespace+"."+name, ".") }

// claim only notes the object. One that the operator has refused may have any content, and no Account links to it.
func (r *reader) claim(v yamlread.Value) error {
	name, namespace := v.Field("metadata", "name").String(), v.Field("metadata", "namespace").String()
	if checkName(name)+checkNamespace(namespace) != "" {
		return v.Errorf("metadata.name and metadata.namespace are required, and must be Kubernetes names")
	}
	r.claims[claimID(namespace, name)] = v
	return r.take(v, "AccountClaim "+namespace+"/"+name, v)
}

// readClaim reads only the fields that Purser uses for this account.
func (r *reader) readClaim(v yamlread.Value, a *pb.Account) (read account.ImportedClaim, err error) {
	text := func(check func(string) string, path ...string) (s string) {
		if field := v.Field(path...); field.Given() && err == nil {
			err = yamlread.Text(&s, orEmpty(check))(field)
		}
		return s
	}
	namespace := text(checkNamespace, "metadata", "namespace")
	secret := func(field string) string {
		if name := text(checkName, "spec", field, "name"); name != "" {
			return cmp.Or(text(checkNamespace, "spec", field, "namespace"), namespace) + "/" + name
		}
		return ""
	}
	access := &pb.ClaimAccess{Secret: secret("awsCredentialSecret"),
		TrustedArn: text(checkARN, "spec", "fleetManagerConfig", "trustedARN")}
	if a.GetSts() { // the operator ignores a role in any other mode
		access.StsRoleArn, access.StsExternalId = text(CheckRole, "spec", "stsRoleARN"),
			text(CheckExternalID, "spec", "stsExternalID")
	} else if a.GetByoc() {
		access.ByocSecret = secret("byocSecretRef")
	}
	if created := v.Field("metadata", "creationTimestamp"); created.Given() && err == nil {
		err = timestamp(&read.CreateTime).read(created)
	}
	if keys := access.GetByocSecret(); keys != "" && !strings.HasPrefix(keys, namespace+"/") {
		access.ByocSecret = ""
		r.note("account %s: its claim's byocSecretRef is in another namespace, so Purser will not read it, "+
			"and works through the account's role", a.GetId())
	}
	if access.GetTrustedArn() != "" {
		r.note("account %s: its claim has only a role (fleetManagerConfig), so Purser never makes a key for it", a.GetId())
	}
	read.Access = access
	return read, err
}

// join gives each claimed account its AccountClaim.
func (r *reader) join() error {
	var lacking int
	for _, e := range r.Entries {
		a := e.Account
		if claim, found := r.claims[a.GetClaim()]; found {
			var err error
			if e.ImportedClaim, err = r.readClaim(claim, a); err != nil {
				return err
			}
		} else if a.GetClaim() != "" && !a.GetSts() {
			lacking++
		}
		if account.Held(a) {
			r.note("account %s is held by the annotation %s: it stays paused and matches no claim until "+
				"purser account resume %[1]s --lift-hold", a.GetId(), account.HoldAnnotation)
		}
		delete(r.claims, a.GetClaim())
		if secret := e.Access.GetSecret(); secret != "" {
			if err := r.take(e.Value, "its claim's Secret "+secret, e.Value); err != nil {
				return err
			}
		}
		if role := e.Access.GetStsRoleArn(); a.GetSts() && role != "" && AccountOfRole(role) != a.GetAwsAccountId() {
			return e.Errorf("spec.awsAccountID is not the account of its AccountClaim's stsRoleARN")
		}
	}
	if lacking > 0 {
		r.note("claimed accounts whose AccountClaim is not in the file: %d; until both are imported together, "+
			"Purser can neither rotate their keys nor delete their Secrets", lacking)
	}
	if len(r.claims) > 0 {
		example := slices.Min(slices.Collect(maps.Keys(r.claims)))
		r.note("AccountClaims that no Account links to are skipped: %d, such as %s", len(r.claims), example)
	}
	return nil
}
