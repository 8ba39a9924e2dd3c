package auth

import (
	"regexp"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
)

// issuerPrefix is as in okta:ann, or in https://issuer#ann, which is Kubernetes' default.
var issuerPrefix = regexp.MustCompile(`^(https://[^#]*#|[^@]*:)`)

// SamePerson reports whether two actors may be one person with two ways in, such as ann and oidc:ann@example.com.
// In doubt it says yes: that costs another approver, and a wrong no costs the second pair of eyes.
func SamePerson(a, b *pb.Actor) bool {
	userA, domainA := personOf(a.GetName())
	userB, domainB := personOf(b.GetName())
	return strings.EqualFold(userA, userB) && (domainA == "" || domainB == "" || strings.EqualFold(domainA, domainB))
}

// personOf drops an issuer's prefix, and the tag of ann+ops@example.com.
func personOf(name string) (user, domain string) {
	if strings.HasPrefix(name, "system:") { // a service account's namespace is part of its name
		return name, ""
	}
	user, domain, isEmail := strings.Cut(issuerPrefix.ReplaceAllString(name, ""), "@")
	if isEmail {
		user, _, _ = strings.Cut(user, "+")
	}
	return user, domain
}
