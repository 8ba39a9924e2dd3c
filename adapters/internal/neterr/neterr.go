// Package neterr gives each cause of a network error a stable message. A wait
// is logged whenever its text changes, and Go's own message includes a new
// local port on each retry.
package neterr

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"syscall"
)

// Closed reports whether the other end has closed or reset the connection.
func Closed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Describe returns the cause of err.
func Describe(err error) string {
	var errno syscall.Errno
	var dns *net.DNSError
	var netErr net.Error
	var op *net.OpError
	var request *url.Error
	switch {
	case errors.As(err, &dns):
		return "cannot resolve " + dns.Name
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &netErr) && netErr.Timeout():
		return "timed out"
	case Closed(err):
		return "connection closed"
	case errors.As(err, &errno):
		return errno.Error()
	case errors.As(err, &op):
		return op.Err.Error()
	case errors.As(err, &request):
		return request.Err.Error()
	}
	return err.Error()
}
