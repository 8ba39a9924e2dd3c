package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	pb "github.com/purser/purser/proto/purser/v1"
)

// withoutCluster serves a cluster whose namespace is missing, so that requests stay open and can be cancelled.
func withoutCluster(t *testing.T) site {
	s := newSite(t)
	s.must(s.Configure(strings.Replace(hyperShift, "$NAMESPACE", "missing", 1)))
	s.must(s.Serve(s.ctx))
	return s
}

// churn requests and cancels a revocation, and returns the last state that was acknowledged.
func churn(ctx context.Context, client pb.RevocationServiceClient, id string) (state string, err error) {
	r, err := client.CreateRevocation(ctx, &pb.CreateRevocationRequest{Id: id, Cluster: "prod", SignerClass: customer,
		Reason: strings.Repeat("r", 1000)})
	if err != nil {
		return "", err
	}
	cancelled, err := client.CancelRevocation(ctx, &pb.CancelRevocationRequest{Id: id})
	if err != nil {
		return r.GetState(), err
	}
	return cancelled.GetState(), nil
}

func TestNoAcknowledgedEventIsLost(t *testing.T) {
	t.Parallel()
	s := withoutCluster(t)
	var mu sync.Mutex
	acknowledged := map[string]string{}
	var ids atomic.Int64
	for kill := range 20 {
		client := pb.NewRevocationServiceClient(s.dial())
		enough := ids.Load() + int64(12+kill)
		var writers sync.WaitGroup
		for range 8 {
			writers.Go(func() {
				for err := error(nil); err == nil; {
					n := ids.Add(1)
					if n == enough {
						s.Server.Kill()
					}
					var state string
					if state, err = churn(s.ctx, client, fmt.Sprint("r", n)); state != "" {
						mu.Lock()
						acknowledged[fmt.Sprint("r", n)] = state
						mu.Unlock()
					}
				}
			})
		}
		writers.Wait()
		s.must(s.Serve(s.ctx))
	}

	client := pb.NewRevocationServiceClient(s.dial())
	for id, state := range acknowledged {
		r, err := client.GetRevocation(s.ctx, &pb.GetRevocationRequest{Id: id})
		if err != nil || state != "Requested" && r.GetState() != state {
			t.Errorf("%s was acknowledged as %s, and is %q: %v", id, state, r.GetState(), err)
		}
	}
	if len(acknowledged) < 200 {
		t.Errorf("only %d requests were acknowledged", len(acknowledged))
	}
	s.save("key", "audit key")
	s.save("export.jsonl", "audit export")
	s.out(0, "audit verify export.jsonl --key key")
}

// The checkpoint follows an append while the server runs, not only when it stops.
func TestCheckpointIsRenewed(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	s.revoke(0, "r1", customer, "--wait")
	s.eventually(func() error {
		if saved, head := s.read("data/checkpoint"), s.out(0, "audit checkpoint"); saved != head {
			return fmt.Errorf("the file has %q, and the head is %q", saved, head)
		}
		return nil
	})
	if files, err := os.ReadDir(s.Path("data")); err != nil || len(files) != 4 {
		t.Errorf("the data directory has %v: %v", files, err)
	}
}
