package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
)

// This file has what moto lacks, against a server that speaks AWS's wire format.

// reply is an answer. One with an exception is an error, and one with no status is a broken connection.
type reply struct {
	status          int
	exception, body string
}

func ok(body string) reply { return reply{status: http.StatusOK, body: body} }

func fails(status int, exception, more string) reply {
	return reply{status, exception, fmt.Sprintf(`{"__type":"com.amazonaws#%s"%s}`, exception, more)}
}

type wire struct {
	contract
	member provisioning.Member

	mu sync.Mutex
	// replies has each operation's answers in turn. The last one repeats.
	replies  map[string][]reply
	requests []request
}

type request struct{ operation, signedFor, body string }

func newWire(t *testing.T, replies map[string][]reply) *wire {
	w := &wire{replies: replies}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	w.contract = contract{backend{Organization: connect(t, server.URL)}, t, t.Context()}
	w.member = w.Enter(provisioning.Access{AccountID: "111111111111", Key: provisioning.Key{ID: "dummy", Secret: "dummy"}})
	return w
}

func (w *wire) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	if form, _ := url.ParseQuery(string(body)); operation == "" {
		operation = cmp.Or(form.Get("Action"), r.URL.Path)
	}
	if r.Method != http.MethodGet && w.replies[r.Method+" "+operation] != nil {
		operation = r.Method + " " + operation
	}
	scope := strings.Split(r.Header.Get("Authorization"), "/")
	w.requests = append(w.requests, request{operation, strings.Join(scope[2:4], " "), string(body)})
	queue := w.replies[operation]
	if len(queue) == 0 {
		w.t.Errorf("unexpected call %s", operation)
		return
	}
	if w.replies[operation] = queue[min(1, len(queue)-1):]; queue[0].status == 0 {
		panic(http.ErrAbortHandler)
	}
	if queue[0].exception != "" {
		out.Header().Set("X-Amzn-Errortype", queue[0].exception)
	}
	out.WriteHeader(queue[0].status)
	_, _ = io.WriteString(out, queue[0].body)
}

func (w *wire) sent(operation string) []request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.requests), func(r request) bool { return r.operation != operation })
}

func TestOptIn(t *testing.T) {
	w := newWire(t, map[string][]reply{
		"/getRegionOptStatus": {ok(`{"RegionName":"af-south-1","RegionOptStatus":"ENABLING"}`),
			fails(400, "ValidationException", "")},
		"/enableRegion": {ok(""), fails(409, "ConflictException", ""), fails(403, "AccessDeniedException", "")},
	})
	c := w.contract
	c.check(got(w.member.OptInStatus(c.ctx, "af-south-1"))(c) == account.RegionEnabling, "the status is not read")
	c.check(got(w.member.OptInStatus(c.ctx, "xx-none-1"))(c) == account.RegionUnknown, "an unknown region is known")
	c.must(errors.Join(w.member.EnableRegion(c.ctx, "af-south-1"), w.member.EnableRegion(c.ctx, "af-south-1")))
	c.check(w.member.EnableRegion(c.ctx, "af-south-1") != nil, "a denial passes")
	c.check(w.sent("/enableRegion")[0].body == `{"RegionName":"af-south-1"}`, "it sends %v", w.sent("/enableRegion"))
}

