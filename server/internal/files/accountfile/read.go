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

// File is what a file holds.
type File struct {
	Entries []*Entry
	// Notes say what was skipped, and what is missing.
	Notes []string
}

// Entry is one Account.
type Entry struct {
	Account *pb.Account
	// Access is from its AccountClaim, or nil.
	Access *pb.ClaimAccess
	// Value names the object in errors.
	yamlread.Value
}

type reader struct {
	File
	// claims has each AccountClaim, by claim id.
	claims  map[string]*pb.ClaimAccess
	taken   map[string]yamlread.Value
	skipped map[string]int
}

// Read reads the Accounts and AccountClaims of a file, whether or not they are in Lists.
func Read(name string, data []byte) (*File, error) {
	r := &reader{claims: map[string]*pb.ClaimAccess{}, taken: map[string]yamlread.Value{}, skipped: map[string]int{}}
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
		r.skipped[kind]++
		return nil
	case version != apiVersion:
		return v.Field("apiVersion").Errorf("must be %s", apiVersion)
	case kind == "Account":
		return r.account(v)
	}
	return r.claim(v)
}

// take records that an object uses a unique value, and fails if another object already does.
func (r *reader) take(v yamlread.Value, what string, by yamlread.Value) error {
	if other, taken := r.taken[what]; taken {
		return v.Errorf("%s is also used on %s", what, other.Place())
	}
	r.taken[what] = by
	return nil
}

func (r *reader) account(v yamlread.Value) error {
	a, err := readAccount(v)
	if err != nil {
		return err
	}
	r.Entries = append(r.Entries, &Entry{Account: a, Value: v})
	err = r.take(v.Field("metadata", "name"), "the name "+a.GetId(), v)
	if err == nil && a.GetAwsAccountId() != "" && account.Live(a) {
		err = r.take(v.Field("spec", "awsAccountID"), "AWS account "+a.GetAwsAccountId(), v)
	}
	if err == nil && a.GetClaim() != "" {
		err = r.take(cmp.Or(v.Field("spec", "claimLink"), v), "claim "+a.GetClaim(), v)
	}
	return err
}

// claimID is unique, since a namespace cannot contain a dot.
func claimID(namespace, name string) string { return strings.TrimPrefix(namespace+"."+name, ".") }

// claim reads only the fields that Purser uses.
func (r *reader) claim(v yamlread.Value) (err error) {
	text := func(check func(string) string, path ...string) (s string) {
		if field := v.Field(path...); field.Given() && err == nil {
			err = yamlread.Text(&s, orEmpty(check))(field)
		}
		return s
	}
	name, namespace := text(checkName, "metadata", "name"), text(checkNamespace, "metadata", "namespace")
	secret := func(field string) string {
		if name := text(checkName, "spec", field, "name"); name != "" {
			return cmp.Or(text(checkNamespace, "spec", field, "namespace"), namespace) + "/" + name
		}
		return ""
	}
	access := &pb.ClaimAccess{
		Secret: secret("awsCredentialSecret"), ByocSecret: secret("byocSecretRef"),
		StsRoleArn: text(checkRole, "spec", "stsRoleARN"), StsExternalId: text(CheckExternalID, "spec", "stsExternalID"),
	}
	switch {
	case err != nil:
		return err
	case name == "" || namespace == "":
		return v.Errorf("metadata.name and metadata.namespace are required")
	case access.GetByocSecret() != "" && !strings.HasPrefix(access.GetByocSecret(), namespace+"/"):
		return v.Field("spec", "byocSecretRef", "namespace").Errorf("must be the claim's own namespace, %s", namespace)
	}
	r.claims[claimID(namespace, name)] = access
	return r.take(v, "AccountClaim "+namespace+"/"+name, v)
}

// join gives each claimed account its AccountClaim.
func (r *reader) join() error {
	var lacking int
	for _, e := range r.Entries {
		a := e.Account
		if e.Access = r.claims[a.GetClaim()]; e.Access == nil && a.GetClaim() != "" && !a.GetSts() {
			lacking++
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
