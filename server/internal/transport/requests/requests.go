// Package requests turns CertificateRevocationRequest objects into revocations. Where Purser serves an object, it keeps
// the status in step with the log. Where HyperShift's controller does, it keeps the log in step with the status.
package requests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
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
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/projection"
)

const (
	minRetry = 100 * time.Millisecond
	maxRetry = 5 * time.Second
	// Purser looks for HyperShift's operator again while an object waits for it, and more rarely while it cannot tell.
	lookWhileUnserved, lookWhileInDoubt = 5 * time.Second, time.Minute
)

// Source is the namespace that holds the objects.
type Source interface {
	HasPKIOperator(ctx context.Context) (bool, error)
	GetSecret(ctx context.Context, name string) (*corev1.Secret, error)
	WatchRequests(ctx context.Context, seen func(request kube.Request, gone bool), blocked func(error))
	PutRequestStatus(ctx context.Context, request kube.Request) (version string, err error)
	PostRequestEvent(ctx context.Context, request kube.Request, event kube.RequestEvent) error
}

// Controller serves the objects of one cluster.
type Controller struct {
	cluster    string
	classes    []string
	mode       config.Requests
	source     Source
	projection *projection.Projection
	log        zerolog.Logger

	wake chan struct{}
	mu   sync.Mutex
	news map[types.UID]sighting
	// These name the missing RBAC permission, if any.
	cannotWatch, cannotWrite string
	// cannotTell says why Purser does not know who serves the objects.
	cannotTell string

	// server is who serves the objects, once the current pass has looked. It belongs to Run.
	server *server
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
	// unserved says that Purser only observes it, and that nobody has begun to serve it.
	unserved bool
}

// New returns the controller of a cluster with these classes.
func New(
	cluster string, classes []string, mode config.Requests, source Source, l *projection.Projection, log zerolog.Logger,
) *Controller {
	return &Controller{
		cluster: cluster, classes: classes, mode: mode, source: source, projection: l,
		log: log.With().Str("cluster", cluster).Logger(), wake: make(chan struct{}, 1), news: map[types.UID]sighting{},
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
	return cmp.Or(c.cannotWatch, c.cannotWrite, c.cannotTell)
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
	retry, look := (<-chan time.Time)(nil), time.After(0)
	for pause, problem := minRetry, ""; ; {
		c.server = nil
		select {
		case <-c.wake:
		case <-retry:
		case <-look:
			c.whoServes(ctx)
		case <-ctx.Done():
			return
		}
		err := c.serveAll(ctx, objects)
		if err == nil || apierrors.IsForbidden(err) {
			note(&c.cannotWrite, "write the status of", err)
		}
		if c.server != nil && ctx.Err() == nil {
			note(&c.cannotTell, "tell whether HyperShift's controller runs, so it only observes", c.server.doubt)
			look = c.nextLook(objects)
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

// nextLook returns nil if nothing depends on a change in who serves the objects.
func (c *Controller) nextLook(objects map[types.UID]open) <-chan time.Time {
	for _, o := range objects {
		if o.unserved && c.mode == "" {
			return time.After(lookWhileUnserved)
		}
	}
	if c.server.doubt != nil {
		return time.After(lookWhileInDoubt)
	}
	return nil
}

func (c *Controller) serveAll(ctx context.Context, objects map[types.UID]open) (first error) {
	c.mu.Lock()
	for uid, seen := range c.news {
		objects[uid] = open{sighting: seen, posted: objects[uid].posted}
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
	id := string(o.UID)
	if c.projection.Peek(revocation.Machine.Stream(id)).Version == 0 {
		if complete(o.Status) && !c.needsProof(ctx, o.Request) {
			return true, nil
		}
		err := c.request(ctx, o.sighting)
		if held, ok := errors.AsType[*command.Held](err); ok {
			err = c.showHeld(ctx, o, held.Approval)
			return o.gone && err == nil, err // else the approval's next record brings the next pass
		} else if err != nil {
			return false, err
		}
	}
	chain, err := c.follow(ctx, id)
	if err != nil {
		return false, err
	}
	first, _ := chain[0].Snapshot.(*pb.Revocation)
	if !proto.Equal(first.GetRequester(), actorOf(o.Request)) {
		return true, fmt.Errorf("revocation %s is not this object's: make the object again", o.UID)
	}
	if !chain[0].Final {
		if changed, err := c.observe(ctx, o, first); changed || err != nil {
			return false, err // its record brings the next pass
		}
	}
	last := chain[len(chain)-1]
	if err := c.passReportOn(ctx, o.sighting, chain); err != nil {
		return false, err
	}
	o.unserved = first.GetObserved() != nil && first.GetObserved().GetRevocationTime() == nil
	switch {
	case o.gone:
		return true, nil
	case first.GetObserved() == nil:
		return c.writeStatus(ctx, o, chain)
	case o.posted > 0 || !last.Final: // else another process posted the Events, and expired ones must not come back
		c.postEvents(ctx, o, chain, observedEventOf)
	}
	return last.Final, nil
}

func (c *Controller) writeStatus(ctx context.Context, o *open, chain []fsm.Stream) (settled bool, err error) {
	last := chain[len(chain)-1]
	current, _ := last.Snapshot.(*pb.Revocation)
	want := o.Request
	if want.Status = status(o.Request, current); equality.Semantic.DeepEqual(want.Status, o.Status) {
		if o.posted == 0 { // another process posted the Events, and expired ones must not come back
			o.posted = last.LastSeq
		}
		return last.Final, nil
	}
	if chain[0].Final && c.whoServes(ctx).isAnother() {
		return true, nil
	}
	c.postEvents(ctx, o, chain, eventOf)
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
// A rule may still hold it for approval.
func (c *Controller) request(ctx context.Context, object sighting) error {
	id, name := string(object.UID), object.Spec.SignerClass
	request := &pb.RevocationRequest{Cluster: c.cluster, SignerClass: name}
	var observed *pb.Observed
	if server := c.whoServes(ctx); server.why != "" {
		observed = c.observed(ctx, object, &pb.Observed{Why: server.why})
	}
	_, err := command.Command{
		Actor: actorOf(object.Request), Creates: revocation.Machine.Stream(id), Approval: id,
		Decide: func(view *projection.View) ([]*pb.Record, error) {
			if !slices.Contains(c.classes, name) {
				return revocation.Observing(observed, revocation.RequestUnknown(id, request, c.classes)), nil
			}
			if a, err := approvalOf(ctx, view, object.Request); err != nil || refused(a) && observed == nil {
				code, message := refusal(a)
				return revocation.RequestRefused(id, request, code, message), err
			}
			state, err := projection.State[*pb.Class](ctx, view, class.Machine.Stream(trust.ClassID(c.cluster, name)))
			return revocation.Observing(observed, revocation.Request(id, request, state)), err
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
func (c *Controller) postEvents(
	ctx context.Context, o *open, chain []fsm.Stream, eventOf func(*pb.Record) (kube.RequestEvent, bool),
) {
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
