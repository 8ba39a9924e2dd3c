// Package claimobjects turns aws-account-operator's AccountClaim objects into claims, keeps their status in step with
// the log, and releases a claim when someone deletes its object.
package claimobjects

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/transport/rpc"
)

const (
	minRetry, maxRetry = 100 * time.Millisecond, 30 * time.Second
	// clientCheck is how soon the watch follows a changed kubeconfig.
	clientCheck = time.Second
)

// Controller serves the objects of one cluster, while this server leads.
type Controller struct {
	client func() *kube.Client
	api    *rpc.API
	log    zerolog.Logger

	mu sync.Mutex
	// queue is nil unless Run is running.
	queue   workqueue.TypedRateLimitingInterface[types.UID]
	objects map[types.UID]kube.AccountClaim
}

// New starts nothing. client returns the present client of the cluster.
func New(client func() *kube.Client, api *rpc.API, log zerolog.Logger) *Controller {
	c := &Controller{client: client, api: api, log: log}
	api.Projection.Track(claim.Machine.Name(), func(_, after fsm.Snapshot) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if state, _ := after.(*pb.Claim); state.GetObject() != nil && c.queue != nil {
			c.queue.Add(types.UID(state.GetObject().GetUid()))
		}
	})
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	queue := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](minRetry, maxRetry))
	c.mu.Lock()
	c.queue, c.objects = queue, map[types.UID]kube.AccountClaim{}
	c.mu.Unlock()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		defer queue.ShutDown()
		for ctx.Err() == nil {
			c.watch(ctx)
		}
	})
	for uid, done := queue.Get(); !done; uid, done = queue.Get() {
		c.mu.Lock()
		object, exists := c.objects[uid]
		c.mu.Unlock()
		var again bool
		var err error
		if exists && ctx.Err() == nil {
			again, err = c.serve(ctx, object)
		}
		// After a conflict, the watch brings the newer version.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			if again = true; queue.NumRequeues(uid) == 0 {
				c.log.Warn().Err(err).Str("object", nameOf(object)).Msg("cannot serve an AccountClaim, and will try again")
			}
		}
		if again {
			queue.AddRateLimited(uid)
		} else {
			queue.Forget(uid)
		}
		queue.Done(uid)
	}
}

// watch returns once the kubeconfig has changed. An object that merely disappears releases nothing.
func (c *Controller) watch(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, problem := c.client(), ""
	go wait.UntilWithContext(ctx, func(context.Context) {
		if c.client() != client {
			cancel()
		}
	}, clientCheck)
	client.WatchAccountClaims(ctx, func(object kube.AccountClaim, gone bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.objects[object.UID] = object; gone {
			delete(c.objects, object.UID)
		}
		c.queue.Add(object.UID)
	}, func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil && err.Error() != problem {
			c.log.Warn().Err(err).Msg("cannot watch AccountClaim objects; their claims stay as they are")
		}
		problem = fmt.Sprint(err)
	})
}
