package auth

import (
	"testing"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestOneNameIsOnePersonButNotOneLogin(t *testing.T) {
	ann := &pb.Actor{Kind: pb.Actor_KIND_CERTIFICATE, Name: "ann"}
	for _, c := range []struct {
		kind          pb.Actor_Kind
		name          string
		person, login bool
	}{
		{pb.Actor_KIND_TOKEN, "ann", true, true},
		{pb.Actor_KIND_OS_USER, "ann", true, false},
		{pb.Actor_KIND_OIDC, "oidc:ann", true, false},
		{pb.Actor_KIND_OIDC, "oidc:Ann", true, false},
		{pb.Actor_KIND_OIDC, "oidc:ann@example.com", true, false},
		{pb.Actor_KIND_TOKEN, "https://login.example.com#ann", true, false},
		{pb.Actor_KIND_TOKEN, "system:serviceaccount:ci:ann", false, false},
		{pb.Actor_KIND_OIDC, "oidc:anna", false, false},
		{pb.Actor_KIND_CERTIFICATE, "bob", false, false},
	} {
		other := &pb.Actor{Kind: c.kind, Name: c.name}
		if person, login := SamePerson(ann, other), Login(ann) == Login(other); person != c.person || login != c.login {
			t.Errorf("%v is the same person: %t, and the same login: %t", other, person, login)
		}
	}
}

func TestAnEmailIsOnePersonWithinItsDomain(t *testing.T) {
	ann := &pb.Actor{Name: "oidc:ann@example.com"}
	for name, want := range map[string]bool{
		"Ann@Example.com": true, "okta:ann@example.com": true, "oidc:ann+ops@example.com": true, "ann": true,
		"oidc:ann@example.org": false, "oidc:bob@example.com": false, "oidc:ann.lee@example.com": false,
	} {
		if other := (&pb.Actor{Name: name}); SamePerson(ann, other) != want || SamePerson(other, ann) != want {
			t.Errorf("%s should be the same person: %t", name, want)
		}
	}
	if SamePerson(&pb.Actor{Name: "oidc:ann#EXT#@example.com"}, &pb.Actor{Name: "oidc:bob#EXT#@example.com"}) {
		t.Error("two guests of Entra ID are one person")
	}
}
