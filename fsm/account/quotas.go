package account

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The statuses of a quota request, besides ToDo and ManualAction.
const (
	QuotaInProgress = "IN_PROGRESS"
	QuotaCompleted  = "COMPLETED"
	QuotaDenied     = "DENIED"
)

const (
	// AllRegions is the region of a wanted quota that applies to every region.
	AllRegions = "default"
	// GlobalQuota is the one code that has no region.
	GlobalQuota = "L-FE177D64"

	maxOpenQuotas         = 20
	maxOpenQuotasInRegion = 2
	// applyTime is how long AWS may take to apply a new value once its case is closed.
	applyTime = time.Hour
)

// fullQuotas are the error codes of AWS's own limits on quota requests and closings. They mean "try later".
var fullQuotas = []string{
	"QuotaExceededException", "CLOSE_ACCOUNT_QUOTA_EXCEEDED", "CLOSE_ACCOUNT_REQUESTS_LIMIT_EXCEEDED",
}

// QuotaServices returns the service of each quota code that Purser knows.
func QuotaServices() map[string]string {
	return map[string]string{
		"L-1216C47A": "ec2", "L-0263D0A3": "ec2",
		"L-0EA8095F": "vpc", "L-2AEEBF1A": "vpc",
		"L-7A658B76": "ebs",
		"L-69A177A2": "elasticloadbalancing",
		GlobalQuota:  "iam",
	}
}

func quotaName(q *pb.Quota) string { return q.GetCode() + inRegion(q.GetRegion()) }

func quotaOpen(q *pb.Quota) bool {
	return (q.GetStatus() == ToDo || q.GetStatus() == QuotaInProgress) && q.GetWaiver() == ""
}

func quotaDenied(q *pb.Quota) bool { return q.GetStatus() == QuotaDenied && q.GetWaiver() == "" }

func quotaBlocks(q *pb.Quota) bool { return quotaOpen(q) || quotaDenied(q) }

func only[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// SortQuotas orders quotas by region and code.
func SortQuotas(quotas []*pb.Quota) {
	slices.SortFunc(quotas, func(a, b *pb.Quota) int {
		return cmp.Or(cmp.Compare(a.GetRegion(), b.GetRegion()), cmp.Compare(a.GetCode(), b.GetCode()))
	})
}

// spread turns wanted quotas into a request for each region. A region's own value overrides the default.
func spread(wanted []*pb.Quota, regions []string) []*pb.Quota {
	var defaults, own []*pb.Quota
	for _, q := range wanted {
		if q.GetRegion() != AllRegions {
			own = append(own, &pb.Quota{Region: q.GetRegion(), Code: q.GetCode(), Value: q.GetValue(), Status: ToDo})
			continue
		}
		for _, region := range regions {
			defaults = append(defaults, &pb.Quota{Region: region, Code: q.GetCode(), Value: q.GetValue(), Status: ToDo})
		}
	}
	all := merge(defaults, own, quotaName)
	SortQuotas(all)
	return all
}

// followQuotas records the status of each open quota request, and then asks for the next increase.
func (d *decider) followQuotas() *fsm.Decision {
	open := only(d.a.GetQuotas(), quotaOpen)
	busy := map[string]int{}
	var changed, toAsk []*pb.Quota
	var total int
	for _, q := range open {
		seen, query := see[QuotaStatus](d, Query{At: AtQuota, Region: q.GetRegion(), Of: q.GetCode()})
		if query != nil {
			return query
		}
		next := d.judgeQuota(q, seen)
		switch {
		case !proto.Equal(next, q):
			changed = append(changed, next)
		case underReview(seen.Request):
			busy[q.GetRegion()]++
			total++
		case q.GetStatus() == ToDo && !q.GetAsked():
			next.Asked, next.EarlierRequest = true, seen.Request.ID
			fallthrough
		case q.GetStatus() == ToDo:
			toAsk = append(toAsk, next)
		}
	}
	if len(changed) > 0 {
		return d.emit(eventUpdateQuotas, &pb.AccountEvent{Quotas: changed})
	}
	for _, q := range toAsk {
		call := RequestQuota{Region: q.GetRegion(), Code: q.GetCode(), Value: q.GetValue()}
		switch {
		case total >= maxOpenQuotas || busy[q.GetRegion()] >= maxOpenQuotasInRegion:
		case d.succeeded(call):
			return nil // AWS does not list the request yet
		case slices.ContainsFunc(open, func(recorded *pb.Quota) bool { return proto.Equal(recorded, q) }):
			return fsm.Do(call)
		default:
			return fsm.DoOnce(call, event(d.a, eventUpdateQuotas, &pb.AccountEvent{Quotas: []*pb.Quota{q}}))
		}
	}
	return nil
}

func underReview(r QuotaRequest) bool { return r.Status == "PENDING" || r.Status == "CASE_OPENED" }

// judgeQuota returns q with its new status. Only the applied value counts as success, an approval does not.
func (d *decider) judgeQuota(q *pb.Quota, seen QuotaStatus) *pb.Quota {
	next, request := proto.CloneOf(q), seen.Request
	ours := (q.GetAsked() || q.GetStatus() == QuotaInProgress) && request.ID != "" && request.ID != q.GetEarlierRequest()
	refusedCall := d.ran(RequestQuota{Region: q.GetRegion(), Code: q.GetCode(), Value: q.GetValue()})
	switch {
	case seen.Unknown || refusedCall && HasCode(d.Last.Err, "NoSuchResourceException"):
		next.Status, next.Detail = ManualAction, "AWS has no such quota there"
	case seen.Applied >= float64(q.GetValue()):
		next.Status = QuotaCompleted
	case underReview(request):
		next.Status = QuotaInProgress
	case !ours:
		next.Status = ToDo
	case request.Value < float64(q.GetValue()): // someone else's request, for a lower value
		next.Status, next.Asked = ToDo, false
	case request.Status == "APPROVED" || request.Status == "CASE_CLOSED" && d.now.Sub(request.Updated) < applyTime:
		next.Status = QuotaInProgress
	default:
		next.Status, next.Detail = QuotaDenied, request.Status
	}
	return next
}
