package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

// readyPool returns a server on the fake AWS, with so many accounts ready in its pool.
func readyPool(b *testing.B, size int) *servertest.Harness {
	const batch = 250
	h, err := servertest.New("aws: {emailTemplate: 'aws+{name}@example.com', pools: [{name: p, size: 0}]}", 1)
	must(b, err)
	for from := 0; from < size; from += batch {
		var file strings.Builder
		for i := from; i < from+batch; i++ {
			id := h.AWS().AddAccount(fmt.Sprintf("2%011d", i), true).ID
			fmt.Fprintf(&file, "---\n{kind: Account, metadata: {name: a%d}, spec: {accountPool: p, awsAccountID: '%s'}, "+
				"status: {state: Ready}}\n", i, id)
		}
		imported, err := h.Import([]byte(file.String()))
		must(b, err)
		for _, id := range imported.GetImported() {
			_, err := h.Accounts().ResumeAccount(b.Context(), &pb.ResumeAccountRequest{Id: id})
			must(b, err)
		}
		h.Run(time.Second)
	}
	return h
}

// bind returns the time from a claim's request to the commit that binds it.
func bind(b *testing.B, h *servertest.Harness, id string) time.Duration {
	start := time.Now()
	_, err := h.Claims().CreateClaim(b.Context(),
		&pb.CreateClaimRequest{Id: id, Pool: "p", LegalEntity: id, Access: &pb.ClaimAccess{Secret: "tenants/" + id}})
	must(b, err)
	for h.Claim(id).GetAccount() == "" {
		if !h.Step(h.Now()) {
			b.Fatal("the pool is empty: run fewer than 1000 iterations")
		}
	}
	took := time.Since(start)
	h.Run(time.Second)
	return took
}

// BenchmarkBind claims from two pools in turn, and then counts what a settled day costs.
func BenchmarkBind(b *testing.B) {
	small, large := readyPool(b, 1000), readyPool(b, 10_000)
	var withSmall, withLarge []time.Duration
	for b.Loop() {
		id := fmt.Sprint("c", len(withSmall))
		withSmall, withLarge = append(withSmall, bind(b, small, id)), append(withLarge, bind(b, large, id))
	}
	slices.Sort(withSmall)
	slices.Sort(withLarge)
	b.ReportMetric(withSmall[len(withSmall)/2].Seconds()*1000, "median-ms/1k-accounts")
	b.ReportMetric(withLarge[len(withLarge)/2].Seconds()*1000, "median-ms/10k-accounts")
	b.ReportMetric(withLarge[len(withLarge)-1].Seconds()*1000, "slowest-ms/10k-accounts")

	var calls int
	large.Intercept = func(call fake.Call) fake.Fault {
		if call.Cluster != "" || call.Write {
			calls++
		}
		return fake.None
	}
	large.Run(24 * time.Hour)
	b.ReportMetric(float64(calls), "calls+appends/settled-day")
	b.ReportMetric(0, "ns/op")
}
