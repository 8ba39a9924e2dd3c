package access

import (
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/purser/purser/console"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

// This file tries the console's pages and actions. A visitor is named after its role, with "dev-" if it has a selector.

const (
	pagesHome  = "http://127.0.0.1:8080/secret"
	everyGrant = `access:
  - {role: viewer, users: [viewer]}
  - {role: auditor, users: [auditor]}
  - {role: operator, users: [operator, asker]}
  - {role: admin, users: [admin]}
  - {role: claimant, users: [claimant], pools: [small], namespaces: [a]}
  - {role: member, users: [member], classes: [sre-break-glass]}
  - {role: viewer, users: [dev-viewer], clusterSelector: env=dev}
  - {role: auditor, users: [dev-auditor], clusterSelector: env=dev}
  - {role: operator, users: [dev-operator], clusterSelector: env=dev}
  - {role: admin, users: [dev-admin], clusterSelector: env=dev}
`
	viewers = "viewer auditor operator"
	// markup would run a script, and turn the text around.
	markup = `<img src=x onerror="alert(1)">'"&amp;` + "\u202e"
)

var visitorNames = strings.Fields("viewer auditor operator admin claimant member nobody dev-viewer dev-auditor " +
	"dev-operator dev-admin")

type visitor struct {
	name  string
	pages http.Handler
}

func pagesOf(conn *grpc.ClientConn) http.Handler {
	home, _ := url.Parse(pagesHome)
	return console.New(console.Options{Conn: conn, URL: home})
}

func (s *served) visitors() (all []visitor) {
	for _, name := range visitorNames {
		all = append(all, visitor{name, pagesOf(s.as(name))})
	}
	return all
}

// may is written from the manual. cluster is empty for what is no cluster's, which a selector never covers.
func (v visitor) may(roles, cluster string) bool {
	role, limited := strings.CutPrefix(v.name, "dev-")
	return slices.Contains(strings.Fields(roles+" admin"), role) && (!limited || cluster == "dev")
}

// open sends a form with POST, unless it is nil.
func (v visitor) open(path string, form url.Values) (int, string) {
	request := httptest.NewRequest(http.MethodGet, pagesHome+path, nil)
	if form != nil {
		request = httptest.NewRequest(http.MethodPost, pagesHome+path, strings.NewReader(form.Encode()))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response := httptest.NewRecorder()
	v.pages.ServeHTTP(response, request)
	return response.Code, response.Body.String()
}

func isRefusal(code int) bool { return code == http.StatusForbidden || code == http.StatusNotFound }

// create makes an object of a kind, with markup in its reason, and returns its id.
func (s *served) create(kind, cluster, id string) string {
	s.t.Helper()
	var err error
	switch kind {
	case "revocation":
		_, err = pb.NewRevocationServiceClient(s.owner).CreateRevocation(s.ctx,
			&pb.CreateRevocationRequest{Id: id, Cluster: cluster, SignerClass: class, Reason: markup})
	case "campaign", "paused":
		campaigns := pb.NewCampaignServiceClient(s.owner)
		_, err = campaigns.CreateCampaign(s.ctx, &pb.CreateCampaignRequest{Id: id,
			Request: &pb.CampaignRequest{Selector: "env=" + cluster, SignerClass: class, Reason: markup}})
		if kind == "paused" && err == nil {
			_, err = campaigns.PauseCampaign(s.ctx, &pb.PauseCampaignRequest{Id: id})
		}
	case "block":
		_, err = pb.NewBlockServiceClient(s.owner).CreateBlocks(s.ctx,
			&pb.CreateBlocksRequest{Id: id, Cluster: cluster, User: markup + id, Reason: markup})
	case "rotation":
		s.endRotations()
		_, err = pb.NewRotationServiceClient(s.owner).CreateRotation(s.ctx,
			&pb.CreateRotationRequest{Id: id, Cluster: cluster, Reason: markup})
	case "incident":
		_, err = pb.NewIncidentServiceClient(s.owner).CreateIncident(s.ctx, &pb.CreateIncidentRequest{Id: id, Reason: markup,
			Credentials: []*pb.LeakedCredential{{Kind: "token", Source: markup, Token: &pb.TokenClaims{
				Clusters: []string{cluster}, Namespace: "ci", ServiceAccount: "runner", Secret: id,
			}}}})
	case "claim":
		_, err = pb.NewClaimServiceClient(s.as("claimant")).CreateClaim(s.ctx,
			&pb.CreateClaimRequest{Id: id, Pool: "small", LegalEntity: "acme", Access: &pb.ClaimAccess{Secret: "a/" + id}})
	case "approval":
		_, err := pb.NewBlockServiceClient(s.as("asker")).CreateBlocks(s.ctx,
			&pb.CreateBlocksRequest{Id: id, Cluster: cluster, User: markup + id, Reason: markup})
		return s.held(err)
	default:
		return kind
	}
	s.must(err)
	return id
}

// endRotations makes room, since a cluster has one at a time.
func (s *served) endRotations() {
	rotations := pb.NewRotationServiceClient(s.owner)
	s.must(lab.Eventually(s.ctx, func() error {
		open, err := rotations.ListRotations(s.ctx, &pb.ListRotationsRequest{Open: true})
		for _, r := range open.GetRotations() {
			_, err = rotations.CancelRotation(s.ctx, &pb.CancelRotationRequest{Id: r.GetId()})
			err = errors.Join(err, fmt.Errorf("rotation %s is %s", r.GetId(), r.GetState()))
		}
		return err
	}))
}

func (s *served) holdBlocks() {
	s.reload(s.config(everyGrant+"approvals: [{actions: [block]}]\n"), "reloaded the config")
}

// anAccount returns an account that stays Requested or Creating, since AWS is down.
func (s *served) anAccount() string {
	c, err := pb.NewClaimServiceClient(s.owner).CreateClaim(s.ctx,
		&pb.CreateClaimRequest{Id: "customer", LegalEntity: "acme",
			Access: &pb.ClaimAccess{StsRoleArn: "arn:aws:iam::111122223333:role/r"}})
	s.must(err)
	s.must(lab.Eventually(s.ctx, func() error {
		if c, err = pb.NewClaimServiceClient(s.owner).GetClaim(s.ctx,
			&pb.GetClaimRequest{Id: "customer"}); c.GetAccount() == "" {
			return errors.Join(err, errors.New("the claim has no account"))
		}
		return nil
	}))
	return c.GetAccount()
}

func TestEveryPageAgainstEveryVisitor(t *testing.T) {
	s := serve(t, "", everyGrant)
	type page struct{ path, roles, cluster string }
	everyone := viewers + " claimant member nobody"
	pages := []page{
		{"/", everyone, "dev"}, {"/me", everyone, "dev"}, {"/static/console.css", everyone, "dev"},
		{"/contain", "operator", "dev"}, {"/contain/keys", "operator", "dev"},
		{"/new/revocation", "operator", "dev"}, {"/new/block", "operator", "dev"},
		{"/account", viewers + " claimant", ""}, {"/pool/small", viewers, ""}, {"/account/" + s.anAccount(), viewers, ""},
		{"/claim/" + s.create("claim", "", "own"), viewers + " claimant", ""}, {"/claim/customer", viewers, ""},
		{"/approval", viewers + " member", "dev"},
	}
	for _, list := range strings.Fields("fleet history revocation campaign block rotation incident") {
		pages = append(pages, page{"/" + list, viewers, "dev"})
	}
	for _, cluster := range []string{"prod", "dev"} {
		pages = append(pages, page{"/cluster/" + cluster, viewers, cluster},
			page{"/class/" + cluster + "/" + class, viewers, cluster},
			page{"/cluster/" + cluster + "/doctor", "operator", cluster})
		for _, kind := range strings.Fields("revocation campaign block rotation incident") {
			path := "/" + kind + "/" + s.create(kind, cluster, kind+"-of-"+cluster)
			pages = append(pages, page{path, viewers, cluster}, page{"/receipt" + path, "auditor", cluster})
		}
	}
	s.holdBlocks()
	for _, cluster := range []string{"prod", "dev"} {
		pages = append(pages, page{"/approval/" + s.create("approval", cluster, "held-of-"+cluster), viewers, cluster})
	}

	ofProd, showMarkup := regexp.MustCompile(`of-prod|[/> ]prod\b[^-]`), 0
	for _, v := range s.visitors() {
		for _, p := range pages {
			code, body := v.open(p.path, nil)
			if may := v.may(p.roles, p.cluster); may && code != http.StatusOK || !may && !isRefusal(code) {
				t.Errorf("%s gives %d to %s:\n%s", p.path, code, v.name, mainOf(body))
			}
			if found := ofProd.FindString(body); found != "" && !v.may(viewers, "prod") && v.name != "member" &&
				p.cluster != "prod" {
				t.Errorf("%s shows %q to %s", p.path, found, v.name)
			}
			if strings.HasPrefix(p.path, "/receipt") {
				continue
			}
			if strings.Contains(body, "<img src=x") || strings.Contains(body, "\u202e") {
				t.Errorf("%s has a user's markup", p.path)
			}
			if strings.Contains(html.UnescapeString(body), strings.TrimSuffix(markup, "\u202e")+`\u202e`) {
				showMarkup++
			}
		}
	}
	if showMarkup < 50 {
		t.Errorf("only %d pages show the reason as text", showMarkup)
	}
}

func mainOf(body string) string {
	_, main, _ := strings.Cut(body, "<main")
	return fmt.Sprintf("%.600s", strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(main, " ")), " "))
}

