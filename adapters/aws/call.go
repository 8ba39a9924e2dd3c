package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	orgtypes "github.com/aws/aws-sdk-go-v2/service/organizations/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/time/rate"

	"github.com/purser/purser/adapters/fence"
	"github.com/purser/purser/adapters/internal/neterr"
	"github.com/purser/purser/fsm/account"
)

const (
	callTimeout = 30 * time.Second
	// onceTimeout is for a call that is not idempotent. It is well within organization.SettleTime.
	onceTimeout = 10 * time.Second
	maxMessage  = 400
)

// call wraps each SDK call: it applies the rate limit and the timeout, and classifies the error.
type call struct {
	limits    *limiters
	accountID string
}

func (c call) handle(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	out middleware.InitializeOutput, meta middleware.Metadata, err error,
) {
	service, operation := awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx)
	err = c.run(ctx, service, operation, func(ctx context.Context) (err error) {
		out, meta, err = next.HandleInitialize(ctx, in)
		return err
	})
	return out, meta, err
}

func (c call) run(ctx context.Context, service, operation string, do func(context.Context) error) error {
	if err := c.limits.wait(ctx, c.accountID+" "+awsmiddleware.GetRegion(ctx), service, operation); err != nil {
		return &account.Error{Class: account.Throttled, Message: "Purser delays the call, to keep to AWS's rate limit"}
	}
	timeout := callTimeout
	if slices.Contains([]string{"CreateAccount", "CreateCase", "CreateAccessKey"}, operation) {
		timeout = onceTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return classify(do(ctx))
}

// fenced checks leadership before each HTTP request, and so also after a rate-limit wait and before a retry.
type fenced struct{ sdk.HTTPClient }

func (f fenced) Do(request *http.Request) (*http.Response, error) {
	if err := fence.Check(request.Context()); err != nil {
		return nil, err
	}
	return f.HTTPClient.Do(request)
}

// limit is calls a second, and a burst.
type limit struct {
	rate  rate.Limit
	burst int
}

// limits apply per operation, account and region, at or below AWS's. An operation with no entry uses its service's.
var limits = map[string]limit{
	"Organizations":                     {2, 4},
	"Organizations CreateAccount":       {0.1, 3},
	"Organizations CloseAccount":        {0.05, 3},
	"Organizations ListAccounts":        {5, 8},
	"Organizations ListTagsForResource": {10, 15},
	"Account":                           {5, 5},
	"Account EnableRegion":              {1, 1},
	"Service Quotas":                    {3, 3},
	"Support":                           {2, 4},
	"Route 53":                          {2, 2},
	"IAM":                               {10, 20},
	"EC2":                               {5, 20},
}

// limiters holds a token bucket for each account, service and operation that was called recently.
type limiters struct {
	mu      sync.Mutex
	buckets map[[3]string]*rate.Limiter
}

func (p *limiters) wait(ctx context.Context, accountID, service, operation string) error {
	l := cmp.Or(limits[service+" "+operation], limits[service])
	if l == (limit{}) {
		return nil
	}
	return p.bucket([3]string{accountID, service, operation}, l).Wait(ctx)
}

func (p *limiters) bucket(key [3]string, l limit) *rate.Limiter {
	const sweepEvery = 1024
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.buckets[key] != nil {
		return p.buckets[key]
	}
	if len(p.buckets)%sweepEvery == 0 {
		// A full bucket is the same as a new one.
		maps.DeleteFunc(p.buckets, func(_ [3]string, b *rate.Limiter) bool { return b.Tokens() >= float64(b.Burst()) })
	}
	p.buckets[key] = rate.NewLimiter(l.rate, l.burst)
	return p.buckets[key]
}

var (
	badCredentials = []string{
		"InvalidClientTokenId", "UnrecognizedClientException", "InvalidAccessKeyId", "AuthFailure", "InvalidToken",
		"ExpiredToken", "ExpiredTokenException", "SignatureDoesNotMatch", "InvalidSignatureException",
		"IncompleteSignature", "IncompleteSignatureException", "MissingAuthenticationToken",
	}
	denied = []string{
		"AccessDenied", "AccessDeniedException", "UnauthorizedOperation", "AllAccessDisabled",
		"OptInRequired", "NotSignedUp", // from a new account, until AWS has set it up
	}
	busy = []string{
		"ConcurrentModification", "ConcurrentModificationException", "EntityTemporarilyUnmodifiable", "OperationAborted",
		"CaseCreationLimitExceeded", "PriorRequestNotComplete",
	}
	// inUse matches the codes of refusals that end once another deletion or change has finished.
	inUse = regexp.MustCompile(`InUse|InProgress|Conflict|DependencyViolation|^(Invalid|Incorrect).*State`)
	// notOffered has the codes of a call that an endpoint does not have.
	notOffered = []string{codeUnknownCall, "InvalidAction", "UnsupportedOperation", "NotImplemented"}

	// opaque matches what is long enough to be a key or a token, and what differs with each call.
	opaque = regexp.MustCompile(
		`Encoded authorization failure message:.*|[A-Za-z0-9+/_=]{40,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// codeUnknownCall marks an endpoint that does not exist, or that answers a call outside its service's protocol.
const codeUnknownCall = "UnknownCall"

func unknownCall(status int) bool {
	return slices.Contains([]int{http.StatusNotFound, http.StatusInternalServerError, http.StatusNotImplemented}, status)
}

func classify(err error) error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*account.Error](err); ok { // from the call for the credentials
		return known
	}
	var status int
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = response.HTTPStatusCode()
	}
	api, answered := errors.AsType[smithy.APIError](err)
	dns, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case unknownCall(status) && (!answered || api.ErrorCode() == "UnknownError"):
		message := fmt.Sprintf("AWS's answer, with status %d, cannot be read", status)
		return &account.Error{Class: account.Unavailable, Code: codeUnknownCall, Message: message}
	case answered:
	case isDNS && dns.IsNotFound:
		return &account.Error{Class: account.Unavailable, Code: codeUnknownCall, Message: "AWS has no such endpoint"}
	case errors.As(err, new(smithy.InvalidParamsError)):
		return &account.Error{Class: account.Refused, Message: tidy(err.Error())}
	case status != 0:
		return unavailable(fmt.Sprintf("AWS's answer, with status %d, cannot be read", status))
	default:
		return unavailable("cannot reach AWS: " + tidy(neterr.Describe(err)))
	}
	e := &account.Error{Class: account.Refused, Code: api.ErrorCode(), Message: tidy(api.ErrorMessage())}
	if violation, ok := errors.AsType[*orgtypes.ConstraintViolationException](err); ok && violation.Reason != "" {
		e.Code = string(violation.Reason)
	}
	_, throttled := retry.DefaultThrottleErrorCodes[e.Code]
	switch {
	case slices.Contains(badCredentials, e.Code): // AWS may quote the signed request, token and all
		e.Class, e.Message = account.BadCredentials, "AWS refuses the credentials"
	case throttled && e.Code != "LimitExceededException", status == http.StatusTooManyRequests,
		slices.Contains(busy, e.Code):
		e.Class = account.Throttled
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout,
		e.Code == "ServiceException", e.Code == "RequestTimeout":
		e.Class = account.Unavailable
	case e.Code == "PendingVerification":
		e.Class = account.Verifying
	case slices.Contains(denied, e.Code) || status == http.StatusForbidden:
		e.Class = account.Denied
	default:
		e.Busy = inUse.MatchString(e.Code)
	}
	e.Message = strings.TrimSuffix(tidy(e.Code)+": "+e.Message, ": ")
	return e
}

func unavailable(message string) error {
	return &account.Error{Class: account.Unavailable, Message: message}
}

// tidy makes a message from AWS fit for the log: one line, bounded, and with no key or request id.
func tidy(message string) string {
	message = strings.Join(strings.Fields(message), " ")
	message = opaque.ReplaceAllStringFunc(message, func(match string) string {
		if strings.HasPrefix(match, "role/") || strings.HasPrefix(match, "user/") { // part of an ARN
			return match
		}
		return "…"
	})
	if len(message) > maxMessage {
		message = message[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(message, "")
}

func ignore(err error, codes ...string) error {
	if account.HasCode(err, codes...) {
		return nil
	}
	return err
}

var gone = regexp.MustCompile(`^NoSuch|NotFound|NonExistent|DoesNotExist|^InvalidAMIID.Unavailable$`)

func ignoreGone(err error) error {
	if gone.MatchString(account.AsError(err).Code) {
		return nil
	}
	return err
}
