package rpc

import (
	"cmp"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm/class"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
)

// This file decides what a caller's credential may say.

const (
	maxUserLength = 256
	// minMemberTTL and the limit on valid credentials bound how fast a member can make the log grow.
	minMemberTTL = time.Minute
)

// terms is what a credential will say.
type terms struct {
	user   string
	groups []string
	ttl    time.Duration
	// member says that a member's grants set the terms.
	member bool
}

// termsFor treats an admin who names no user as any other member of the class, if it is one.
func termsFor(rights *auth.Rights, cluster labels.Set, req *pb.IssueCredentialRequest) (terms, error) {
	own, asked := rights.Actor.GetName(), req.GetTtl().AsDuration()
	t := terms{user: cmp.Or(req.GetUser(), own), groups: req.GetGroups()}
	grants := rights.May.Membership(cluster, req.GetSignerClass())
	allowed := grants.Groups()
	foreign := slices.ContainsFunc(t.groups, func(group string) bool { return !slices.Contains(allowed, group) })
	if rights.May.BesidesMember().Cluster(cluster) && (req.GetUser() != "" || grants == nil || foreign) {
		t.ttl = min(cmp.Or(asked, class.DefaultTTL), class.MaxTTL)
		return t, t.check()
	}
	switch {
	case grants == nil:
		return t, auth.Forbid(rights.Actor, "no grant makes you a member of class %s in cluster %s",
			req.GetSignerClass(), req.GetCluster())
	case t.user != own:
		return t, auth.Forbid(rights.Actor, "a member gets credentials only in its own name")
	case strings.HasPrefix(own, "system:"):
		// Such as a service account of the cluster that reviews tokens, whose namesake here is someone else.
		return t, auth.Forbid(rights.Actor, "a name that starts with system: is Kubernetes' own, so no member can have it")
	case foreign:
		return t, auth.Forbid(rights.Actor, "your grants give only the groups [%s]", strings.Join(allowed, ", "))
	case len(t.groups) == 0:
		t.groups = allowed
	}
	longest := grants.MaxTTL(t.groups)
	if t.ttl, t.member = min(cmp.Or(asked, longest), longest), true; t.ttl < min(minMemberTTL, longest) {
		return t, invalidf("a member's ttl must be %s at least", min(minMemberTTL, longest))
	}
	return t, t.check()
}

func isPursers(name string) bool { return strings.HasPrefix(name, "purser:") }

func (t terms) check() error {
	switch unfit := func(name string) bool { return !loggable(name, maxUserLength) }; {
	case unfit(t.user) || slices.ContainsFunc(t.groups, unfit) || len(t.groups) > class.MaxGroups:
		return invalidf("the user, and each of up to %d groups, must have 1 to %d bytes and no control character",
			class.MaxGroups, maxUserLength)
	case isPursers(t.user) || slices.ContainsFunc(t.groups, isPursers):
		return invalidf("users and groups that start with purser: are Purser's own: choose another")
	}
	return nil
}

// checkCredentialRequest returns the key to certify, which is nil for validate_only.
func checkCredentialRequest(req *pb.IssueCredentialRequest) (crypto.PublicKey, error) {
	if ttl := req.GetTtl(); ttl != nil && ttl.AsDuration() < time.Second {
		return nil, invalidf("the ttl must be a second at least")
	}
	if req.GetValidateOnly() {
		return nil, nil
	}
	csr, err := x509.ParseCertificateRequest(req.GetCertificateRequest())
	if err != nil || csr.CheckSignature() != nil {
		return nil, invalidf("certificate_request must be a PKCS #10 request in DER, signed by its own key")
	}
	if key, ok := csr.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() < 2048 {
		return nil, invalidf("an RSA key must have 2048 bits at least")
	}
	return csr.PublicKey, nil
}
