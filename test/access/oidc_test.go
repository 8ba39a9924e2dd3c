package access

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

const oidcGrants = `access:
  - {role: viewer, groups: ["oidc:sre"]}
  - {role: admin, users: [root@example.com], groups: [admins]}
`

var ann = lab.Person("ann@example.com", "sre")

func startIssuer(t *testing.T) *lab.Issuer {
	issuer := lab.StartIssuer()
	t.Cleanup(issuer.Stop)
	issuer.LogInAs(ann)
	return issuer
}

func (s *served) bearing(token string) context.Context {
	return metadata.AppendToOutgoingContext(s.ctx, "authorization", "Bearer "+token)
}

func (s *served) identity(token string) (*pb.Identity, error) {
	return pb.NewAccessServiceClient(s.with(lab.Pair{})).GetIdentity(s.bearing(token), &pb.GetIdentityRequest{})
}

func (s *served) wantRefusal(err error, says string) {
	s.t.Helper()
	if status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), says) {
		s.t.Errorf("got %v, want a refusal that says %q", err, says)
	}
}

func TestAnIDTokenIsRefusedWithItsCause(t *testing.T) {
	issuer, other := startIssuer(t), startIssuer(t)
	s := prepare(t, ", "+issuer.Config())
	s.start(strings.Replace(s.config(oidcGrants), "clientCAFile: ca.crt, ", "", 1))
	good := issuer.Token(ann)
	who, err := s.identity(good)
	if s.must(err); who.GetActor().GetKind() != pb.Actor_KIND_OIDC || who.GetActor().GetName() != "oidc:ann@example.com" ||
		!slices.Equal(who.GetGroups(), []string{"oidc:sre"}) || len(who.GetGrants()) != 1 {
		t.Errorf("ann is %v", who)
	}

	parts, root := strings.Split(good, "."), strings.Split(issuer.Token(lab.Person("root@example.com")), ".")
	header := func(algorithm jose.SignatureAlgorithm) string {
		return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"alg":%q}`, algorithm))
	}
	for _, c := range []struct{ token, says string }{
		{issuer.Token(ann.With("exp", time.Now().Add(-time.Second).Unix())), "the token expired at"},
		{issuer.Token(ann.With("exp", nil)), "has no expiry"},
		{issuer.Token(ann.With("nbf", time.Now().Add(time.Hour).Unix())), "not before"},
		{issuer.Token(ann.With("aud", "grafana")), `for the audience "grafana"`},
		{issuer.Token(ann.With("aud", nil)), `for the audience ""`},
		{other.Token(ann), "is from the issuer"},
		{issuer.Token(ann.With("iss", other.URL)), "is from the issuer"},
		{issuer.Token(ann.With("iss", issuer.URL+"/")), "different provider"},
		{other.Token(ann.With("iss", issuer.URL)), "signature is not from a key"},
		{parts[0] + "." + root[1] + "." + parts[2], "signature is not from a key"},
		{header("none") + "." + parts[1] + ".", "is not signed"},
		{header(jose.HS256) + "." + parts[1] + "." + parts[2], "is not signed"},
		{rand.Text(), "is not an OIDC ID token"},
		{issuer.Token(ann.With("email_verified", false)), "has not verified"},
		{issuer.Token(ann.With("email_verified", nil)), "has not verified"},
		{issuer.Token(ann.With("email", nil)), `no text in the claim "email"`},
		{issuer.Token(ann.With("email", "ann\n@example.com")), "no control character"},
		{issuer.Token(ann.With("groups", 7)), "not a list of names"},
	} {
		_, err := s.identity(c.token)
		if s.wantRefusal(err, c.says); issuer.Leaks(fmt.Sprint(err)) {
			t.Errorf("the error has the token: %v", err)
		}
	}

	details := status.Convert(s.whoami(s.as("root@example.com"))).Details()
	if hint, _ := details[len(details)-1].(*pb.LoginHint); hint.GetIssuer() != issuer.URL ||
		hint.GetClientId() != lab.PublicClient {
		t.Errorf("a caller with no token learns %v", details)
	}
	if s.stop(); issuer.Leaks(s.log.String()) {
		t.Error("the server's log has a token")
	}
}

func TestClaimsAsOtherIssuersWriteThem(t *testing.T) {
	s := prepare(t, "")
	issuer, err := lab.StartTLSIssuer(s.pair(s.ca.Server()))
	s.must(err)
	defer issuer.Stop()
	s.limits = fmt.Sprintf(", oidc: {issuer: %q, clientID: purser, usernameClaim: upn, groupsClaim: roles}", issuer.URL)
	token := issuer.Token(lab.Claims{"upn": "Zoë", "roles": "sre", "aud": []string{"grafana", "purser"}})
	s.start(s.config(oidcGrants))
	_, err = s.identity(token)
	s.wantCode("an issuer under an unknown CA", err, codes.Unavailable)
	s.awaitLog("unknown authority", 1)
	s.stop()

	s.start(strings.Replace(s.config(oidcGrants), "usernameClaim", "caFile: ca.crt, usernameClaim", 1))
	who, err := s.identity(token)
	if s.must(err); who.GetActor().GetName() != "oidc:Zoë" || !slices.Equal(who.GetGroups(), []string{"oidc:sre"}) {
		t.Errorf("the caller is %v", who)
	}
}

var plainToken = regexp.MustCompile(`<[\w:@./]+>`)

// reviewer is a cluster that takes each token <USER/GROUP>. It counts the reviews of JWTs.
func (s *served) reviewer() (jwts *atomic.Int32) {
	jwts = new(atomic.Int32)
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "eyJ") {
			jwts.Add(1)
		}
		user, group, _ := strings.Cut(strings.Trim(plainToken.FindString(string(body)), "<>"), "/")
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview",
			"status": map[string]any{"authenticated": true,
				"user": map[string]any{"username": user, "groups": []string{group}}}})
	}))
	s.t.Cleanup(cluster.Close)
	s.write("reviewer",
		`{clusters: [{name: c, cluster: {server: "`+cluster.URL+`"}}], contexts: [{name: c, context: {cluster: c}}]}`)
	return jwts
}

func TestOIDCNamesDoNotCollideWithOthers(t *testing.T) {
	issuer := startIssuer(t)
	s := prepare(t, ", tokenReview: {kubeconfig: reviewer}, "+issuer.Config())
	jwts := s.reviewer()
	s.start(s.config(oidcGrants))

	who, err := s.identity(issuer.Token(lab.Person("root@example.com", "admins")))
	if s.must(err); len(who.GetGrants()) > 0 {
		t.Errorf("a login has the grants of a certificate: %v", who)
	}
	s.must(s.whoami(s.as("root@example.com", "admins")))
	who, err = s.identity("<bob/admins>")
	if s.must(err); who.GetActor().GetKind() != pb.Actor_KIND_TOKEN || len(who.GetGrants()) != 1 {
		t.Errorf("the cluster's user is %v", who)
	}
	for _, name := range [][2]string{{"oidc:ann@example.com", "dev"}, {"bob", "oidc:sre"}} {
		s.wantRefusal(s.whoami(s.as(name[0], name[1])), "starts with oidc:")
		_, err := s.identity("<" + name[0] + "/" + name[1] + ">")
		s.wantRefusal(err, "starts with oidc:")
	}

	_, err = s.identity(issuer.Token(ann.With("aud", "grafana")))
	if s.wantRefusal(err, "audience"); jwts.Load() > 0 {
		t.Error("a token of the issuer was sent to the cluster")
	}
}

func TestTheIssuerMayBeDownAndRotateItsKeys(t *testing.T) {
	issuer := startIssuer(t)
	issuer.SetDown(true)
	s := serve(t, ", "+issuer.Config(), oidcGrants)
	s.awaitLog("nobody can log in until the OIDC issuer answers", 1)
	old := issuer.Token(ann)
	_, err := s.identity(old)
	s.wantCode("a token, before any key is known", err, codes.Unavailable)
	s.must(s.whoami(s.as("root@example.com")))

	for _, down := range []bool{false, true} {
		issuer.SetDown(down)
		_, err = s.identity(old)
		s.must(err)
	}
	issuer.SetDown(false)
	issuer.RotateKey()
	_, err = s.identity(issuer.Token(ann))
	s.must(err)
	_, err = s.identity(old)
	s.wantRefusal(err, "signature is not from a key")
}

func TestAStreamEndsWhenItsIDTokenExpires(t *testing.T) {
	issuer := startIssuer(t)
	s := serve(t, ", "+issuer.Config(), oidcGrants)
	history := pb.NewHistoryServiceClient(s.with(lab.Pair{}))
	s.must(lab.Eventually(s.ctx, func() error { // a slow machine may miss the token's short life
		expiry := time.Unix(time.Now().Unix()+3, 0)
		token := issuer.Token(ann.With("exp", expiry.Unix()))
		stream, err := history.ReadHistory(s.bearing(token), &pb.ReadHistoryRequest{Follow: true})
		s.must(err)
		if _, err := stream.Recv(); err != nil {
			return err
		}
		if s.wantRefusal(drain(stream), "the token expired at"); time.Now().Before(expiry) {
			t.Error("the stream has ended before its token")
		}
		return nil
	}))
}
