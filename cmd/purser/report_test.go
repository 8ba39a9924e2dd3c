package main

import (
	"errors"
	"strings"
	"testing"
	"text/tabwriter"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestALimitedCampaignSaysSo(t *testing.T) {
	c := &pb.Campaign{State: "Complete", Request: &pb.CampaignRequest{LimitedTo: []string{"team=a", "team=b"}}, Clusters: []*pb.CampaignCluster{{Cluster: "c0"}}}
	r := &report{Campaign: c, Rows: []*reportRow{{Cluster: "c0"}}}
	var html, csv, get strings.Builder
	p := &page{tabwriter.NewWriter(&get, 0, 0, 2, ' ', 0)}
	showCampaign(p, c)
	if err := errors.Join(r.writeHTML(&html), r.writeCSV(&csv), p.columns.Flush()); err != nil {
		t.Fatal(err)
	}
	for _, out := range []string{html.String(), csv.String(), get.String()} {
		if !strings.Contains(out, "team=a or team=b") {
			t.Errorf("the limit is missing from:\n%s", out)
		}
	}
}

func TestAReportIsNotProvenAfterDrift(t *testing.T) {
	r := &report{Campaign: &pb.Campaign{State: "Complete", Clusters: []*pb.CampaignCluster{{}}}, Rows: []*reportRow{{State: "Revoked", exposed: true}}}
	if r.sumUp(); r.Proven || !strings.Contains(r.Headline, "has come back on 1 cluster") {
		t.Errorf("the headline is %q", r.Headline)
	}
}
