// Package accountfile reads and writes aws-account-operator's Account format.
package accountfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	group      = "aws.managed.openshift.io"
	apiVersion = group + "/v1alpha1"
)

// exported returns a copy of the account, with the format's own fields brought up to date.
func exported(a *pb.Account) *pb.Account {
	a = proto.CloneOf(a)
	up := a.GetUpstream()
	up.State = new(account.StateOfExport(a))
	if up.GetDigest() == "" && a.GetCreateTime() != nil {
		up.CreationTime = &timestamppb.Timestamp{Seconds: a.GetCreateTime().GetSeconds()}
	}
	if t := a.GetTenancy(); t.GetTagged() { // so that another Purser can tell this tenant from the next
		up.Annotations = labels.Merge(up.GetAnnotations(), labels.Set{account.TagAnnotation: t.GetTag()})
	}
	// The tenant has left. With the link, an import would treat the claim as live, and never finish the cleanup.
	if fsm.In(a, account.Cleaning, account.Deleting) {
		up.ClaimLink, up.ClaimLinkNamespace, up.Claimed = "", "", false
	}
	return a
}

// digest hashes an account's object, ignoring its resourceVersion.
func digest(a *pb.Account) string {
	a = exported(a)
	a.Upstream.ResourceVersion = ""
	data, _ := json.Marshal(object(a)) // the object has only strings, numbers and booleans
	return account.Digest(string(data))
}

// Same reports whether an account from a file equals the existing account, either as imported or as it is now.
func Same(existing, read *pb.Account) bool {
	is := read.GetUpstream().GetDigest()
	return is == existing.GetUpstream().GetDigest() || is == digest(existing)
}

// Write writes the accounts as one List, in JSON.
func Write(w io.Writer, accounts iter.Seq[*pb.Account]) error {
	_, err := io.WriteString(w, `{"apiVersion":"v1","items":[`)
	separator := ""
	for a := range accounts {
		data, marshalErr := json.Marshal(object(exported(a)))
		if err = cmp.Or(err, marshalErr); err != nil {
			return err
		}
		_, err = fmt.Fprintf(w, "%s%s", separator, data)
		separator = ","
	}
	if err == nil {
		_, err = io.WriteString(w, `],"kind":"List","metadata":{"resourceVersion":""}}`)
	}
	return err
}
