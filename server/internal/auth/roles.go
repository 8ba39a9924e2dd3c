// Package auth has the roles, the grants in force, and what those allow a caller.
package auth

// The roles.
const (
	viewer   = "viewer"
	auditor  = "auditor"
	operator = "operator"
	Claimant = "claimant"
	Member   = "member"
	admin    = "admin"
)

// The sets of roles that rules name. Roles has every role.
var (
	Roles             = []string{viewer, auditor, operator, Claimant, Member, admin}
	Readers           = []string{viewer, auditor, operator, Claimant, admin}
	Members           = []string{Member, admin}
	ViewersAndMembers = []string{viewer, auditor, operator, Member, admin}
	Viewers           = []string{viewer, auditor, operator, admin}
	Auditors          = []string{auditor, admin}
	Operators         = []string{operator, admin}
	Approvers         = []string{operator, Member, admin}
	Claimants         = []string{Claimant, admin}
	Admins            = []string{admin}
)

// Rules maps full method names to their rules. A method that is missing is denied to all.
type Rules map[string]Rule

// Rule says who may call a method.
type Rule struct {
	Roles []string
	// Anyone marks a method that needs an identity, but no role.
	Anyone bool
	// Global marks a method that is about no cluster, or about all. A grant with a selector does not count for it.
	Global bool
	// Stateless marks a method that does not read the log, and so works while the log is down.
	Stateless bool
	// Writes marks a method whose denials are recorded.
	Writes bool
	// Targets names what a denied request was aimed at. The default is the request's id. A method that creates
	// an object should name something other than the id that its caller makes up, so that repeats are coalesced.
	Targets func(request any) []Target
}

// Target is a thing that a request names, such as cluster prod.
type Target struct{ Kind, Name string }
