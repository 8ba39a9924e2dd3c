package main

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestALimitedCampaignSaysSo(t *testing.T) {
	c := &pb.Campaign{State: "Complete", Request: &pb.CampaignRequest{LimitedTo: []string{"team=a", "team=b"}},
		Clusters: []*pb.CampaignCluster{{Cluster: "c0"}}}
	r := &report{Campaign: c, Rows: []*reportRow{{Cluster: "c0"}}}
	var html, csv strings.Builder
	get := &page{}
	showCampaign(get, c)
	if err := errors.Join(r.writeHTML(&html), r.writeCSV(&csv)); err != nil {
		t.Fatal(err)
	}
	for _, out := range []string{html.String(), csv.String(), get.String()} {
		if !strings.Contains(out, "team=a or team=b") {
			t.Errorf("the limit is missing from:\n%s", out)
		}
	}
}

// provenServer has a revocation that is Revoked, and fails to list classes.
type provenServer struct {
	pb.UnimplementedRevocationServiceServer
	pb.UnimplementedClassServiceServer
	pb.UnimplementedHistoryServiceServer
	failure codes.Code
}

func (provenServer) GetRevocation(context.Context, *pb.GetRevocationRequest) (*pb.Revocation, error) {
	return &pb.Revocation{State: "Revoked", Cluster: "c0"}, nil
}

func (provenServer) ReadHistory(*pb.ReadHistoryRequest, grpc.ServerStreamingServer[pb.Record]) error {
	return nil
}

func (s provenServer) ListClasses(context.Context, *pb.ListClassesRequest) (*pb.ListClassesResponse, error) {
	return nil, status.Error(s.failure, "no classes")
}

func TestAReportFailsWhereItCannotCheckForDrift(t *testing.T) {
	for failure, fails := range map[codes.Code]bool{codes.NotFound: false, codes.Unavailable: true,
		codes.ResourceExhausted: true} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server, answers, c := grpc.NewServer(), provenServer{failure: failure}, newCLI()
		pb.RegisterRevocationServiceServer(server, answers)
		pb.RegisterClassServiceServer(server, answers)
		pb.RegisterHistoryServiceServer(server, answers)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		if err := c.conn.open(listener.Addr().String(),
			grpc.WithTransportCredentials(insecure.NewCredentials())); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = c.conn.Close() })
		_, err = c.gatherRow(t.Context(), &pb.CampaignCluster{Cluster: "c0", Revocations: []string{"r1"}})
		if said := err != nil && strings.Contains(err.Error(), "has come back to cluster c0"); said != fails || err != nil &&
			!said {
			t.Errorf("after %s, it says %v", failure, err)
		}
	}
}

func TestAReportIsNotProvenAfterDrift(t *testing.T) {
	r := &report{Campaign: &pb.Campaign{State: "Complete", Clusters: []*pb.CampaignCluster{{}}},
		Rows: []*reportRow{{State: "Revoked", exposed: true}}}
	if r.sumUp(); r.Proven || !strings.Contains(r.Headline, "has come back on 1 cluster") {
		t.Errorf("the headline is %q", r.Headline)
	}
}
