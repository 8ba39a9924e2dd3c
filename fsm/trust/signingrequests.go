package trust

import (
	"slices"
	"time"

	"github.com/purser/purser/fsm/words"
)

// ListSigningRequests is a query that lists the class's CertificateSigningRequests. Its result is *SigningRequests.
type ListSigningRequests struct{}

func (ListSigningRequests) String() string { return "list the CertificateSigningRequests" }

// Query implements fsm.Query.
func (ListSigningRequests) Query() {}

// SigningRequests is the result of ListSigningRequests.
type SigningRequests struct {
	Requests []SigningRequest
	// Ended names those that were denied or have failed.
	Ended []string
	// Approvals names each CertificateSigningRequestApproval of the namespace that is not for another signer's request.
	Approvals []string
	// Denied says which list Purser may not read, and Problem which has failed.
	Denied  Denied
	Problem string
}

// Result marks SigningRequests as a query's result.
func (*SigningRequests) Result() {}

// Has reports whether Requests has one of this name.
func (l *SigningRequests) Has(name string) bool {
	return slices.ContainsFunc(l.Requests, func(r SigningRequest) bool { return r.Name == name })
}

// SigningRequest is a CertificateSigningRequest that was neither denied nor has failed.
type SigningRequest struct {
	Name, UID, Version string
	Created            time.Time
	Approved           bool
	// Issued is nil while the request waits.
	Issued *Cert
}

// CloseSigningRequests denies waiting requests, and deletes those that are approved, since that cannot be taken back.
// Its result is *Closing.
type CloseSigningRequests struct {
	Requests []SigningRequest
	// Revocation is named in the denial.
	Revocation string
}

func (e CloseSigningRequests) String() string {
	return "close " + words.Count(len(e.Requests), "CertificateSigningRequest")
}

// Closing is the result of CloseSigningRequests.
type Closing struct {
	// Closed names the requests whose denial or deletion was accepted.
	Closed []string
	// Problem says why a request still waits.
	Problem string
}

// Result marks Closing as an effect's result.
func (*Closing) Result() {}
