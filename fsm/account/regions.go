package account

import (
	"cmp"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The statuses of a region request. ToDo and ManualAction are also a quota's.
const (
	ToDo           = "TODO"
	ManualAction   = "MANUAL_ACTION"
	RegionEnabling = "ENABLING"
	RegionEnabled  = "ENABLED"
)

// RegionUnknown is the opt-in status of a region that AWS does not have, or does not offer.
const RegionUnknown = "UNKNOWN"

const maxEnabling = 6

func regionOpen(r *pb.RegionRequest) bool {
	return r.GetStatus() == ToDo || r.GetStatus() == RegionEnabling
}

func (d *decider) startOptIn() *fsm.Decision {
	if Customer(d.a) || len(d.Settings.OptInRegions) == 0 {
		return nil
	}
	var requests []*pb.RegionRequest
	for _, region := range d.Settings.OptInRegions {
		requests = append(requests, &pb.RegionRequest{Region: region, Status: ToDo})
	}
	return d.emit(eventOptIn, &pb.AccountEvent{OptInRegions: requests})
}

func (d *decider) optIn() *fsm.Decision {
	var changed []*pb.RegionRequest
	var disabled []string
	var busy int
	open := only(d.a.GetOptInRegions(), regionOpen)
	for _, r := range open {
		seen, query := see[string](d, Query{At: AtOptIn, Region: r.GetRegion()})
		if query != nil {
			return query
		}
		status := r.GetStatus()
		switch {
		case seen == RegionEnabled || seen == "ENABLED_BY_DEFAULT":
			status = RegionEnabled
		case seen == RegionUnknown || d.ran(EnableRegion{r.GetRegion()}) && HasCode(d.Last.Err, "ValidationException"):
			status = ManualAction
		case seen == RegionEnabling:
			status = RegionEnabling
			busy++
		case seen == "DISABLING":
			busy++
		default:
			disabled = append(disabled, r.GetRegion())
		}
		if status != r.GetStatus() {
			changed = append(changed, &pb.RegionRequest{Region: r.GetRegion(), Status: status})
		}
	}
	switch {
	case len(open) == 0:
		return d.emit(eventEnableRegions, nil)
	case len(changed) > 0:
		return d.emit(eventUpdateRegions, &pb.AccountEvent{OptInRegions: changed})
	case len(disabled) > 0 && busy < maxEnabling && !d.succeeded(EnableRegion{disabled[0]}):
		return fsm.Do(EnableRegion{disabled[0]})
	}
	names := listOf(open, (*pb.RegionRequest).GetRegion)
	return fsm.Await("EnablingRegions", "AWS is enabling "+names+", which can take hours")
}

// regions returns the regions that Purser initialises.
func (d *decider) regions() ([]string, *fsm.Decision) {
	regions := slices.Clone(d.Settings.Regions)
	if len(regions) == 0 {
		enabled, query := see[[]string](d, Query{At: AtRegions})
		return slices.Sorted(slices.Values(enabled)), query
	}
	for _, r := range d.a.GetOptInRegions() {
		if r.GetStatus() == RegionEnabled {
			regions = append(regions, r.GetRegion())
		}
	}
	slices.Sort(regions)
	return slices.Compact(regions), nil
}

func (d *decider) setUp() *fsm.Decision {
	if !d.succeeded(SetUpAccess{}) {
		return fsm.Do(SetUpAccess{})
	}
	regions, query := d.regions()
	payload := &pb.AccountEvent{Regions: regions}
	if !d.a.GetSts() {
		payload.IamUser = AdminUser(d.a)
	}
	return cmp.Or(query, d.emit(eventInitialize, payload))
}

// nextRegion returns the first region that is not initialised, or "".
func nextRegion(a *pb.Account) string {
	for _, region := range a.GetRegions() {
		if !slices.Contains(a.GetInitializedRegions(), region) {
			return region
		}
	}
	return ""
}

func (d *decider) initializeRegions() *fsm.Decision {
	if len(d.a.GetRegions()) == 0 { // imported
		regions, query := d.regions()
		if query != nil {
			return query
		}
		if len(regions) > 0 {
			return d.emit(eventInitialize, &pb.AccountEvent{Regions: regions, IamUser: d.a.GetIamUser()})
		}
	}
	if region := nextRegion(d.a); region != "" {
		if listed := d.a.GetTestListedTime().AsTime(); d.now.Before(listed) {
			return awaitListing(listed)
		}
		ran := []*pb.AwsResource{{Kind: KindInstance, Region: region, Id: d.reply()}}
		return d.then(TryRegion{region}, eventInitializeRegion, &pb.AccountEvent{Regions: []string{region}, Resources: ran})
	}
	if Customer(d.a) && claimed(d.a) {
		return d.handOver()
	}
	return d.emit(eventVerify, &pb.AccountEvent{Quotas: spread(d.a.GetWantedQuotas(), d.a.GetRegions())})
}

// testRegion returns where a test instance may still run, or "". The account must have left InitializingRegions.
func testRegion(a *pb.Account) string {
	if a.GetTestEnded() {
		return ""
	}
	return nextRegion(a)
}

// endTest terminates a leftover test instance. It runs on every path that abandons a region's initialisation.
func (d *decider) endTest() *fsm.Decision {
	region := testRegion(d.a)
	switch shown := d.a.GetStateTime().AsTime().Add(organization.SettleTime); {
	case region == "":
		return nil
	case d.now.Before(shown):
		return awaitListing(shown)
	}
	return d.then(EndTest{region}, eventEndTest, &pb.AccountEvent{Reason: "no test instance runs in " + region})
}

func awaitListing(until time.Time) *fsm.Decision {
	return fsm.Await("OutcomeUnknown", "a test instance may have just started, and AWS lists it late").Until(until)
}
