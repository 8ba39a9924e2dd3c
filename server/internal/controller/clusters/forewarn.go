package clusters

import (
	"context"
	"slices"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// owner is a class whose keys another is about to take out of the total bundle. holder may be nil.
type owner struct {
	class  *pb.Class
	holder *pb.Revocation
}

func forewarnings(owners []owner, total trust.Bundle) (records []*pb.Record) {
	for _, o := range owners {
		records = append(records, revocation.Forewarn(o.class, o.holder, total)...)
	}
	return records
}

// forewarned returns the plan, or in its place the records that other classes need before its write.
func forewarned(ctx context.Context, view *projection.View, adapter *signing.Class, stream string, look *signing.Snapshot, plan engine.Plan) (engine.Plan, error) {
	edit, writes := plan.Effect.(trust.EditBundle)
	if !writes || edit.ConfigMap != look.Total.ConfigMap {
		return plan, nil
	}
	owners, err := ownersOf(ctx, view, look.Siblings, edit.Drop)
	if err != nil || len(forewarnings(owners, look.Total)) == 0 {
		return plan, err
	}
	// The look is older than the owners' states, so it may only be from before their own prune. If so, the write will fail.
	again, err := adapter.Observe(ctx, stream, trust.Needs{})
	if err != nil {
		return engine.Plan{}, err
	}
	if records := forewarnings(owners, again.Total); len(records) > 0 {
		return engine.Plan{Decision: fsm.Emit(records...)}, nil
	}
	return plan, nil
}

func ownersOf(ctx context.Context, view *projection.View, siblings []*pb.Class, dropped trust.Certs) (owners []owner, err error) {
	for _, sibling := range siblings {
		if !slices.ContainsFunc(dropped, func(c *trust.Cert) bool { return class.Dead(sibling, c.KeyID) }) {
			continue
		}
		var o owner
		if o.class, err = projection.State[*pb.Class](ctx, view, class.Machine.Stream(sibling.GetId())); err != nil {
			return nil, err
		}
		if holder := o.class.GetHolder(); holder != "" {
			if o.holder, err = projection.State[*pb.Revocation](ctx, view, revocation.Machine.Stream(holder)); err != nil {
				return nil, err
			}
		}
		owners = append(owners, o)
	}
	return owners, nil
}