var hiddenInput = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)">`)

// act fills in an action's form as a browser would. Without a form, it sends one all the same.
func (v visitor) act(path, reason string) (shown, sent int, body string) {
	form := url.Values{"credentials": {`{"credentials": [{"kind": "password"}]}`}}
	if strings.HasPrefix(path, "/do/contain") {
		shown, body = v.open(path, form)
	} else {
		shown, body = v.open(path, nil)
	}
	for _, input := range hiddenInput.FindAllStringSubmatch(body, -1) {
		form.Set(input[1], html.UnescapeString(input[2]))
	}
	for name, value := range map[string]string{"confirm": "yes", "reason": reason, "node": "n1", "ttl": "1h"} {
		form.Set(name, value)
	}
	sent, body = v.open(path, form)
	return shown, sent, body
}

// deeds returns the records that a user has caused, apart from denials.
func (s *served) deeds(user string) (records []*pb.Record) {
	history := pb.NewHistoryServiceClient(s.owner)
	stream, err := history.ReadHistory(s.ctx, &pb.ReadHistoryRequest{Filter: &pb.HistoryFilter{Actor: user}})
	for err == nil {
		var r *pb.Record
		if r, err = stream.Recv(); err == nil && r.GetMachine() != "access" {
			records = append(records, r)
		}
	}
	if !errors.Is(err, io.EOF) {
		s.t.Fatal(err)
	}
	return records
}

