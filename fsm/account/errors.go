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
	return []string{creationFailed, authenticationError, authorizationError, clientError, unhandledError, internalError, string(Failed)}
}

// The kinds of a quarantine.
const (
	willNotGo       = "WillNotGo"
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
	// Throttled did nothing, and may be tried again.
	Throttled Class = "AWSThrottled"
	// Unavailable may or may not have taken effect.
	Unavailable Class = "AWSUnavailable"
	// BadCredentials, Denied and Refused did nothing. IAM's delays cause them too, so only a lasting one counts.
	BadCredentials Class = authenticationError
	Denied         Class = authorizationError
	Refused        Class = clientError
	// Guarded was never sent, since it might have harmed an account.
	Guarded Class = guarded
)

// Error is an error from AWS, or from the guard before it.
type Error struct {
	Class Class
	// Code is AWS's. Where its exception has a Reason, it is that.
	Code string
	// Message has no secret, and is the same for the same cause.
	Message string
}

func (e *Error) Error() string { return e.Message }

// WaitReason makes an Error a fsm.Cause.
func (e *Error) WaitReason() string { return string(e.Class) }

// classOf returns "" for nil, and for an error that is not from AWS.
func classOf(err error) Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	return ""
}

func codeOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// HasCode reports whether err is from AWS, with one of the codes.
func HasCode(err error, codes ...string) bool { return slices.Contains(codes, codeOf(err)) }

func transient(err error) bool { return classOf(err) == Throttled || classOf(err) == Unavailable }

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
