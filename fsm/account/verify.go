package account

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
)

// verify waits for the support case and the quotas.
func (d *decider) verify() *fsm.Decision {
	decision := fsm.First(d.failOnDeniedQuota, d.openCase, d.spreadImportedQuotas, d.followCase, d.followQuotas)
	if decision != nil {
		return decision
	}
	var awaited []string
	if d.awaitsCase() {
		awaited = append(awaited, "support case "+d.a.GetSupportCaseId())
	}
	if open := only(d.a.GetQuotas(), quotaOpen); len(open) > 0 {
		awaited = append(awaited, "quota "+listOf(open, quotaName))
	}
	switch {
	case len(awaited) > 0:
		return fsm.Await("Verifying", "AWS has yet to settle "+strings.Join(awaited, ", and "))
	case claimed(d.a):
		return d.handOver()
	}
	return d.emit(eventReady, nil, d.tellPool(true)...)
}

func (d *decider) failOnDeniedQuota() *fsm.Decision {
	denied := only(d.a.GetQuotas(), quotaDenied)
	if len(denied) == 0 || claimed(d.a) {
		return nil
	}
	return d.fail(string(Failed), "AWS denied quota "+listOf(denied, quotaName))
}

// spreadImportedQuotas lists the quota requests of an account that was imported without them.
func (d *decider) spreadImportedQuotas() *fsm.Decision {
	if len(d.a.GetQuotas()) > 0 || len(d.a.GetWantedQuotas()) == 0 {
		return nil
	}
	regions, query := d.regions()
	if quotas := spread(d.a.GetWantedQuotas(), regions); query == nil && len(quotas) > 0 {
		return d.emit(eventUpdateQuotas, &pb.AccountEvent{Quotas: quotas})
	}
	return query
}

// openCase finds its case by a marker, since CreateCase has no idempotency token.
func (d *decider) openCase() *fsm.Decision {
	attempt := d.a.GetCaseAttemptTime()
	if d.a.GetSupportCaseId() != "" || Customer(d.a) || !d.Settings.SupportCase && attempt == nil {
		return nil
	}
	call := CreateCase{Marker: fmt.Sprintf("[purser %s]", d.a.GetAwsAccountId())}
	id, query := see[string](d, Query{At: AtCases, Of: call.Marker})
	if d.succeeded(call) {
		id, query = d.reply(), nil
	}
	pause := fsm.Backoff(organization.SettleTime, max(d.a.GetCaseAttempts(), 1)-1, 15*time.Minute)
	switch err := d.Last.Err; {
	case query != nil:
		return query
	case id != "":
		return d.emit(eventOpenCase, &pb.AccountEvent{SupportCaseId: id})
	case d.ran(call) && slices.Contains([]Class{BadCredentials, Denied, Refused}, classOf(err)):
		return d.fail(failureKind(err), cannot(d.Last)) // the query has just worked, so IAM's delay is not the cause
	case attempt != nil && d.now.Sub(attempt.AsTime()) < pause:
		return fsm.Await("OutcomeUnknown", "CreateCase got no clear reply, or AWS takes no more cases for now, "+
			"so Purser looks for the case before a retry")
	}
	return fsm.DoOnce(call, event(d.a, eventIntendCase, nil))
}

func (d *decider) awaitsCase() bool {
	return d.a.GetSupportCaseId() != "" && !d.a.GetSupportCaseResolved()
}

func (d *decider) followCase() *fsm.Decision {
	if !d.awaitsCase() {
		return nil
	}
	status, query := see[string](d, Query{At: AtCase, Of: d.a.GetSupportCaseId()})
	if status == "resolved" {
		return d.emit(eventResolveCase, nil)
	}
	return query
}