// pageAction is tried on a new object each time, whose id takes the place of $ID.
type pageAction struct {
	path, object, roles string
	// global is about no cluster. idle is one that the state of its object refuses, or makes needless.
	global, idle bool
	// harmless needs no reason.
	harmless bool
}

func TestEveryActionAgainstEveryVisitor(t *testing.T) {
	s := serve(t, "", everyGrant)
	account := s.anAccount()
	_, err := pb.NewAccountServiceClient(s.owner).PauseAccount(s.ctx, &pb.PauseAccountRequest{Id: account})
	s.must(err)
	s.tryActions([]pageAction{
		{path: "revoke?cluster=$C&class=" + class, roles: "operator"},
		{path: "revoke?selector=env%3D$C&class=" + class, roles: "operator"},
		{path: "force-revocation?id=$ID", object: "revocation", roles: "operator"},
		{path: "cancel-revocation?id=$ID", object: "revocation", roles: "operator"},
		{path: "pause-campaign?id=$ID", object: "campaign", roles: "operator"},
		{path: "resume-campaign?id=$ID", object: "paused", roles: "operator"},
		{path: "force-campaign?id=$ID", object: "campaign", roles: "operator"},
		{path: "cancel-campaign?id=$ID", object: "campaign", roles: "operator"},
		{path: "block?cluster=$C&user=mallory", roles: "operator"},
		{path: "block?selector=env%3D$C&user=mallory", roles: "operator"},
		{path: "lift-block?id=$ID", object: "block"},
		{path: "close-incident?id=$ID", object: "incident", roles: "operator"},
		{path: "drill?id=$C", roles: "operator", idle: true, harmless: true},
		{path: "rotate?id=$C"},
		{path: "cancel-rotation?id=$ID", object: "rotation"},
		{path: "skip-node?id=$ID", object: "rotation", idle: true},
		{path: "release-claim?id=$ID", object: "claim", roles: "claimant", global: true},
		{path: "extend-claim?id=$ID", object: "claim", roles: "claimant", global: true, idle: true, harmless: true},
		{path: "pause-pool?id=large", global: true},
		{path: "resume-pool?id=large", global: true, harmless: true},
		{path: "account?choice=resume&id=" + account, global: true},
	})
	for _, v := range s.visitors() {
		for path, roles := range map[string]string{"/do/contain": "operator", "/do/contain?rotate=yes": ""} {
			before := len(s.deeds(v.name))
			_, sent, body := v.act(path, "a reason")
			if may := v.may(roles, "dev"); may != (sent == http.StatusSeeOther) || may != (len(s.deeds(v.name)) > before) {
				t.Errorf("%s gives %d to %s:\n%s", path, sent, v.name, mainOf(body))
			}
		}
	}
	s.holdBlocks()
	s.tryActions([]pageAction{
		{path: "approve?id=$ID", object: "approval", roles: "operator"},
		{path: "reject?id=$ID", object: "approval", roles: "operator"},
		{path: "override?id=$ID", object: "approval"},
	})
}

