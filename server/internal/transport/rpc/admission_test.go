package rpc

import (
	"context"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestValidateWaitsForATurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := admissionService{API: &API{}, turns: semaphore.NewWeighted(1)}
		validate := func(ctx context.Context) <-chan error {
			answer := make(chan error, 1)
			go func() {
				_, err := s.Validate(ctx, &pb.ValidateRequest{Rules: "unknown"})
				answer <- err
			}()
			synctest.Wait()
			return answer
		}
		s.turns.TryAcquire(1)
		ctx, giveUp := context.WithCancel(t.Context())
		impatient, patient := validate(ctx), validate(t.Context())
		if len(impatient)+len(patient) > 0 {
			t.Fatal("a validation ran while no turn was free")
		}
		giveUp()
		if err := <-impatient; status.Code(err) != codes.Canceled {
			t.Errorf("the caller that gave up got %v", err)
		}
		s.turns.Release(1)
		if err := <-patient; status.Code(err) != codes.InvalidArgument {
			t.Errorf("the caller that waited got %v", err)
		}
		if !s.turns.TryAcquire(1) {
			t.Error("a refused validation kept its turn")
		}
	})
}
