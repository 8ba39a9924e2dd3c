package console

import (
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func invalidf(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func notFound(*visit) (*page, error) {
	return nil, status.Error(codes.NotFound, "there is no page at this address")
}

// httpStatus returns 503 where the server may not have heard, or may not have finished.
func httpStatus(err error) int {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.OutOfRange:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.FailedPrecondition, codes.AlreadyExists, codes.DataLoss, codes.Internal:
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}

// explain words an error. One without details is gRPC's own, and speaks of dialling.
func explain(err error) string {
	s := status.Convert(err)
	if len(s.Details()) == 0 && (s.Code() == codes.Unavailable || s.Code() == codes.DeadlineExceeded) {
		return "Purser's server does not answer. Work that has begun goes on when the server is back."
	}
	return sentence(s.Message())
}

func errorPage(err error) *page {
	p := &page{Status: httpStatus(err), Lead: explain(err), Tone: bad}
	p.Buttons = []button{{Text: "Go to the home page", Href: "/"}}
	switch p.Status {
	case http.StatusBadRequest:
		p.Title, p.Still = "That request is not valid", true
	case http.StatusUnauthorized:
		p.Title, p.Still = "The server does not know you", true
	case http.StatusForbidden:
		p.Title, p.Command = "Your grants do not allow this", "purser whoami"
		p.Buttons = append(p.Buttons, button{Text: "See your grants", Href: "/me"})
	case http.StatusNotFound:
		p.Title = "Not found"
	case http.StatusTooManyRequests:
		p.Title = "Too many requests"
	case http.StatusConflict:
		p.Title, p.Still = "That is not possible now", true
	default:
		p.Title, p.Buttons = "No answer", nil
	}
	return p
}

func sendError(w http.ResponseWriter, err error) { http.Error(w, explain(err), httpStatus(err)) }
