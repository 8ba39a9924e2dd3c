// Package requests turns CertificateRevocationRequest objects into revocations,
// and keeps their status and Events in step with the log. Nothing that happens
// to an object afterwards changes its revocation.
package requests

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/projection"
)

const (
	minRetry = 100 * time.Millisecond
	maxRetry = 5 * time.Second
)

// Source is the namespace that holds the objects.
type Source interface {
	WatchRequests(ctx context.Context, seen func(request kube.Request, gone bool), blocked func(error))
	PutRequestStatus(ctx context.Context, request kube.Request) (version string, err error)
	PostRequestEvent(ctx context.Context, request kube.Request, event kube.RequestEvent) error
}

// Controller serves the objects of one cluster.
type Controller struct {
	cluster    string
	classes    []string
	source     Source
	projection *projection.Projection
	log        zerolog.Logger

	wake chan struct{}
	mu   sync.Mutex
	news map[types.UID]sighting
	// These name the missing RBAC permission, if any.
	cannotWatch, cannotWrite string
}

type sighting struct {
	kube.Request
	gone bool
}

// open is an object whose revocation has not ended, or whose status does not show the end yet.
type open struct {
	sighting
	// posted is the seq of the last record whose Event was posted.
	posted uint64
}

// New returns the controller of a cluster with these classes.
func New(cluster string, classes []string, source Source, l *projection.Projection, log zerolog.Logger) *Controller {
	return &Controller{
		cluster: cluster, classes: classes, source: source, projection: l, log: log.With().Str("cluster", cluster).Logger(),
		wake: make(chan struct{}, 1), news: map[types.UID]sighting{},
	}
}

// Wake says that a revocation of the cluster has a new record. It never blocks.
func (c *Controller) Wake() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Problem says why objects are not being served, or returns "".
func (c *Controller) Problem() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.cannotWatch, c.cannotWrite)
}

// Run works until ctx ends. It calls problemChanged after each change to Problem.
func (c *Controller) Run(ctx context.Context, problemChanged func()) {
	note := func(problem *string, what string, err error) {
		var text string
		if err != nil {
			text = fmt.Sprintf("Purser cannot %s %s objects: %v", what, kube.RequestKind, err)
		}
		c.mu.Lock()
		changed := *problem != text
		*problem = text
		c.mu.Unlock()
		if changed {
			problemChanged()
		}
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		c.source.WatchRequests(ctx, func(request kube.Request, gone bool) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.news[request.UID] = sighting{request, gone}
			c.Wake()
		}, func(err error) { note(&c.cannotWatch, "watch", err) })
	})
	objects := map[types.UID]open{}
	var retry <-chan time.Time
	for pause, problem := minRetry, ""; ; {
		select {
		case <-c.wake:
		case <-retry:
		case <-ctx.Done():
			return
		}
		err := c.serveAll(ctx, objects)
		if err == nil || apierrors.IsForbidden(err) {
			note(&c.cannotWrite, "write the status of", err)
		}
		if err == nil || ctx.Err() != nil {
			retry, pause, problem = nil, minRetry, ""
			continue
		}
		if err.Error() != problem {
			c.log.Warn().Err(err).Msg("cannot serve a request object, and will try again")
		}
		retry, pause, problem = time.After(pause), min(2*pause, maxRetry), err.Error()
	}
}

func (c *Controller) serveAll(ctx context.Context, objects map[types.UID]open) (first error) {
	c.mu.Lock()
	for uid, seen := range c.news {
		objects[uid] = open{seen, objects[uid].posted}
	}
	clear(c.news)
	c.mu.Unlock()

	oldestFirst := func(a, b open) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}
	for _, o := range slices.SortedFunc(maps.Values(objects), oldestFirst) {
		settled, err := c.serve(ctx, &o)
		if objects[o.UID] = o; settled {
			delete(objects, o.UID)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", o.Name, err)
		}
	}
	return first
}

func (c *Controller) serve(ctx context.Context, o *open) (settled bool, err error) {
	if c.projection.Peek(revocation.Machine.Stream(string(o.UID))).Version == 0 {
		if complete(o.Status) {
			return true, nil
		}
		if err := c.request(ctx, o.Request); err != nil {
			return false, err
		}
	}
	if o.gone {
		return true, nil
	}
	chain, err := c.follow(ctx, string(o.UID))
	if err != nil {
		return false, err
	}
	first, _ := chain[0].Snapshot.(*pb.Revocation)
	if !proto.Equal(first.GetRequester(), actorOf(o.Request)) {
		return true, fmt.Errorf("revocation %s is not this object's: make the object again", o.UID)
	}
	last := chain[len(chain)-1]
	current, _ := last.Snapshot.(*pb.Revocation)
	want := o.Request
	if want.Status = status(o.Request, current); equality.Semantic.DeepEqual(want.Status, o.Status) {
		if o.posted == 0 { // another process posted the Events, and expired ones must not come back
			o.posted = last.LastSeq
		}
		return last.Final, nil
	}
	c.postEvents(ctx, o, chain)
	if want.ResourceVersion, err = c.source.PutRequestStatus(ctx, want); err == nil {
		o.Request = want
	}
	if apierrors.IsConflict(err) {
		return false, nil // the watch brings the newer version
	}
	return false, err
}

// actorOf is unverified, since who created the object is not known.
func actorOf(object kube.Request) *pb.Actor {
	name := fmt.Sprintf("%s/%s/%s", kube.RequestKind, object.Namespace, object.Name)
	return &pb.Actor{Kind: pb.Actor_KIND_KUBERNETES_OBJECT, Name: name, Unverified: true}
}

// request submits the object's revocation. The cluster's RBAC authorized it, by allowing the object to be created.
func (c *Controller) request(ctx context.Context, object kube.Request) error {
	id, name := string(object.UID), object.Spec.SignerClass
	request := &pb.RevocationRequest{Cluster: c.cluster, SignerClass: name}
	_, err := command.Command{
		Actor: actorOf(object), Creates: revocation.Machine.Stream(id),
		Decide: func(view *projection.View) ([]*pb.Record, error) {
			if !slices.Contains(c.classes, name) {
				return revocation.RequestUnknown(id, request, c.classes), nil
			}
			state, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(trust.ClassID(c.cluster, name)))
			return revocation.Request(id, request, state), err
		},
	}.Submit(ctx, c.projection)
	return err
}

// follow returns a revocation, and each revocation that superseded it.
func (c *Controller) follow(ctx context.Context, id string) (chain []fsm.Stream, err error) {
	for id != "" {
		stream, err := c.projection.Get(ctx, revocation.Machine.Stream(id))
		if err != nil {
			return nil, err
		}
		r, _ := stream.Snapshot.(*pb.Revocation)
		chain, id = append(chain, stream), r.GetSuccessor()
	}
	return chain, nil
}

// postEvents gives up on an Event that fails, since the status matters more.
func (c *Controller) postEvents(ctx context.Context, o *open, chain []fsm.Stream) {
	after := o.posted
	for _, stream := range chain {
		for r, err := range c.projection.Journal().History(ctx, after, stream.LastSeq) {
			if event, ok := eventOf(r.Record); ok && err == nil {
				err = c.source.PostRequestEvent(ctx, o.Request, event)
			}
			if err != nil && ctx.Err() == nil {
				c.log.Warn().Err(err).Str("object", o.Name).Msg("cannot post an Event")
			}
			o.posted = max(o.posted, r.GetSeq())
		}
	}
}