func (s *served) tryActions(actions []pageAction) {
	visitors := s.visitors()
	for i, a := range actions {
		clusters := []string{"dev", "prod"}
		if a.global {
			clusters = []string{""}
		}
		for _, cluster := range clusters {
			var id string
			for j, v := range visitors {
				if id == "" { // a refusal leaves the object for the next visitor
					id = s.create(a.object, cluster, fmt.Sprintf("%s-%s%d-%d", a.object, cluster, i, j))
				}
				if s.tryAction(v, a, "/do/"+strings.NewReplacer("$ID", id, "$C", cluster).Replace(a.path), cluster) {
					id = ""
				}
			}
		}
	}
}

// tryAction reports whether the visitor may take the action.
func (s *served) tryAction(v visitor, a pageAction, path, cluster string) bool {
	if strings.Contains(path, "rotate") {
		s.endRotations()
	}
	may, before := v.may(a.roles, cluster), len(s.deeds(v.name))
	if may && !a.harmless {
		if _, sent, _ := v.act(path, " "); sent != http.StatusBadRequest || len(s.deeds(v.name)) > before {
			s.t.Errorf("%s with no reason gives %d to %s", path, sent, v.name)
		}
	}
	shown, sent, body := v.act(path, "for "+v.name)
	done := s.deeds(v.name)[before:]
	var right bool
	switch {
	case !may:
		right = isRefusal(shown) && isRefusal(sent) && len(done) == 0
	case a.idle:
		right = !isRefusal(shown) && !isRefusal(sent)
	default:
		right = shown == http.StatusOK && sent == http.StatusSeeOther &&
			(a.harmless || strings.Contains(fmt.Sprint(done), "for "+v.name))
	}
	if !right {
		s.t.Errorf("%s gives %d and %d to %s, with %d records:\n%s", path, shown, sent, v.name, len(done), mainOf(body))
	}
	return may
}

func TestThePagesServeOnlyTheirOwnAddress(t *testing.T) {
	s := serve(t, "", everyGrant)
	pages := pagesOf(s.as("admin"))
	const origin = "http://127.0.0.1:8080"
	pause := pagesHome + "/do/pause-pool?id=small"
	for _, c := range []struct {
		method, url, headers string
		want                 int
	}{
		{"GET", origin + "/", "", 403},
		{"GET", origin + "/static/console.css", "", 403},
		{"GET", origin + "/changes", "", 403},
		{"GET", origin + "/secre/fleet", "", 403},
		{"GET", origin + "/Secret/fleet", "", 403},
		{"GET", origin + "/x/../secret/fleet", "", 403},
		{"POST", origin + "/do/pause-pool?id=small", "", 403},
		{"GET", "http://rebound.example:8080/secret/fleet", "", 421},
		{"GET", "http://127.0.0.1:8081/secret/fleet", "", 421},
		{"GET", pagesHome + "/fleet", "Origin=http://127.0.0.1:8081", 403},
		{"GET", pagesHome + "/fleet", "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=iframe", 403},
		{"GET", pagesHome + "/changes", "Sec-Fetch-Site=same-site Sec-Fetch-Dest=empty", 403},
		{"POST", pause, "Origin=https://example.com", 403},
		{"POST", pause, "Origin=null", 403},
		{"POST", pause, "Sec-Fetch-Site=same-site Sec-Fetch-Dest=document", 403},
		{"GET", pause + "&confirm=yes&reason=r", "", 200},
		{"GET", pagesHome + "/fleet", "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=document", 200},
		{"GET", pagesHome + "/templates/frame.html", "", 404},
		{"GET", pagesHome + "/revocation/%ff", "", 400},
		{"GET", pagesHome + "/fleet?selector=%3D%3D%3D", "", 400},
		{"GET", pagesHome + "/history?since=yesterday", "", 400},
		{"GET", pagesHome, "", 303},
	} {
		request := httptest.NewRequest(c.method, c.url, strings.NewReader("confirm=yes&reason=r"))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		for header := range strings.FieldsSeq(c.headers) {
			name, value, _ := strings.Cut(header, "=")
			request.Header.Set(name, value)
		}
		response := httptest.NewRecorder()
		pages.ServeHTTP(response, request)
		if policy := response.Header().Get("Content-Security-Policy"); response.Code != c.want ||
			!strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s %s with %q gives %d, under the policy %q", c.method, c.url, c.headers, response.Code, policy)
		}
	}
	if done := s.deeds("admin"); len(done) > 0 {
		t.Errorf("the log has %v", done)
	}
}

