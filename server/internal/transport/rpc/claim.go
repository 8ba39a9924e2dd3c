package rpc

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/allocation"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/files/accountfile"
	"github.com/purser/purser/server/internal/projection"
)

// maxLegalEntity is AWS's limit for the name of an OU.
const maxLegalEntity = 128

type claimService struct {
	pb.UnimplementedClaimServiceServer
	*API
}

func newClaimService(a *API) Service {
	create := auth.Rule{Roles: auth.Claimants, Global: true, Writes: true, Targets: claimTargets}
	return Service{Desc: &pb.ClaimService_ServiceDesc, Server: a.Claims(), Rules: auth.Rules{
		pb.ClaimService_GetClaim_FullMethodName:       {Roles: auth.Readers, Global: true},
		pb.ClaimService_ListClaims_FullMethodName:     {Roles: auth.Readers, Global: true},
		pb.ClaimService_WatchClaim_FullMethodName:     {Roles: auth.Readers, Global: true},
		pb.ClaimService_CreateClaim_FullMethodName:    create,
		pb.ClaimService_PreviewRelease_FullMethodName: {Roles: auth.Claimants, Global: true},
		pb.ClaimService_ExtendClaim_FullMethodName:    {Roles: auth.Claimants, Global: true, Writes: true},
		pb.ClaimService_ReleaseClaim_FullMethodName:   {Roles: auth.Claimants, Global: true, Writes: true},
	}, Scope: command.ScopeOf(auth.Reach.Claim)}
}

func claimTargets(request any) []auth.Target {
	r := request.(*pb.CreateClaimRequest)
	return []auth.Target{{Kind: "pool", Name: r.GetPool()}, {Kind: "Secret", Name: r.GetAccess().GetSecret()}}
}

// Claims returns the claim service.
func (a *API) Claims() pb.ClaimServiceServer { return claimService{API: a} }

func (s claimService) CreateClaim(ctx context.Context, req *pb.CreateClaimRequest) (*pb.Claim, error) {
	return s.CreateClaimFor(ctx, req, nil)
}

// CreateClaimFor is CreateClaim, for an AccountClaim if object is set.
func (a *API) CreateClaimFor(ctx context.Context, req *pb.CreateClaimRequest, object *pb.ClaimObject) (*pb.Claim,
	error) {
	s := claimService{API: a}
	c, err := newClaim(req)
	if err != nil {
		return nil, err
	}
	c.Object = object
	decide := func(view *projection.View) (events, error) {
		if c.GetByoc() { // the append must conflict if the index of AWS ids changes
			if _, err := view.Get(ctx, organization.Stream); err != nil {
				return nil, err
			}
		}
		refusal, limited := s.checkClaim(ctx, c), proto.CloneOf(c)
		if refusal == nil {
			if err := claim.Limit(limited, s.Pools.Settings().Pools[c.GetPool()].GetMaxTtl()); err != nil {
				refusal = invalidf("%v", err)
			}
		}
		if s.Projection.Peek(claim.Machine.Stream(c.GetId())).Version > 0 {
			refusal = nil // a concurrent repeat caused the refusal: let the append conflict, and retry
		}
		return allocation.RequestClaim(limited, s.Pools.Token), refusal
	}
	created, _, err := command.Creation[*pb.Claim]{
		Machine: claim.Machine, ID: c.GetId(), Find: s.find, Decide: decide,
		Same: func(existing *pb.Claim) error { return sameClaim(existing, c) },
	}.Run(ctx, s.Dispatcher)
	return created, err
}

func checkSecret(what, reference string) error {
	namespace, name, _ := strings.Cut(reference, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return invalidf("%s must be NAMESPACE/NAME, in lower case, such as tenant-a/aws-keys", what)
	}
	return nil
}

