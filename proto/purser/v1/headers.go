// Package purserv1 is the gRPC API, and the messages of the event log.
package purserv1

// RepeatHeader is in the header of the reply to a request that had been made before under its id, and so has started
// nothing.
const RepeatHeader = "purser-repeat"

// ApprovalKey is the key of the approval's id, in the metadata of the error APPROVAL_REQUIRED.
const ApprovalKey = "approval"

// AnyIDHeader is in the header of a request whose id the client has made up. If such a request is held, a repeat with
// another id gets the same approval, and runs under the first id.
const AnyIDHeader = "purser-any-id"