func TestQuotas(t *testing.T) {
	none := fails(400, "NoSuchResourceException", "")
	w := newWire(t, map[string][]reply{
		"GetServiceQuota":           {ok(`{"Quota":{"Value":32}}`), none},
		"GetAWSDefaultServiceQuota": {ok(`{"Quota":{"Value":5}}`), none},
		"ListRequestedServiceQuotaChangeHistoryByQuota": {
			ok(`{"RequestedQuotas":[{"Id":"old","Status":"DENIED","Created":100}],"NextToken":"1"}`),
			ok(`{"RequestedQuotas":[],"NextToken":"2"}`),
			ok(`{"RequestedQuotas":[{"Id":"new","Status":"CASE_OPENED","DesiredValue":750,"Created":300,"LastUpdated":400},` +
				`{"Id":"older","Created":50}]}`),
			ok(`{}`),
		},
		"RequestServiceQuotaIncrease": {ok(`{}`), fails(400, "ResourceAlreadyExistsException", ""),
			fails(400, "QuotaExceededException", "")},
	})
	c := w.contract
	quota := func(region string) account.QuotaStatus {
		return got(w.member.Quota(c.ctx, region, "ec2", "L-1216C47A"))(c)
	}
	status := quota("eu-west-1")
	c.check(status.Applied == 32 && status.Request.ID == "new" && status.Request.Value == 750 &&
		status.Request.Updated.Equal(time.Unix(400, 0)), "it reads %+v", status)
	c.check(quota("") == account.QuotaStatus{Applied: 5}, "it does not fall back on the default")
	c.check(quota("").Unknown, "an unknown quota is known")
	asked := w.sent("GetServiceQuota")
	c.check(asked[0].signedFor == "eu-west-1 servicequotas" && asked[1].signedFor == "us-east-1 servicequotas",
		"it asks %v", asked)

	ask := func() error { return w.member.RequestQuota(c.ctx, "eu-west-1", "ec2", "L-1216C47A", 750) }
	c.must(errors.Join(ask(), ask()))
	c.check(account.HasCode(ask(), "QuotaExceededException"), "a full queue passes")
	var body struct {
		DesiredValue           float64
		QuotaCode, ServiceCode string
	}
	c.must(json.Unmarshal([]byte(w.sent("RequestServiceQuotaIncrease")[0].body), &body))
	c.check(fmt.Sprint(body) == "{750 L-1216C47A ec2}", "it sends %+v", body)
}

func TestEveryPageIsRead(t *testing.T) {
	w := newWire(t, map[string][]reply{
		"ListAccounts": {ok(`{"Accounts":[{"Id":"1"}],"NextToken":"a"}`), ok(`{"Accounts":[],"NextToken":"b"}`),
			ok(`{"Accounts":[{"Id":"2"}]}`)},
		"ListTagsForResource": {ok(`{"Tags":[],"NextToken":"a"}`), ok(`{"Tags":[{"Key":"purser/claim","Value":"c1"}]}`)},
		"DescribeCases":       {ok(`{"cases":[],"nextToken":"a"}`), ok(`{"cases":[{"caseId":"c","subject":"x [m]"}]}`)},
		"/": {
			ok(`<ListAllMyBucketsResult><Buckets/><ContinuationToken>a</ContinuationToken></ListAllMyBucketsResult>`),
			ok(`<ListAllMyBucketsResult><Buckets><Bucket><Name>b</Name><BucketRegion>eu-west-1</BucketRegion></Bucket></Buckets></ListAllMyBucketsResult>`)},
		"/2013-04-01/hostedzone": {
			ok(`<ListHostedZonesResponse><HostedZones/><IsTruncated>true</IsTruncated><NextMarker>a</NextMarker></ListHostedZonesResponse>`),
			ok(`<ListHostedZonesResponse><HostedZones><HostedZone><Id>/hostedzone/Z1</Id><Name>z.</Name></HostedZone></HostedZones></ListHostedZonesResponse>`),
		},
	})
	c := w.contract
	c.check(len(got(w.Members(c.ctx))(c)) == 2, "an account is missed")
	c.check(got(w.Tags(c.ctx, "1"))(c).Claim == "c1", "the claim tag is missed")
	c.check(got(w.FindCase(c.ctx, "[m]"))(c) == "c", "the case is missed")
	second := w.sent("DescribeCases")[1]
	c.check(second.signedFor == "us-east-1 support" &&
		second.body == `{"includeResolvedCases":true,"includeCommunications":false,"nextToken":"a"}`, "it sends %+v", second)
	found := append(got(w.member.List(c.ctx, "", account.KindBucket))(c),
		got(w.member.List(c.ctx, "", account.KindHostedZone))(c)...)
	c.check(len(found) == 2 && account.ResourceName(found[0].AwsResource) == "bucket b in eu-west-1" &&
		found[1].GetId() == "Z1",
		"it finds %v", found)
}

