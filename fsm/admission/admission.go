// Package admission gives the verdicts of Hive's ClusterDeployment webhook, and
// holds the machine that records them. No message quotes a value from the object.
package admission

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
)

// What the rules are about.
const (
	Group    = "hive.openshift.io"
	Version  = "v1"
	Resource = "clusterdeployments"
	Kind     = "ClusterDeployment"
)

// The operations that have rules.
const (
	Create = "CREATE"
	Update = "UPDATE"
	Delete = "DELETE"
)

// The codes of a verdict.
const (
	codeAllowed    = 200
	codeBadRequest = 400
	codeInvalid    = 422
)

// maxFindings is far above what a real object can have.
const maxFindings = 200

// Features is what Hive's three configuration files allow.
type Features struct {
	ManagedDomains     []string
	PrivateLinkRegions []string
	// ClusterInstalls are the implementations of the contract clusterinstall.
	ClusterInstalls []Implementation
}

// Implementation is a kind that can install a cluster.
type Implementation struct{ Group, Version, Kind string }

// Request is one operation. An object is valid JSON, and empty or null where there is none.
type Request struct {
	Operation         string
	Object, OldObject []byte
}

// Answer is a verdict, and the namespace and name from the object's metadata.
type Answer struct {
	*pb.Verdict
	Namespace, Name string
	// OldIsBroken says that an update is denied because its old object cannot be decoded.
	OldIsBroken bool
}

// review is one request under way.
type review struct {
	*RuleSet
	Features
	decoder *decoder
	// cd is the object, which for a delete is the old one.
	cd, old *value

	verdict *pb.Verdict
	// rule is the id of the running rule.
	rule string
}

// RuleSet is the rules of one version of Hive.
type RuleSet struct {
	name  string
	shape func() *shape
	// semantic selects semantic equality: see comparison.
	semantic bool
	// mutable has the paths of the spec that an update may change.
	mutable []string
	// deleteNeedsObject denies a delete that comes without its object.
	deleteNeedsObject      bool
	create, update, delete []rule
}

// Name returns hive-2020 or hive-2026.
func (s *RuleSet) Name() string { return s.name }

// RuleSets returns each set, the newest last.
func RuleSets() []*RuleSet { return []*RuleSet{hive2020, hive2026} }

// FindRuleSet returns the named set.
func FindRuleSet(name string) (*RuleSet, error) {
	if i := slices.IndexFunc(RuleSets(), func(s *RuleSet) bool { return s.name == name }); i >= 0 {
		return RuleSets()[i], nil
	}
	return nil, fmt.Errorf("must be %s or %s, not %.60q", hive2020.name, hive2026.name, name)
}

// Rules returns the id of each rule.
func (s *RuleSet) Rules() (ids []string) {
	for _, r := range slices.Concat(s.create, s.update, s.delete) {
		ids = append(ids, r.id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Review judges a request about a ClusterDeployment. It allows an operation that has no rules.
func (s *RuleSet) Review(request Request, features Features) Answer {
	r := &review{RuleSet: s, Features: features, verdict: &pb.Verdict{Allowed: true, Code: codeAllowed}, rule: "decode"}
	r.decoder, _ = decoders.Get().(*decoder)
	defer r.decoder.recycle()
	switch request.Operation {
	case Create:
		r.cd = r.decode(request.Object, "object")
		r.run(s.create)
	case Update:
		if r.cd = r.decode(request.Object, "object"); r.cd != nil {
			r.old = r.decode(request.OldObject, "old object")
		}
		if r.old != nil && r.changesSpec() {
			r.run(s.update)
			r.addHints()
		}
	case Delete:
		if s.deleteNeedsObject || !missing(request.OldObject) {
			r.cd = r.decode(request.OldObject, "old object")
		}
		r.run(s.delete)
	}
	return Answer{
		Verdict: r.verdict, Namespace: r.cd.get("metadata.namespace"), Name: r.cd.get("metadata.name"),
		OldIsBroken: request.Operation == Update && r.cd != nil && r.old == nil,
	}
}

func missing(object []byte) bool {
	object = bytes.TrimSpace(object)
	return len(object) == 0 || string(object) == "null"
}

// decode denies the request, and returns nil, if the object is missing or invalid.
func (r *review) decode(object []byte, which string) *value {
	if missing(object) {
		r.refuse("", "the request has no "+which, "send the request through an API server")
		return nil
	}
	v, err := r.decoder.decode(r.shape(), object)
	wrong, isField := errors.AsType[*decodeError](err)
	switch kind, version := v.get("kind"), v.get("apiVersion"); {
	case isField && wrong.path != "":
		r.refuse(wrong.path[1:], fmt.Sprintf("in the %s, it %s", which, wrong.problem), "give it that type, or leave it out")
	case errors.Is(err, errTooManyValues):
		r.refuse("", fmt.Sprintf("the %s has more than %d values", which, maxValues), "shorten its longest lists and maps")
	case err != nil:
		r.refuse("", "the "+which+" is not a JSON object", "send a "+Kind)
	case kind != "" && kind != Kind:
		r.refuse("kind", "the "+which+" is of another kind", "send a "+Kind)
	case version != "" && version != Group+"/"+Version:
		r.refuse("apiVersion", "the "+which+" is of another version", "set it to "+Group+"/"+Version)
	default:
		return v
	}
	return nil
}

// run goes through the rules in order, until one refuses.
func (r *review) run(rules []rule) {
	for _, each := range rules {
		if r.verdict.GetCode() == codeBadRequest {
			return
		}
		r.rule = each.id
		each.check(r)
	}
}

// refuse ends the review with a 400, which replaces any causes so far. The running rule may still add paths.
func (r *review) refuse(path, problem, remedy string) {
	if r.verdict.GetCode() != codeBadRequest {
		r.verdict.Findings = nil
	}
	r.deny(codeBadRequest, &pb.AdmissionFinding{Path: path, Problem: problem, Remedy: remedy})
}

// cause is the type of a status cause.
type cause string

const (
	required     cause = "FieldValueRequired"
	invalid      cause = "FieldValueInvalid"
	forbidden    cause = "FieldValueForbidden"
	notSupported cause = "FieldValueNotSupported"
)

// flag adds a cause to a 422, and the review continues.
func (r *review) flag(c cause, path, problem, remedy string) {
	r.deny(codeInvalid, &pb.AdmissionFinding{Cause: string(c), Path: path, Problem: problem, Remedy: remedy})
}

func (r *review) deny(code int32, finding *pb.AdmissionFinding) {
	if r.verdict.Allowed, r.verdict.Code, finding.Rule = false, code, r.rule; len(r.verdict.GetFindings()) < maxFindings {
		r.verdict.Findings = append(r.verdict.Findings, finding)
	}
}

// warn adds a warning, up to the few that an API server passes on untruncated.
func (r *review) warn(text string) {
	const maxWarnings = 10
	if len(r.verdict.GetWarnings()) < maxWarnings {
		r.verdict.Warnings = append(r.verdict.Warnings, text)
	}
}

// Explain says in one line what a finding is, and what to do.
func Explain(f *pb.AdmissionFinding) string {
	return strings.TrimPrefix(f.GetPath()+": "+Advise(f), ": ")
}

// Advise is Explain without the path.
func Advise(f *pb.AdmissionFinding) string {
	advice := fmt.Sprintf("%s; %s (rule %s). %s", f.GetProblem(), f.GetRemedy(), f.GetRule(), f.GetHint())
	return strings.TrimSuffix(advice, ". ")
}
