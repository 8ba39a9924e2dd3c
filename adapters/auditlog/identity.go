package auditlog

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Identity is someone to follow. It is known by signed fields, and never by a fingerprint.
type Identity struct {
	// Name is for people.
	Name string `json:"name"`
	// Since is when the holder got it. It is zero for one that has leaked.
	Since time.Time `json:"since,omitzero"`
	// Requests counts its events.
	Requests int `json:"requests"`

	match
	// text is its needle.
	text []byte
	// secret is NAMESPACE/NAME for a leaf, which counts only once the holder has read it.
	secret string
}

// match is what a user must have. An empty field matches all.
type match struct {
	user, group, credentialID, userPrefix, pod string
	// groups, joined by line ends, must all be there.
	groups string
	// legacy is for a token with no credential id, and certificate for no token at all.
	legacy, certificate bool
}

func (m match) matches(u user) bool {
	ids := u.Extra.CredentialIDs
	isToken := slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(id, trust.JTIPrefix) })
	lacks := func(group string) bool { return group != "" && !slices.Contains(u.Groups, group) }
	return (m.user == "" || m.user == u.Username) && strings.HasPrefix(u.Username, m.userPrefix) &&
		!lacks(m.group) && !slices.ContainsFunc(strings.Split(m.groups, "\n"), lacks) &&
		(m.credentialID == "" || slices.Contains(ids, m.credentialID)) &&
		(m.pod == "" || slices.Contains(u.Extra.PodNames, m.pod)) && (!m.legacy || len(ids) == 0) &&
		(!m.certificate || !isToken)
}

// needle is in each line that the identity matches. It is the longest stretch that no JSON encoder would escape.
func (m match) needle() []byte {
	escapable := func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"\/<>&'=`, r) }
	var longest []byte
	for _, field := range []string{m.credentialID, m.group, m.pod, m.user, m.userPrefix} {
		for _, stretch := range bytes.FieldsFunc([]byte(field), escapable) {
			if len(stretch) > len(longest) {
				longest = stretch
			}
		}
		if field != "" {
			break
		}
	}
	return longest
}

// Identities returns whom an incident is about. A leaf that the holder could read is followed only once it was read.
func Identities(i *pb.Incident) (all []*Identity) {
	for _, c := range i.GetCredentials() {
		if cert, err := trust.ParseCert(c.GetCertificate().GetDer()); err == nil && !cert.IsCA {
			all = append(all, ofCertificate(cert))
		} else if t := c.GetToken(); t != nil {
			all = append(all, ofToken(t))
		}
	}
	for _, r := range i.GetRemedies() {
		for _, leaf := range r.GetLeaves() {
			m := ofSubject(leaf.GetUser(), leaf.GetGroups())
			if leaf.GetRandomSuffix() {
				m.user, m.userPrefix = "", leaf.GetUser()
			}
			all = append(all,
				&Identity{Name: "the user of the leaf in Secret " + leaf.GetSecret(), match: m, secret: leaf.GetSecret()})
		}
		switch t := r.GetTarget(); {
		case t.GetLogin():
			name := fmt.Sprintf("the member %q", t.GetUser())
			all = append(all, &Identity{Name: name, match: match{user: t.GetUser(), certificate: true}})
		case r.GetKind() == pb.Remedy_KIND_REPLACE_LEAF:
			leaf := &Identity{Name: "the leaf in Secret " + r.GetLeafSecret(),
				match: match{group: trust.CredentialGroup + t.GetId()}}
			if r.GetExposure() {
				leaf.secret = r.GetNamespace() + "/" + r.GetLeafSecret()
			}
			all = append(all, leaf)
		}
	}
	return all
}

func ofCertificate(cert *trust.Cert) *Identity {
	name := cert.Subject.CommonName
	if id := cert.CredentialID(); id != "" {
		return &Identity{Name: fmt.Sprintf("credential %s of user %q", id, name),
			match: match{group: trust.CredentialGroup + id}}
	}
	return &Identity{Name: fmt.Sprintf("any certificate of user %q", name), match: ofSubject(name, cert.Groups())}
}

func ofSubject(name string, groups []string) match {
	return match{user: name, groups: strings.Join(groups, "\n"), certificate: true}
}

func accountUser(namespace, name string) string {
	return trust.ServiceAccountPrefix + namespace + ":" + name
}

func ofToken(t *pb.TokenClaims) *Identity {
	name := accountUser(t.GetNamespace(), t.GetServiceAccount())
	if t.GetJti() == "" {
		return &Identity{Name: "any legacy token of " + name, match: match{user: name, legacy: true}}
	}
	id := trust.JTIPrefix + t.GetJti()
	return &Identity{Name: fmt.Sprintf("token %s of %s", t.GetJti(), name), match: match{credentialID: id}}
}

// begotten returns the identity that a finding has given the holder, or nil.
func (e *event) begotten(kind string) *Identity {
	namespace, name := e.ObjectRef.Namespace, e.name()
	account, issued := accountUser(namespace, name), e.Annotations.Issued
	var m match
	var what string
	switch legacy := e.RequestObject.Metadata.Annotations.ServiceAccount; {
	case kind == KindToken && issued != "":
		m, what = match{credentialID: issued}, "the token "+strings.TrimPrefix(issued, trust.JTIPrefix)+" of "+account
	case e.Verb != "create" && e.status() != http.StatusCreated || e.ObjectRef.Subresource != "" || name == "":
		return nil
	case kind == KindAccount:
		m, what = match{user: account}, "the new service account "+account
	case kind == KindSecret && legacy != "":
		m = match{user: accountUser(namespace, legacy), legacy: true}
		what = "any legacy token of " + m.user
	case kind == KindWorkload && e.ObjectRef.Resource == "pods":
		m, what = match{pod: name, userPrefix: accountUser(namespace, "")}, "the pod "+namespace+"/"+name
	case kind == KindCSR && e.requested() != nil && e.requested().Username != "":
		m = ofSubject(e.requested().Username, e.requested().Groups)
		what = fmt.Sprintf("any certificate of user %q, as CSR %s asks for", m.user, name)
	default:
		return nil
	}
	return &Identity{Name: what, Since: e.Time, match: m}
}

// readsSecret reports whether the event has delivered a Secret NAMESPACE/NAME.
func (e *event) readsSecret(secret string) bool {
	namespace, name, _ := strings.Cut(secret, "/")
	ref := e.ObjectRef
	return ref.Resource == "secrets" && e.reads() && (ref.Namespace == "" || ref.Namespace == namespace) &&
		(ref.Name == "" || ref.Name == name)
}
