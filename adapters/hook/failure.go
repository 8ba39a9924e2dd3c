package hook

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/purser/purser/adapters/internal/neterr"
)

const maxRetryAfter = time.Hour

// Failure is why a receiver has not accepted a notification.
type Failure struct {
	// Cause is the same for each failure of one kind.
	Cause string
	// Refused says that the receiver may object to this notification alone.
	Refused bool
	// RetryAfter is how long the receiver has asked Purser to wait, or 0.
	RetryAfter time.Duration
}

func judge(response *http.Response) *Failure {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	f := &Failure{
		Cause:      strings.TrimSpace(fmt.Sprintf("the receiver answers %d %s", code, http.StatusText(code))),
		RetryAfter: min(retryAfter(response.Header.Get("Retry-After")), maxRetryAfter),
	}
	switch {
	case code == http.StatusBadRequest, code == http.StatusConflict, code == http.StatusRequestEntityTooLarge,
		code == http.StatusUnprocessableEntity:
		f.Refused = true
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		f.Cause += ": check its secret and its URL"
	case code == http.StatusNotFound, code == http.StatusGone:
		f.Cause += ": check its URL"
	case code/100 == 3:
		f.Cause += ": Purser follows no redirect, so configure the final URL"
	}
	return f
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

// describeError never quotes err, since Go's messages name the URL, the host or its address.
func describeError(err error) string {
	if _, is := errors.AsType[*net.DNSError](err); is {
		return "cannot resolve the receiver's host name"
	}
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return "the receiver's certificate has expired, is for another name, or is from a CA that Purser does not trust"
	}
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case os.IsTimeout(err):
		return "the receiver does not answer in time"
	case neterr.Closed(err):
		return "the receiver closes the connection"
	case isErrno:
		return "cannot reach the receiver: " + errno.Error()
	}
	return "the TLS handshake or the HTTP exchange fails: check the receiver's scheme and port, and any proxy"
}
