package claimobjects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/server/internal/transport/rpc"
)

// finalizer is aws-account-operator's, which the objects of imported claims have already.
const finalizer = "finalizer.aws.managed.openshift.io"

func nameOf(object kube.AccountClaim) string { return object.Namespace + "/" + object.Name }

// visit is the work on one version of one object.
type visit struct {
	*rpc.API
	client *kube.Client
	object kube.AccountClaim
	self   *pb.ClaimObject
}

// serve reports whether to try again although nothing may change, as after a refusal that the config may end.
func (c *Controller) serve(ctx context.Context, object kube.AccountClaim) (again bool, err error) {
	// The cluster's RBAC has authorized the request, by allowing the object. Who made it is not known.
	actor := &pb.Actor{
		Kind: pb.Actor_KIND_KUBERNETES_OBJECT, Name: kube.AccountClaimKind + "/" + nameOf(object), Unverified: true,
	}
	api := *c.api
	api.Dispatcher = &command.Dispatcher{
		Projection: c.api.Projection, Rights: func(context.Context) *auth.Rights { return auth.Owner(actor) },
	}
	v := &visit{&api, c.client(), object, &pb.ClaimObject{Name: nameOf(object), Uid: string(object.UID)}}
	state, err := v.find(ctx)
	switch {
	case err != nil:
		return false, err
	case object.DeletionTimestamp != nil:
		return false, v.finalize(ctx, state)
	case state == nil:
		state, err = v.create(ctx)
		if code := status.Code(err); code == codes.InvalidArgument || code == codes.NotFound ||
			code == codes.FailedPrecondition || code == codes.AlreadyExists {
			return true, v.putStatus(ctx, refused(status.Convert(err).Message()))
		} else if err != nil {
			return false, err
		}
	}
	if err := v.put(ctx, true, state.GetAccount()); err != nil {
		return false, err
	}
	return false, v.putStatus(ctx, outcomeOf(state, object.Spec))
}

// importedID is also the id of a new claim, unless an earlier object of this name has had it.
func (v *visit) importedID() string { return v.object.Namespace + "." + v.object.Name }

func (v *visit) claim(ctx context.Context, id string) (*pb.Claim, error) {
	stream, err := v.Projection.Get(ctx, claim.Machine.Stream(id))
	state, _ := stream.Snapshot.(*pb.Claim)
	return state, err
}

// find returns the object's claim, or nil. It adopts an imported claim, and that of an earlier object of this name.
func (v *visit) find(ctx context.Context) (*pb.Claim, error) {
	state, err := v.claim(ctx, cmp.Or(v.Pools.ClaimOfObject(v.self), v.importedID()))
	switch link := v.object.Spec.AccountLink; {
	case err != nil || state.GetObject().GetUid() == v.self.GetUid():
		return state, err
	case state.GetObject().GetName() != v.self.GetName() && !state.GetImported(),
		fsm.In(state, claim.Releasing, claim.Released) && (link == "" || !state.GetImported() || state.GetObject() != nil):
		return nil, nil
	case fsm.In(state, claim.Releasing, claim.Released): // released before its object was first seen
		return state, nil
	case state.GetLegalEntity() != v.object.Spec.LegalEntity.ID || cmp.Or(link, state.GetAccount()) != state.GetAccount():
		return nil, nil
	}
	return state, v.Run(ctx, func(view *projection.View) ([]*pb.Record, error) {
		state, err := projection.State[*pb.Claim](ctx, view, claim.Machine.Stream(state.GetId()))
		return []*pb.Record{claim.Adopt(state, v.self)}, err
	})
}

func (v *visit) create(ctx context.Context) (*pb.Claim, error) {
	request, err := requestOf(v.object, v.Pools.Settings())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	const longestName = 119 // an id has room for this, a dot, and 8 characters of the UID
	request.Id = v.importedID()
	if v.Projection.Peek(claim.Machine.Stream(request.GetId())).Version > 0 || len(request.GetId()) > longestName {
		request.Id = fmt.Sprintf("%.*s.%.8s", longestName, request.GetId(), v.object.UID)
	}
	// The finalizer comes first, so that no deletion can leave a claim behind.
	if err := v.put(ctx, true, ""); err != nil {
		return nil, err
	}
	return v.CreateClaimFor(ctx, request, v.self)
}

// finalize lets the object go once its claim is released.
func (v *visit) finalize(ctx context.Context, state *pb.Claim) error {
	link := v.object.Spec.AccountLink
	switch {
	case !slices.Contains(v.object.Finalizers, finalizer), state == nil && link != "": // the latter is not Purser's
		return nil
	case state == nil || fsm.In(state, claim.Released):
		return v.put(ctx, false, link)
	}
	switch going, err := v.client.AccountClaimsAreGoing(ctx); {
	case err != nil:
		why := "Purser releases nothing until it can see that the CRD is not being deleted: " + err.Error()
		return errors.Join(v.putStatus(ctx, outcome{stateError, conditionInternal, "CannotReadCRD", why}), err)
	case going: // nobody has asked to end this claim
		return v.put(ctx, false, link)
	}
	state, err := v.Claims().ReleaseClaim(ctx, &pb.ReleaseClaimRequest{Id: state.GetId()})
	if err != nil {
		return err
	}
	if fsm.In(state, claim.Released) {
		return v.put(ctx, false, link)
	}
	return v.putStatus(ctx, outcomeOf(state, v.object.Spec))
}

func (v *visit) put(ctx context.Context, finalize bool, link string) error {
	if slices.Contains(v.object.Finalizers, finalizer) == finalize && v.object.Spec.AccountLink == link {
		return nil
	}
	v.object.Finalizers = slices.DeleteFunc(slices.Clone(v.object.Finalizers), func(f string) bool {
		return f == finalizer
	})
	if v.object.Spec.AccountLink = link; finalize {
		v.object.Finalizers = append(v.object.Finalizers, finalizer)
	}
	return v.client.PutAccountClaim(ctx, &v.object)
}

func (v *visit) putStatus(ctx context.Context, o outcome) error {
	wanted := o.status(v.object.Status, v.Now())
	if equality.Semantic.DeepEqual(wanted, v.object.Status) {
		return nil
	}
	v.object.Status = wanted
	return v.client.PutAccountClaimStatus(ctx, &v.object)
}
