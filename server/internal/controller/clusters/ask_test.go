package clusters

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestHungClustersStarveNoOther(t *testing.T) {
	for _, clusters := range []int{1, 101, 10_000} {
		synctest.Test(t, func(t *testing.T) {
			var left time.Duration
			new(Fleet).Each(t.Context(), clusters, func(ctx context.Context, i int) {
				if deadline, _ := ctx.Deadline(); i == clusters-1 {
					left = time.Until(deadline)
				} else {
					<-ctx.Done()
				}
			})
			if left < askTimeout-startWithin {
				t.Errorf("the last of %d clusters has %s left", clusters, left)
			}
		})
	}
}
