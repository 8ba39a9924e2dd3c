package rpc

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

const (
	// minFingerprint is as much as purser credential list shows.
	minFingerprint = 12
)

type blockService struct {
	pb.UnimplementedBlockServiceServer
	*API
}

func newBlockService(a *API) Service {
	blocks := command.ScopeOf(func(reach auth.Reach, b *pb.Block) bool { return a.coversCluster(reach, b.GetCluster()) })
	lists := command.ScopeOf(func(reach auth.Reach, l *pb.BlockList) bool { return a.coversCluster(reach, l.GetId()) })
	return Service{Desc: &pb.BlockService_ServiceDesc, Server: a.Blocks(), Rules: auth.Rules{
		pb.BlockService_GetBlock_FullMethodName:     {Roles: auth.Viewers},
		pb.BlockService_ListBlocks_FullMethodName:   {Roles: auth.Viewers},
		pb.BlockService_CreateBlocks_FullMethodName: {Roles: auth.Operators, Writes: true, Targets: clusterTargets},
		pb.BlockService_LiftBlock_FullMethodName:    {Roles: auth.Admins, Writes: true},
	}, Scope: func(reach auth.Reach, state fsm.Snapshot) bool { return blocks(reach, state) || lists(reach, state) }}
}

// Blocks returns the block service.
func (a *API) Blocks() pb.BlockServiceServer { return blockService{API: a} }

func (s blockService) checkRequest(req *pb.CreateBlocksRequest) error {
	switch user := req.GetUser(); {
	case (req.GetCluster() == "") == (req.GetSelector() == ""):
		return invalidf("give a cluster or a selector, and not both")
	case (user == "") == (req.GetCredential() == ""):
		return invalidf("give a user or a credential, and not both")
	case len(user) > block.MaxUserBytes || keyLike.MatchString(user):
		return invalidf("the user must be a name of up to %d bytes: for a leaked token or key, run purser contain",
			block.MaxUserBytes)
	case req.GetUntil() != nil && req.GetCredential() != "":
		return invalidf("a credential is blocked until it expires: leave out until")
	case req.GetUntil() != nil && !req.GetUntil().IsValid():
		return invalidf("until is not a valid time")
	}
	return CheckReason(req.GetReason())
}

// wanted returns a block for each cluster that the request names, with those clusters.
func (s blockService) wanted(ctx context.Context, id string, req *pb.CreateBlocksRequest) (
	blocks []*pb.Block, in []*clusters.Cluster, err error) {
	selected := make([]*clusters.Cluster, 1)
	if err := cmp.Or(checkID(id), s.checkRequest(req)); err != nil {
		return nil, nil, err
	}
	if req.GetCluster() != "" {
		selected[0], err = s.findCluster(ctx, req.GetCluster())
	} else {
		selected, err = s.matchClusters(ctx, req.GetSelector())
	}
	if err != nil {
		return nil, nil, err
	}
	for _, cluster := range selected {
		b := &pb.Block{Id: id, State: string(block.Requested), Cluster: cluster.Name, Reason: req.GetReason()}
		if req.GetSelector() != "" {
			b.Id += "." + cluster.Name
		}
		if b.Target = (&pb.BlockTarget{Kind: block.User, User: req.GetUser(), Until: req.GetUntil()}); req.GetUser() == "" {
			b.Target = s.findCredential(cluster, strings.TrimPrefix(req.GetCredential(), trust.CredentialGroup))
		}
		if b.GetTarget() != nil {
			blocks, in = append(blocks, b), append(in, cluster)
		}
	}
	if len(blocks) == 0 {
		return nil, nil, apierr.UnknownCredential.Errorf("no valid credential there has that id or fingerprint: " +
			"see purser credential list, or give the file to purser contain")
	}
	return blocks, in, nil
}

