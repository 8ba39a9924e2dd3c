package machine

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

func TestListPagesAndFilters(t *testing.T) {
	w := newWorld(t, managed, 1)
	for i := range 7 {
		w.must(w.revoke(fmt.Sprint("r", i), []string{"ops", "sre"}[i%2], false))
	}
	w.must(errors.Join(w.cancel("r2"), w.cancel("r3")))
	list := func(request *pb.ListRevocationsRequest, between func()) string {
		var pages []string
		for request.PageSize = 2; ; between() {
			response, err := w.Revocations().ListRevocations(t.Context(), request)
			w.must(err)
			var ids []string
			for _, r := range response.GetRevocations() {
				ids = append(ids, r.GetId())
			}
			pages = append(pages, strings.Join(ids, " "))
			if request.PageToken = response.GetNextPageToken(); request.GetPageToken() == "" {
				return strings.Join(pages, " | ")
			}
		}
	}
	for want, request := range map[string]*pb.ListRevocationsRequest{
		"r6 r4 | r2 r0": {SignerClass: "ops"},
		"r3 r2":         {State: "Cancelled"},
		"r5 r1":         {Cluster: "prod", SignerClass: "sre", State: "Requested"},
		"":              {Cluster: "prod", State: "Revoked"},
	} {
		if got := list(request, func() {}); got != want {
			t.Errorf("%v lists %q, want %q", request, got, want)
		}
	}
	if got := list(&pb.ListRevocationsRequest{}, func() {
		w.must(w.revoke("", "ops", false))
	}); got != "r6 r5 | r4 r3 | r2 r1 | r0" {
		t.Errorf("with new requests between the pages, it lists %q", got)
	}
	for _, bad := range []*pb.ListRevocationsRequest{{PageSize: -1}, {PageToken: "nonsense"},
		{PageToken: "cmV2b2NhdGlvbjo5OTk"}, {State: "Done"}} {
		if _, err := w.Revocations().ListRevocations(t.Context(), bad); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%v gives %v", bad, err)
		}
	}
}

func TestALargePageIsCut(t *testing.T) {
	w := newWorld(t, managed, 1)
	for i := range 1001 {
		w.must(w.revoke(fmt.Sprint("r", i), "ops", false))
	}
	page, err := w.Revocations().ListRevocations(t.Context(), &pb.ListRevocationsRequest{PageSize: 1 << 30})
	if w.must(err); len(page.GetRevocations()) != 1000 || page.GetNextPageToken() == "" {
		t.Errorf("the page has %d revocations, and the token %q", len(page.GetRevocations()), page.GetNextPageToken())
	}
}

func (w *world) waits() (waits []*pb.Record) {
	for _, r := range w.records {
		if r.GetEvent() == fsm.EventWait && r.GetMachine() == "revocation" {
			waits = append(waits, r)
		}
	}
	return waits
}

func TestWaitsAreRecordedSoonAndSparingly(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Second)
	var probes []time.Time
	flapping := w.cluster.Replicas()[2]
	flapping.SetFrozen(true)
	w.Intercept = func(call fake.Call) fake.Fault {
		if call.Name == "probe c:6443" {
			probes, flapping.Down = append(probes, w.Now()), !flapping.Down
		}
		return fake.None
	}
	start := w.Now()
	w.must(w.revoke("r1", "ops", false))
	w.run(10 * time.Minute)

	if waits := w.waits(); len(waits) < 2 || len(waits) > 17 || waits[0].GetTime().AsTime().Sub(start) > time.Second {
		t.Errorf("a replica that flaps for ten minutes gives these waits: %v", waits)
	}
	last := len(probes) - 1
	if first, later := probes[2].Sub(probes[1]), probes[last].Sub(probes[last-1]); first != 10*time.Millisecond ||
		later != 5*time.Second {
		t.Errorf("probes are %s apart at first, and %s later", first, later)
	}
}

func TestFightWithAnotherWriterIsSlowed(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Second)
	old := w.cluster.Bundle(total)
	w.must(w.revoke("r1", "ops", true))
	var writes int
	for until := w.Now().Add(time.Minute); w.step(until); {
		if w.cluster.Bundle(total) != old {
			w.cluster.SetBundle(total, old)
			writes++
		}
	}
	waits := w.waits()
	if writes > 30 || len(waits) == 0 || waits[0].GetWait().GetReason() != "Contended" ||
		w.Revocation("r1").GetState() == "Revoked" {
		t.Errorf("in a minute it wrote %d times, and recorded %v", writes, waits)
	}
	w.run(time.Minute)
	if state := w.Revocation("r1").GetState(); state != "Revoked" {
		t.Errorf("once the other writer stops, it is %s", state)
	}
}

func TestIdleServerWritesNothing(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.must(w.revoke("r1", "ops", false))
	w.run(time.Second)
	var reads int
	w.Intercept = func(call fake.Call) fake.Fault {
		if reads++; call.Write {
			t.Errorf("at %s: %s", w.Now(), call.Name)
		}
		return fake.None
	}
	w.run(time.Hour)
	if state := w.Revocation("r1").GetState(); reads == 0 || state != "Revoked" {
		t.Errorf("it looked %d times, and r1 is %s", reads, state)
	}
}
