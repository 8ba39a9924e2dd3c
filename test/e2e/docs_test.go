package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/purser/purser/proto/purser/v1"
)

func revoke(ctx context.Context, socket string) error {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	client := pb.NewRevocationServiceClient(conn)
	request := &pb.CreateRevocationRequest{Id: "inc-42", Cluster: "plain", SignerClass: "on-call"}
	r, err := client.CreateRevocation(ctx, request)
	if err != nil {
		return err
	}
	watch, err := client.WatchRevocation(ctx, &pb.WatchRevocationRequest{Id: r.GetId()})
	for err == nil {
		var update *pb.WatchRevocationResponse
		if update, err = watch.Recv(); update.GetRevocation().GetState() == "Revoked" {
			return nil
		}
	}
	return fmt.Errorf("not proven: %w", err)
}

func TestGoExample(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.must(s.Configure(strings.Replace(plain, "name: prod", "name: plain", 1)))
	s.must(s.Serve(s.ctx))
	s.must(revoke(s.ctx, s.Path("data/purser.sock")))
}

func TestDocsShowTheCodeThatRuns(t *testing.T) {
	t.Parallel()
	for page, source := range map[string]string{
		"reference/api.md":        "docs_test.go",
		"how-to/run-the-tests.md": "../../server/servertest/example_test.go",
	} {
		text, err := os.ReadFile("../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		code, err := os.ReadFile(source)
		if shown := regexp.MustCompile(`(?ms)^func .*?^}`).Find(text); err != nil || shown == nil ||
			!strings.Contains(string(code), string(shown)) {
			t.Errorf("the function in %s is not in %s (%v)", page, source, err)
		}
	}
}