// findCredential returns the target for a valid credential or a leaf, or nil.
func (s blockService) findCredential(cluster *clusters.Cluster, name string) *pb.BlockTarget {
	specs, states := cluster.Configured(s.Projection)
	for i, c := range append(states, cluster.Former(s.Projection)...) {
		for _, issued := range class.Credentials(c, s.Now()) {
			if issued.GetId() == name || len(name) >= minFingerprint && strings.HasPrefix(issued.GetFingerprint(), name) {
				return block.OfCredential(issued)
			}
		}
		if i < len(specs) {
			if leaf := class.LeafWithID(c, specs[i], name); leaf != nil {
				return class.LeafTarget(c, *leaf, name)
			}
		}
	}
	return nil
}

// ruler returns what rulings on the cluster rest on. snapshot is that of its first class, or nil. Each query runs once.
func (a *API) ruler(ctx context.Context, cluster *clusters.Cluster, snapshot *signing.Snapshot) block.Cluster {
	c, answers := block.Cluster{}, map[fsm.Query]fsm.Result{}
	if c.Specs, c.Classes = cluster.Configured(a.Projection); snapshot != nil {
		c.Seen = &snapshot.Observation
	}
	c.Ask = func(query fsm.Query) fsm.Result {
		if answers[query] == nil {
			answers[query], _ = askTwice(ctx, snapshot, query) // a failure is a result
		}
		return answers[query]
	}
	return c
}

// askTwice repeats a query that fails, since another remedy may just have closed the connections.
func askTwice(ctx context.Context, snapshot *signing.Snapshot, query fsm.Effect) (fsm.Result, error) {
	result, err := snapshot.Run(ctx, query)
	if _, failed := result.(trust.Failure); failed || err != nil {
		return snapshot.Run(ctx, query)
	}
	return result, nil
}

func (s blockService) CreateBlocks(ctx context.Context, req *pb.CreateBlocksRequest) (*pb.CreateBlocksResponse, error) {
	id := req.GetId()
	if id == "" {
		id = s.NewID()
	}
	blocks, in, err := s.wanted(ctx, id, req)
	if err != nil {
		return nil, err
	}
	ctx = creating(ctx, req, &pb.HeldRequest{Id: id, Reason: req.GetReason(), Kind: &pb.HeldRequest_Block{
		Block: &pb.CreateBlocksRequest{
			Cluster: req.GetCluster(), Selector: req.GetSelector(), User: req.GetUser(), Credential: req.GetCredential(),
			Until: req.GetUntil(), Reason: req.GetReason(),
		},
	}})
	// A real request is left to the machine, so that a cluster that hangs does not delay it.
	rulings := make([]block.Ruling, len(blocks))
	s.Fleet.Each(ctx, len(blocks), func(ctx context.Context, i int) {
		var snapshot *signing.Snapshot
		if req.GetValidateOnly() {
			snapshot, _ = clusters.Observe(ctx, s.Projection, in[i], in[i].Classes[0], trust.Needs{}) // nil is a doubt
		}
		rulings[i] = s.ruler(ctx, in[i], snapshot).Rule(blocks[i].GetTarget(), s.Now())
	})
	var repeat bool
	err = s.Run(ctx, func(view *projection.View) (records events, err error) {
		log := &clusters.Log{Ctx: ctx, Projection: s.Projection, View: view}
		for i, b := range blocks {
			more, err := s.request(ctx, log, b, rulings[i])
			if err := cmp.Or(log.Err, err); err != nil {
				return nil, err
			}
			records = append(records, more...)
		}
		if repeat = len(records) == 0; req.GetValidateOnly() {
			return nil, nil
		}
		return records, nil
	})
	if repeat {
		markRepeat(ctx)
	}
	for i := 0; i < len(blocks) && err == nil; i++ {
		switch ruling := rulings[i]; {
		case !req.GetValidateOnly():
			blocks[i], err = command.Get(ctx, s.Dispatcher, s.findBlock, blocks[i].GetId())
		case ruling.Rejection != "":
			blocks[i].State, blocks[i].Message = string(block.Rejected), ruling.Rejection
		default:
			blocks[i].Accepted, blocks[i].ReplacingAdmin = ruling.Doubt == "", ruling.ReplaceAdmin
			blocks[i].Message = ruling.Doubt
		}
	}
	if err != nil {
		return nil, err
	}
	return &pb.CreateBlocksResponse{Blocks: blocks}, nil
}