// newClaim checks what needs neither the config nor the log.
func newClaim(req *pb.CreateClaimRequest) (*pb.Claim, error) {
	given, entity := req.GetAccess(), req.GetLegalEntity()
	access := &pb.ClaimAccess{
		Secret: given.GetSecret(), ByocSecret: given.GetByocSecret(),
		StsRoleArn: given.GetStsRoleArn(), StsExternalId: given.GetStsExternalId(),
	}
	c := &pb.Claim{
		Id: req.GetId(), Pool: req.GetPool(), LegalEntity: entity, Access: access, AwsAccountId: req.GetByocAccountId(),
		Ttl: req.GetTtl(),
	}
	sts := access.GetStsRoleArn() != ""
	c.Byoc = sts || c.GetAwsAccountId() != ""
	if err := checkID(c.GetId()); err != nil {
		return nil, err
	}
	switch {
	case c.GetTtl() != nil && checkTTL(c.GetTtl()) != nil:
		return nil, checkTTL(c.GetTtl())
	case !loggable(entity, maxLegalEntity) || entity != strings.TrimSpace(entity):
		return nil, invalidf("the legal entity must be an id of 1 to %d bytes, "+
			"with no space at either end and no control character", maxLegalEntity)
	case c.GetByoc() == (c.GetPool() != ""):
		return nil, invalidf(
			"a claim needs either a pool, or a customer's account (a BYOC account or an STS role), and not both")
	case !sts && access.GetStsExternalId() != "":
		return nil, invalidf("an external id needs an STS role")
	case (c.GetByoc() && !sts) != (access.GetByocSecret() != ""):
		return nil, invalidf(
			"a BYOC account needs either the Secret with the customer's keys, or an STS role; a pool's account needs neither")
	}
	if !sts || access.GetSecret() != "" {
		if err := checkSecret("the claim's Secret", access.GetSecret()); err != nil {
			return nil, err
		}
	}
	if sts {
		return c, checkRole(c)
	}
	if c.GetByoc() {
		return c, checkCustomerKeys(c)
	}
	return c, nil
}

func checkTTL(ttl *durationpb.Duration) error {
	const longest = 10 * 365 * 24 * time.Hour
	if d := ttl.AsDuration(); d < time.Second || d > longest {
		return invalidf("the ttl must be from 1s to %s, such as 72h", longest)
	}
	return nil
}

func checkRole(c *pb.Claim) error {
	id := accountfile.AccountOfRole(c.GetAccess().GetStsRoleArn())
	switch external := c.GetAccess().GetStsExternalId(); {
	case id == "":
		return invalidf("the STS role %s", accountfile.CheckRole(c.GetAccess().GetStsRoleArn()))
	case cmp.Or(c.GetAwsAccountId(), id) != id:
		return invalidf("the STS role is in account %s, which is not the BYOC account", id)
	case external != "" && accountfile.CheckExternalID(external) != "":
		return invalidf("the external id %s", accountfile.CheckExternalID(external))
	}
	c.AwsAccountId = id
	return nil
}

func checkCustomerKeys(c *pb.Claim) error {
	access := c.GetAccess()
	namespace, _, _ := strings.Cut(access.GetSecret(), "/")
	if !strings.Contains(access.GetByocSecret(), "/") {
		access.ByocSecret = namespace + "/" + access.GetByocSecret()
	}
	switch err := checkSecret("the customer's Secret", access.GetByocSecret()); {
	case err != nil:
		return err
	case !strings.HasPrefix(access.GetByocSecret(), namespace+"/") || access.GetByocSecret() == access.GetSecret():
		return invalidf("the customer's keys must be in another Secret of the claim's own namespace, %s", namespace)
	case accountfile.CheckAccountID(c.GetAwsAccountId()) != "":
		return invalidf("the BYOC account must be an AWS account id of 12 digits")
	}
	return nil
}

