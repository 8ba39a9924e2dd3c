package account

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Removal is what one cleaning has set out to remove.
type Removal struct {
	Began   *timestamppb.Timestamp
	Removed []*pb.AwsResource
	// More says that a record has listed only the first of its resources.
	More bool
	// Clean says that a fresh listing has since found nothing to remove.
	Clean bool
}

// LastCleaning reads an account's records, oldest first. It returns nil if the account was never cleaned.
func LastCleaning(records []*pb.Record) (last *Removal) {
	var listed map[[3]string]bool
	for _, r := range records {
		event, e := verbOf(r.GetEvent()), r.GetAccount()
		if r.GetToState() == string(Cleaning) && r.GetFromState() != string(Cleaning) && event != eventRetry ||
			last == nil && event == eventSweep {
			last, listed = &Removal{Began: r.GetTime()}, map[[3]string]bool{}
		}
		switch {
		case last != nil && event == eventFindClean:
			last.Clean = true
		case event == eventSweep:
			last.Clean, last.More = false, last.More || int(e.GetResourceCount()) > len(e.GetResources())
			for _, resource := range e.GetResources() {
				if key := [3]string{resource.GetKind(), resource.GetRegion(), resource.GetId()}; !listed[key] {
					listed[key], last.Removed = true, append(last.Removed, resource)
				}
			}
		}
	}
	return last
}
