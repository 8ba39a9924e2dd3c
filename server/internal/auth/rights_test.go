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
		{pb.Actor_KIND_OIDC, "oidc:anna", false, false},
		{pb.Actor_KIND_CERTIFICATE, "bob", false, false},
	} {
		other := &pb.Actor{Kind: c.kind, Name: c.name}
		if person, login := SamePerson(ann, other), Login(ann) == Login(other); person != c.person || login != c.login {
			t.Errorf("%v is the same person: %t, and the same login: %t", other, person, login)
		}
	}
}