func sameClaim(existing, c *pb.Claim) error {
	if existing.GetPool() == c.GetPool() && existing.GetLegalEntity() == c.GetLegalEntity() &&
		proto.Equal(existing.GetAccess(), c.GetAccess()) &&
		proto.Equal(existing.GetTtl(), cmp.Or(c.GetTtl(), existing.GetMaxTtl())) &&
		(!c.GetByoc() || existing.GetAwsAccountId() == c.GetAwsAccountId()) {
		return nil
	}
	return apierr.IDReused.Errorf(
		"claim %q exists, for another request: choose another id, or repeat that request exactly", c.GetId())
}

func (s claimService) checkClaim(ctx context.Context, c *pb.Claim) error {
	settings, id, secret := s.Pools.Settings(), c.GetAwsAccountId(), c.GetAccess().GetSecret()
	rights, owner := s.Rights(ctx), s.Pools.ClaimOfSecret(secret)
	switch {
	case c.GetByoc() && !rights.May.All():
		return auth.Forbid(rights.Actor, "a customer's account is in no pool, so only an admin may claim it")
	case !rights.Sees.Pool(c.GetPool()):
		return rights.May.Conceal(s.unknownPool(ctx, c.GetPool()))
	case !rights.May.NewClaim(c):
		return auth.Forbid(rights.Actor, "no grant of yours has both this pool and the namespace of Secret %s", secret)
	case settings == nil:
		return apierr.NotConfigured.Errorf("the server's config has no aws section, so it hands out no account")
	case !c.GetByoc() && settings.Pools[c.GetPool()] == nil:
		return s.unknownPool(ctx, c.GetPool())
	case s.Pools.NoSecrets != "" && c.GetAccess().GetStsRoleArn() == "":
		return apierr.NotConfigured.Errorf("%s", s.Pools.NoSecrets)
	case owner != "" && !s.CoversStream(rights.Sees, claim.Machine.Stream(owner)):
		return apierr.InUse.Errorf("Secret %s is in use: choose another", secret)
	case owner != "":
		return apierr.InUse.Errorf("Secret %s is that of claim %s: choose another", secret, owner)
	case slices.Contains(settings.Protected, id):
		return apierr.InUse.Errorf("AWS account %s is in aws.protectedAccounts, so it cannot be claimed", id)
	case slices.ContainsFunc(s.Pools.Holders(id), func(a *pb.Account) bool { return !mayJoin(c, a) }):
		return apierr.InUse.Errorf("AWS account %s is account %s already: see purser account explain %[2]s",
			id, s.Pools.Holder(id))
	}
	return nil
}

// mayJoin lets a customer's AccountClaims share its own AWS account, as under aws-account-operator.
func mayJoin(c *pb.Claim, holder *pb.Account) bool {
	return c.GetObject() != nil && account.Customer(holder) && holder.GetLegalEntity() == c.GetLegalEntity()
}

func (a *API) unknownPool(ctx context.Context, name string) error {
	var known []string
	sees := a.Rights(ctx).Sees
	if s := a.Pools.Settings(); s != nil {
		known = slices.DeleteFunc(slices.Sorted(maps.Keys(s.Pools)), func(pool string) bool { return !sees.Pool(pool) })
	}
	switch {
	case len(known) > 0:
		return apierr.UnknownPool.Errorf("there is no pool %.128q: the pools are %s", name, strings.Join(known, ", "))
	case !sees.All():
		return apierr.UnknownPool.Errorf("there is no pool %.128q, and your grants cover none: see purser whoami", name)
	}
	return apierr.UnknownPool.Errorf(
		"there is no pool %.128q: the server has none, so add one to aws.pools in its --config file", name)
}

func (s claimService) find(ctx context.Context, view *projection.View, id string) (*pb.Claim, error) {
	if err := checkName(id); err != nil {
		return nil, err
	}
	return command.Find[*pb.Claim](ctx, s.Dispatcher, view, claim.Machine.Stream(id), func() error {
		return apierr.UnknownClaim.Errorf("there is no claim %q: see purser claim list", id)
	})
}