func TestStandingIsTheState(t *testing.T) {
	w := newWire(t, map[string][]reply{"DescribeAccount": {ok(`{"Account":{"State":"CLOSED","Status":"SUSPENDED"}}`)}})
	w.check(got(w.Standing(w.ctx, "1"))(w.contract) == account.StandingClosed, "it reads the Status")
}

// Each is also a test that the calls with no idempotency token are sent once.
func TestErrorsAreClassified(t *testing.T) {
	const token = "FwoGZXIvYXdzEBYaDHqa0AP1SESSIONTOKEN0123456789abcdefghij"
	for _, e := range []struct {
		reply reply
		class account.Class
		code  string
	}{
		{fails(400, "TooManyRequestsException", ""), account.Throttled, "TooManyRequestsException"},
		{fails(400, "ConcurrentModificationException", ""), account.Throttled, "ConcurrentModificationException"},
		{fails(400, "CaseCreationLimitExceeded", ""), account.Throttled, "CaseCreationLimitExceeded"},
		{fails(400, "PendingVerification", ""), account.Verifying, "PendingVerification"},
		{fails(500, "InternalServerError", ""), account.Unavailable, "InternalServerError"},
		{fails(400, "ServiceException", ""), account.Unavailable, "ServiceException"},
		{reply{}, account.Unavailable, ""},
		{ok("<html>"), account.Unavailable, ""},
		{fails(400, "AccessDeniedException", `,"message":"no; Encoded authorization failure message: `+token+`"`),
			account.Denied, "AccessDeniedException"},
		{fails(400, "InvalidSignatureException", `,"message":"x-amz-security-token:`+token[:30]+`"`), account.BadCredentials,
			"InvalidSignatureException"},
		{fails(400, "SubscriptionRequiredException", `,"message":"`+token+`"`), account.Refused,
			"SubscriptionRequiredException"},
	} {
		w := newWire(t, map[string][]reply{"CreateAccount": {e.reply}, "CreateCase": {e.reply}})
		for _, err := range []error{errOf(w.CreateAccount(w.ctx, "a", "a@example.com")),
			errOf(w.CreateCase(w.ctx, "s", "b"))} {
			if got, is := errors.AsType[*account.Error](err); !is || got.Class != e.class || got.Code != e.code ||
				strings.Contains(err.Error(), token[:20]) {
				t.Errorf("%+v gives %v (%+v)", e.reply, err, got)
			}
		}
		w.check(len(w.sent("CreateAccount")) == 1 && len(w.sent("CreateCase")) == 1, "%+v is sent again", e.reply)
	}

	w := newWire(t, map[string][]reply{"CreateAccount": {fails(400, "ConstraintViolationException",
		`,"Reason":"ACCOUNT_NUMBER_LIMIT_EXCEEDED"`)}, "CreateAccessKey": {{status: 500}}})
	w.check(account.HasCode(errOf(w.CreateAccount(w.ctx, "a", "a@example.com")), "ACCOUNT_NUMBER_LIMIT_EXCEEDED"),
		"the reason is not read")
	w.check(errOf(w.member.CreateKey(w.ctx, "admin")) != nil && len(w.sent("CreateAccessKey")) == 1,
		"CreateAccessKey is sent again")
}

// The limiter refuses at once a call that could not be made before its deadline, so this waits for nothing.
func TestCreateAccountKeepsToItsBurst(t *testing.T) {
	w := newWire(t, map[string][]reply{"CreateAccount": {ok(`{"CreateAccountStatus":{"Id":"car-1"}}`)}})
	for range 3 {
		w.must(errOf(w.CreateAccount(w.ctx, "a", "a@example.com")))
	}
	ctx, cancel := context.WithTimeout(w.ctx, time.Second)
	defer cancel()
	w.check(errOf(w.CreateAccount(ctx, "a", "a@example.com")) != nil && len(w.sent("CreateAccount")) == 3,
		"a fourth call is sent at once")
}
