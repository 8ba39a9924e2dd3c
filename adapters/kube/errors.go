package kube

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/purser/purser/adapters/internal/neterr"
)

// The manifests that grant Purser its RBAC rights.
const (
	PlainRights        = "deploy/rbac.yaml"
	HyperShiftRights   = "deploy/hypershift-rbac.yaml"
	AgentRights        = "deploy/agent-rbac.yaml"
	ClaimRights        = "deploy/claims-rbac.yaml"
	AccountClaimRights = "deploy/accountclaims-rbac.yaml"
)

var errUnknownCA = errors.New("x509: certificate signed by unknown authority")

// reworded wraps an error and replaces its message.
type reworded struct {
	text  string
	cause error
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.cause }

// describe gives a failure a message that is the same on every retry. err may be nil.
func describe(host string, err error) error {
	if err == nil {
		return nil
	}
	host = hostAndPort(host)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case apierrors.IsUnauthorized(err): // a proxy's answer may quote the token
		return reworded{host + " refuses Purser's credentials: Unauthorized", err}
	case errors.As(err, new(apierrors.APIStatus)):
		return err
	case isInvalid && invalid.Reason == x509.Expired: // Go's message includes the current time
		return fmt.Errorf("cannot reach %s: its serving certificate or the CA has expired, or is not valid yet", host)
	case errors.As(err, new(*tls.CertificateVerificationError)) && errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("cannot reach %s: %w", host, errUnknownCA)
	}
	return reworded{fmt.Sprintf("cannot reach %s: %s", host, neterr.Describe(err)), err}
}

// hostAndPort drops a password that the URL may have.
func hostAndPort(server string) string {
	if u, err := url.Parse(server); err == nil && u.Host != "" {
		return u.Host
	}
	return server
}

var missingRight = regexp.MustCompile(
	`User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"( in the namespace "[^"]*"| at the cluster scope)`)

// describeBriefly is describe without the server's message. That message differs between a watch and
// its access check, and would end up in findings, which are not redacted. err may be nil.
func describeBriefly(host string, err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.IsUnauthorized(err) {
		return describe(host, err)
	}
	code := int(status.Status().Code)
	answer := fmt.Sprintf("%s answers %d %s", hostAndPort(host), code, http.StatusText(code))
	return reworded{cmp.Or(missingRight.FindString(status.Error()), answer), err}
}

// advise adds the remedy to an error from describe. rights names the manifest to apply, if any. err may be nil.
func (c *Client) advise(err error, rights string) error {
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w: renew the token or client certificate of %s", err, c.origin)
	case errors.Is(err, errUnknownCA):
		return fmt.Errorf("%w: renew the certificate authority of %s", err, c.origin)
	// A quota or a webhook also answers Forbidden.
	case rights != "" && apierrors.IsForbidden(err) && missingRight.MatchString(err.Error()):
		return fmt.Errorf("%w: grant that right, as %s does", err, rights)
	}
	return err
}

func sameFailure(a, b error) bool {
	return (a == nil) == (b == nil) && (a == nil || a.Error() == b.Error())
}