func (s claimService) GetClaim(ctx context.Context, req *pb.GetClaimRequest) (*pb.Claim, error) {
	return command.Get(ctx, s.Dispatcher, s.find, req.GetId())
}

func (s claimService) ListClaims(ctx context.Context, req *pb.ListClaimsRequest) (*pb.ListClaimsResponse, error) {
	matches := func(c *pb.Claim) bool {
		return passes(req.GetPool(), c.GetPool()) && passes(req.GetLegalEntity(), c.GetLegalEntity())
	}
	q := query[*pb.Claim]{machine: claim.Machine, state: req.GetState(), matches: matches}
	claims, next, err := q.list(ctx, s.API, req)
	return &pb.ListClaimsResponse{Claims: claims, NextPageToken: next}, err
}

func (s claimService) WatchClaim(req *pb.WatchClaimRequest, out pb.ClaimService_WatchClaimServer) error {
	return watch(out.Context(), s.API, claim.Machine, s.find, req.GetId(), func(c *pb.Claim, r *pb.Record) error {
		return out.Send(&pb.WatchClaimResponse{Claim: c, Record: r})
	})
}

func (s claimService) ReleaseClaim(ctx context.Context, req *pb.ReleaseClaimRequest) (*pb.Claim, error) {
	return update(ctx, s.API, s.find, req, func(view *projection.View, c *pb.Claim) (events, error) {
		a, err := projection.State[*pb.Account](ctx, view, account.Machine.Stream(c.GetAccount()))
		return allocation.ReleaseClaim(c, a, req.GetReason()), err
	})
}

func (s claimService) ExtendClaim(ctx context.Context, req *pb.ExtendClaimRequest) (*pb.Claim, error) {
	if err := checkTTL(req.GetTtl()); err != nil {
		return nil, err
	}
	return update(ctx, s.API, s.find, req, func(_ *projection.View, c *pb.Claim) (events, error) {
		poolMax := c.GetMaxTtl() // a pool that has left the config lifts no limit
		if spec := cmp.Or(s.Pools.Settings(), &account.Settings{}).Pools[c.GetPool()]; spec != nil {
			poolMax = spec.GetMaxTtl()
		}
		record, err := claim.Extend(c, req.GetTtl().AsDuration(), poolMax, s.Now())
		if err != nil {
			return nil, apierr.WrongState.Errorf("cannot extend claim %q: %v", c.GetId(), err)
		}
		return events{record}, nil
	})
}

func (s claimService) PreviewRelease(ctx context.Context, req *pb.PreviewReleaseRequest) (*pb.ReleasePreview, error) {
	c, err := command.Get(ctx, s.Dispatcher, s.find, req.GetId())
	if err != nil {
		return nil, err
	}
	a, _ := s.Projection.Peek(account.Machine.Stream(c.GetAccount())).Snapshot.(*pb.Account)
	switch {
	case fsm.In(c, claim.Released):
		return &pb.ReleasePreview{Notes: []string{"The claim is released already, so nothing would change."}}, nil
	case a.GetAwsAccountId() == "":
		return &pb.ReleasePreview{Notes: []string{"The claim has no AWS account, so nothing would be deleted."}}, nil
	case s.Pools.Settings() == nil:
		return nil, apierr.NotConfigured.Errorf("the server's config has no aws section, so it cannot list the account")
	}
	preview, err := s.Pools.PreviewRelease(ctx, a)
	if err != nil {
		why := account.ForClaimant(a, fsm.ReasonOf(err), err.Error())
		return nil, apierr.WrongState.Errorf("cannot list the account of claim %q: %s", c.GetId(), why)
	}
	if secret := c.GetAccess().GetSecret(); secret != "" && !a.GetSts() {
		preview.Notes = append(preview.Notes, "Secret "+secret+" would be deleted.")
	}
	return preview, nil
}
