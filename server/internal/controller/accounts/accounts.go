// Package accounts joins the account machines to the log and to AWS.
package accounts

import (
	"context"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/allocation"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
)

// TokenLength is long enough that tokens never collide, and short enough for an email address.
const TokenLength = 10

// Env is what the machines take from outside.
type Env struct {
	// World is nil where the config has no aws section.
	World *provisioning.World
	// NoSecrets says why no claim's Secret can be written, or is empty.
	NoSecrets string
	// Token returns lower-case letters and digits that it has never returned before.
	Token func() string
}

// Pools is the accounts, claims and pools of one log.
type Pools struct {
	Env
	*index
	projection *projection.Projection
}

// New indexes the log.
func New(l *projection.Projection, env Env) *Pools {
	x := &index{
		pools: map[string]*poolIndex{}, unborn: map[string]*pb.Account{},
		holders: map[string][]*pb.Account{}, secrets: map[string]string{}, objects: map[string]string{},
	}
	p := &Pools{Env: env, index: x, projection: l}
	l.Track(account.Machine.Name(), p.track)
	l.Track(claim.Machine.Name(), p.track)
	return p
}

// Settings returns nil where the config has no aws section.
func (p *Pools) Settings() *account.Settings {
	if p.World == nil {
		return nil
	}
	return p.World.Settings
}

// Configure returns the records that make the pools of the log those of the config.
func (p *Pools) Configure(ctx context.Context, view *projection.View) ([]*pb.Record, error) {
	organization, err := projection.State[*pb.Organization](ctx, view, organization.Stream)
	if err != nil {
		return nil, err
	}
	known := map[string]*pb.Pool{}
	for _, stream := range p.projection.Names(pool.Machine.Name()) {
		_, name := fsm.SplitStream(stream)
		if known[name], err = projection.State[*pb.Pool](ctx, view, stream); err != nil {
			return nil, err
		}
	}
	return allocation.Configure(organization, known, p.Settings(), p.projection.Logbook().GetRestoreSeq()), nil
}

// PreviewRelease lists a claim's account, and changes nothing.
func (p *Pools) PreviewRelease(ctx context.Context, a *pb.Account) (*pb.ReleasePreview, error) {
	if account.Customer(a) {
		return account.PreviewCustomerRelease(a), nil
	}
	survey, members, err := p.World.Visit(a, func() bool { return false }).Survey(ctx)
	if err != nil {
		return nil, err
	}
	return account.PreviewRelease(a, p.Settings(), survey, members, p.Holder), nil
}
