package server

import (
	"context"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/accesslog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

// logouts keeps the console's ended sessions in the event log, so that they stay ended after a restart and on every
// replica.
type logouts struct{ projection *projection.Projection }

func (l logouts) Record(ctx context.Context, user, session string, expiry time.Time) error {
	return l.projection.Settle(func(view *projection.View) error {
		access, err := projection.State[*pb.Access](ctx, view, accesslog.Stream)
		if err != nil || accesslog.LoggedOut(access, session) {
			return err
		}
		return view.Append(ctx, &pb.Actor{Kind: pb.Actor_KIND_OIDC, Name: user},
			accesslog.LogOut(&pb.ConsoleSession{Id: session, ExpireTime: fsm.Timestamp(expiry)}))
	})
}

func (l logouts) Has(session string) bool {
	access, _ := l.projection.Peek(accesslog.Stream).Snapshot.(*pb.Access)
	return accesslog.LoggedOut(access, session)
}