// request returns no events for a repeat.
func (s blockService) request(ctx context.Context, log *clusters.Log, b *pb.Block,
	ruling block.Ruling) (events, error) {
	may, until := s.Rights(ctx).May, b.GetTarget().GetUntil()
	sameTarget := func(a, b *pb.BlockTarget) bool {
		a, b = proto.CloneOf(a), proto.CloneOf(b)
		a.Until, b.Until = nil, nil // a duration from now differs each time
		return proto.Equal(a, b)
	}
	switch existing := log.Block(b.GetId()); {
	case existing == nil:
	case !s.Covers(may, existing):
		return nil, may.Conceal(apierr.IDReused.Errorf("the id is taken: choose another"))
	case existing.GetCluster() != b.GetCluster() || existing.GetReason() != b.GetReason() ||
		!sameTarget(existing.GetTarget(), b.GetTarget()) || (existing.GetTarget().GetUntil() == nil) != (until == nil):
		return nil, apierr.IDReused.Errorf("block %q exists, and is for %s in cluster %s, or has another reason or end: "+
			"choose another id, or repeat that request exactly", b.GetId(), block.Name(existing.GetTarget()),
			existing.GetCluster())
	default:
		return nil, nil
	}
	if until != nil && !until.AsTime().After(s.Now()) {
		return nil, invalidf("until has passed already")
	}
	if err := block.Room(log.Blocks(b.GetCluster()), b); err != nil {
		return nil, apierr.TooManyBlocks.Errorf("cannot add a block to cluster %s: %v", b.GetCluster(), err)
	}
	return block.Request(b, ruling), nil
}

func (a *API) findBlock(ctx context.Context, view *projection.View, id string) (*pb.Block, error) {
	if err := checkName(id); err != nil {
		return nil, err
	}
	return command.Find[*pb.Block](ctx, a.Dispatcher, view, block.Machine.Stream(id), func() error {
		return apierr.UnknownBlock.Errorf("there is no block %q: see purser block list "+
			"(those of a selector are named ID.CLUSTER)", id)
	})
}

func (s blockService) GetBlock(ctx context.Context, req *pb.GetBlockRequest) (*pb.Block, error) {
	return command.Get(ctx, s.Dispatcher, s.findBlock, req.GetId())
}

func (s blockService) ListBlocks(ctx context.Context, req *pb.ListBlocksRequest) (*pb.ListBlocksResponse, error) {
	if name := req.GetCluster(); name != "" && !s.onceKnown(ctx, name) {
		if _, err := s.findCluster(ctx, name); err != nil {
			return nil, err
		}
	}
	matches := func(b *pb.Block) bool {
		return passes(req.GetCluster(), b.GetCluster()) && passes(req.GetUser(), b.GetTarget().GetUser())
	}
	q := query[*pb.Block]{machine: block.Machine, state: req.GetState(), matches: matches, newestFirst: true,
		open: req.GetOpen()}
	blocks, next, err := q.list(ctx, s.API, req)
	if err != nil {
		return nil, err
	}
	return &pb.ListBlocksResponse{Blocks: blocks, NextPageToken: next}, nil
}

func (s blockService) LiftBlock(ctx context.Context, req *pb.LiftBlockRequest) (*pb.Block, error) {
	return update(ctx, s.API, s.findBlock, req, func(_ *projection.View, b *pb.Block) (events, error) {
		records, err := block.Lift(b, req.GetReason())
		if err != nil {
			return nil, apierr.AlreadyFinished.Errorf("cannot lift block %q: %v", b.GetId(), err)
		}
		return records, nil
	})
}
