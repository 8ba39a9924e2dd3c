package account

import (
	"errors"
	"slices"
)

// The kinds of a failure, besides the plain Failed of a denied quota.
const (
	creationFailed      = "AccountCreationFailed"
	authenticationError = "AuthenticationError"
	authorizationError  = "AuthorizationError"
	clientError         = "AccountClientError"
	unhandledError      = "UnhandledError"
	internalError       = "InternalError"
)

// FailureKinds returns the kinds of a Failed account's problem.
func FailureKinds() []string {
	return []string{
		creationFailed, authenticationError, authorizationError, clientError, unhandledError, internalError, string(Failed),
	}
}

// The kinds of a quarantine.
const (
	willNotGo       = "WillNotGo"
	notSwept        = "NotSwept"
	needsJudgement  = "NeedsJudgement"
	claimTagDiffers = "ClaimTagDiffers"
	unreachable     = "Unreachable"
	guarded         = "Guarded"
	importedAside   = "Imported"
)

// Class says what an error means for the call that had it.
type Class string

// The classes of an Error.
const (
	// Throttled had no effect, and may be retried.
	Throttled Class = "AWSThrottled"
	// Unavailable may or may not have taken effect.
	Unavailable Class = "AWSUnavailable"
	// Verifying had no effect, since AWS is still verifying the new account. That can take hours.
	Verifying Class = "AWSVerifying"
	// BadCredentials, Denied and Refused had no effect. IAM's delays cause them too, so they count only if they last.
	BadCredentials Class = authenticationError
	Denied         Class = authorizationError
	Refused        Class = clientError
	// Guarded was never sent, since it might have harmed an account.
	Guarded Class = guarded
)

// Error is an error from AWS, or from the safety checks before a call.
type Error struct {
	Class Class
	// Code is AWS's error code, or the exception's Reason if it has one.
	Code string
	// Message has no secret, and is the same for the same cause.
	Message string
	// Busy marks a refusal that ends once the resource is no longer in use, or has finished a change.
	Busy bool
}

func (e *Error) Error() string { return e.Message }

// WaitReason makes an Error a fsm.Cause.
func (e *Error) WaitReason() string { return string(e.Class) }

// AsError returns the zero Error for nil, and for an error that is not from AWS.
func AsError(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return *e
	}
	return Error{}
}

func classOf(err error) Class { return AsError(err).Class }

// HasCode reports whether err is from AWS, with one of the codes.
func HasCode(err error, codes ...string) bool { return slices.Contains(codes, AsError(err).Code) }

func transient(err error) bool {
	return slices.Contains([]Class{Throttled, Unavailable, Verifying}, classOf(err))
}

func failureKind(err error) string {
	switch class := classOf(err); class {
	case "":
		return unhandledError
	case Guarded:
		return internalError
	default:
		return string(class)
	}
}