func TestAnOldDryRunConfirmsNoMoreThanItShowed(t *testing.T) {
	s := serve(t, "", everyGrant)
	v := visitor{"operator", pagesOf(s.as("operator"))}
	forms := map[string]url.Values{"/do/revoke?selector=env%3Ddev&class=" + class: nil,
		"/do/block?selector=env%3Ddev&user=u": nil}
	for path := range forms {
		_, body := v.open(path, nil)
		forms[path] = url.Values{"reason": {"r"}}
		for _, input := range hiddenInput.FindAllStringSubmatch(body, -1) {
			forms[path].Set(input[1], input[2])
		}
	}
	s.reload(allDev(s.config(everyGrant)), "reloaded the config")
	for path, form := range forms {
		if code, body := v.open(path, form); code != http.StatusConflict || len(s.deeds(v.name)) > 0 {
			t.Errorf("%s gives %d:\n%s", path, code, mainOf(body))
		}
	}
}

func TestHistoryListsBackwards(t *testing.T) {
	s := serve(t, "", everyGrant)
	for i := range 150 { // more records than one run of reads
		s.create("claim", "", fmt.Sprint("c", i))
		_, err := pb.NewClaimServiceClient(s.owner).ReleaseClaim(s.ctx, &pb.ReleaseClaimRequest{Id: fmt.Sprint("c", i)})
		s.must(err)
	}
	var got, want []uint64
	for _, r := range slices.Backward(s.deeds("claimant")) {
		if strings.Contains(r.GetStream(), "/c1") {
			want = append(want, r.GetSeq())
		}
	}
	request := &pb.ListHistoryRequest{NewestFirst: true, PageSize: 7,
		Filter: &pb.HistoryFilter{Actor: "claimant", StreamContains: "/c1"}}
	for more := true; more; more = request.GetPageToken() != "" {
		response, err := pb.NewHistoryServiceClient(s.owner).ListHistory(s.ctx, request)
		s.must(err)
		for _, r := range response.GetRecords() {
			got = append(got, r.GetSeq())
		}
		request.PageToken = response.GetNextPageToken()
	}
	if len(want) != 61 || !slices.Equal(got, want) {
		t.Errorf("it lists %v, want %v", got, want)
	}
}

func TestHomeHidesNoFailure(t *testing.T) {
	s := serve(t, "", everyGrant+"notifications: [{name: pager, url: 'http://"+deadEnd+"/', format: slack}]\n")
	s.must(s.campaign(s.owner, "both", "env"))
	revocations := pb.NewRevocationServiceClient(s.owner)
	s.must(lab.Eventually(s.ctx, func() error {
		_, err := revocations.CancelRevocation(s.ctx, &pb.CancelRevocationRequest{Id: "both.dev"})
		return err
	}))
	_, cancelErr := revocations.CancelRevocation(s.ctx,
		&pb.CancelRevocationRequest{Id: s.create("revocation", "prod", "r")})
	_, pauseErr := pb.NewPoolServiceClient(s.owner).PausePool(s.ctx,
		&pb.PausePoolRequest{Id: "small", Reason: "too costly"})
	s.must(errors.Join(cancelErr, pauseErr))
	for i := range 20 {
		s.create("revocation", "dev", fmt.Sprint("newer-", i))
	}
	for name, parts := range map[string][]string{
		"dev-viewer": {"Revocation both.dev", "1 request ended without a proof"}, // it cannot see the campaign
		"operator":   {"Failed or stalled: dev", "Revocation r<", "Too costly", "Receiver pager takes no notifications"},
	} {
		v := visitor{name, pagesOf(s.as(name))}
		s.must(lab.Eventually(s.ctx, func() error {
			_, body := v.open("/", nil)
			if i := slices.IndexFunc(parts, func(part string) bool { return !strings.Contains(body, part) }); i >= 0 {
				return fmt.Errorf("%s does not see %q: %s", name, parts[i], mainOf(body))
			}
			return nil
		}))
	}
}
