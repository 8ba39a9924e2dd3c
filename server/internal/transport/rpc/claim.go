package rpc

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/allocation"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/files/accountfile"
	"github.com/purser/purser/server/internal/projection"
)

// maxLegalEntity is AWS's limit for the name of an OU.
const maxLegalEntity = 128

type claimService struct {
	pb.UnimplementedClaimServiceServer
	*API
}

// Claims returns the claim service.
func (a *API) Claims() pb.ClaimServiceServer { return claimService{API: a} }

func (s claimService) CreateClaim(ctx context.Context, req *pb.CreateClaimRequest) (*pb.Claim, error) {
	c, err := newClaim(req)
	if err != nil {
		return nil, err
	}
	err = s.command(ctx, func(view *projection.View) ([]*pb.Record, error) {
		existing, err := projection.State[*pb.Claim](ctx, view, claim.Machine.Stream(c.GetId()))
		if err != nil || existing != nil {
			return nil, cmp.Or(err, s.taken(ctx, existing), sameClaim(existing, c))
		}
		if c.GetByoc() { // its version covers what the index says of AWS ids
			if _, err := view.Get(ctx, organization.Stream); err != nil {
				return nil, err
			}
		}
		refusal := s.checkClaim(ctx, c)
		if s.Projection.Peek(claim.Machine.Stream(c.GetId())).Version > 0 {
			refusal = nil // it met its own repeat, so the append conflicts
		}
		return allocation.RequestClaim(c, s.Pools.Token), refusal
	})
	if err != nil {
		return nil, err
	}
	return s.GetClaim(ctx, &pb.GetClaimRequest{Id: c.GetId()})
}

func checkSecret(what, reference string) error {
	namespace, name, _ := strings.Cut(reference, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return apierr.InvalidField.Errorf("%s must be NAMESPACE/NAME, in lower case, such as tenant-a/aws-keys", what)
	}
	return nil
}

// newClaim checks what needs neither the config nor the log.
func newClaim(req *pb.CreateClaimRequest) (*pb.Claim, error) {
	given, entity := req.GetAccess(), req.GetLegalEntity()
	access := &pb.ClaimAccess{Secret: given.GetSecret(), ByocSecret: given.GetByocSecret(), StsRoleArn: given.GetStsRoleArn(), StsExternalId: given.GetStsExternalId()}
	c := &pb.Claim{Id: req.GetId(), Pool: req.GetPool(), LegalEntity: entity, Access: access, AwsAccountId: req.GetByocAccountId()}
	sts := access.GetStsRoleArn() != ""
	c.Byoc = sts || c.GetAwsAccountId() != ""
	if err := checkID(c.GetId()); err != nil {
		return nil, err
	}
	switch {
	case entity == "" || len(entity) > maxLegalEntity || entity != strings.TrimSpace(entity) || strings.ContainsFunc(entity, unicode.IsControl) || keyLike.MatchString(entity):
		return nil, apierr.InvalidField.Errorf("the legal entity must be an id of 1 to %d bytes, with no space at either end and no control character", maxLegalEntity)
	case c.GetByoc() == (c.GetPool() != ""):
		return nil, apierr.InvalidField.Errorf("a claim needs either a pool, or a customer's account (a BYOC account or an STS role), and not both")
	case !sts && access.GetStsExternalId() != "":
		return nil, apierr.InvalidField.Errorf("an external id needs an STS role")
	case (c.GetByoc() && !sts) != (access.GetByocSecret() != ""):
		return nil, apierr.InvalidField.Errorf("a BYOC account needs either the Secret with the customer's keys, or an STS role; a pool's account needs neither")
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

func checkRole(c *pb.Claim) error {
	id := accountfile.AccountOfRole(c.GetAccess().GetStsRoleArn())
	switch external := c.GetAccess().GetStsExternalId(); {
	case id == "":
		return apierr.InvalidField.Errorf("the STS role must be an ARN, such as arn:aws:iam::123456789012:role/installer")
	case cmp.Or(c.GetAwsAccountId(), id) != id:
		return apierr.InvalidField.Errorf("the STS role is in account %s, which is not the BYOC account", id)
	case external != "" && accountfile.CheckExternalID(external) != "":
		return apierr.InvalidField.Errorf("the external id %s", accountfile.CheckExternalID(external))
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
		return apierr.InvalidField.Errorf("the customer's keys must be in another Secret of the claim's own namespace, %s", namespace)
	case accountfile.CheckAccountID(c.GetAwsAccountId()) != "":
		return apierr.InvalidField.Errorf("the BYOC account must be an AWS account id of 12 digits")
	}
	return nil
}

func sameClaim(existing, c *pb.Claim) error {
	if existing.GetPool() == c.GetPool() && existing.GetLegalEntity() == c.GetLegalEntity() && proto.Equal(existing.GetAccess(), c.GetAccess()) &&
		(!c.GetByoc() || existing.GetAwsAccountId() == c.GetAwsAccountId()) {
		return nil
	}
	return apierr.IDReused.Errorf("claim %q exists, for another request: choose another id, or repeat that request exactly", c.GetId())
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
	case owner != "" && !s.coversStream(rights.Sees, claim.Machine.Stream(owner)):
		return apierr.InUse.Errorf("Secret %s is in use: choose another", secret)
	case owner != "":
		return apierr.InUse.Errorf("Secret %s is that of claim %s: choose another", secret, owner)
	case slices.Contains(settings.Protected, id):
		return apierr.InUse.Errorf("AWS account %s is in aws.protectedAccounts, so it cannot be claimed", id)
	case s.Pools.Holder(id) != "":
		return apierr.InUse.Errorf("AWS account %s is account %s already: see purser account explain %[2]s", id, s.Pools.Holder(id))
	}
	return nil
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
	return apierr.UnknownPool.Errorf("there is no pool %.128q: the server has none, so add one to aws.pools in its --config file", name)
}

func (s claimService) find(ctx context.Context, view *projection.View, id string) (*pb.Claim, fsm.Stream, error) {
	if err := checkName(id); err != nil {
		return nil, fsm.Stream{}, err
	}
	return find[*pb.Claim](ctx, s.API, view, claim.Machine.Stream(id), func() error {
		return apierr.UnknownClaim.Errorf("there is no claim %q: see purser claim list", id)
	})
}

func (s claimService) GetClaim(ctx context.Context, req *pb.GetClaimRequest) (*pb.Claim, error) {
	c, _, err := s.find(ctx, s.Projection.View(), req.GetId())
	return c, apierr.OfLog(err)
}

func (s claimService) ListClaims(ctx context.Context, req *pb.ListClaimsRequest) (*pb.ListClaimsResponse, error) {
	if err := checkState(claim.Machine, req.GetState()); err != nil {
		return nil, err
	}
	claims, next, err := listOldestFirst(ctx, s.API, claim.Machine, req, func(c *pb.Claim) bool {
		return passes(req.GetState(), c.GetState()) && passes(req.GetPool(), c.GetPool()) && passes(req.GetLegalEntity(), c.GetLegalEntity())
	})
	return &pb.ListClaimsResponse{Claims: claims, NextPageToken: next}, err
}

func (s claimService) WatchClaim(req *pb.WatchClaimRequest, out grpc.ServerStreamingServer[pb.WatchClaimResponse]) error {
	_, stream, err := s.find(out.Context(), s.Projection.View(), req.GetId())
	if err != nil {
		return apierr.OfLog(err)
	}
	return watch(out.Context(), s.API, claim.Machine.Stream(req.GetId()), stream, func(c *pb.Claim, r *pb.Record) error {
		return out.Send(&pb.WatchClaimResponse{Claim: c, Record: r})
	})
}

func (s claimService) ReleaseClaim(ctx context.Context, req *pb.ReleaseClaimRequest) (*pb.Claim, error) {
	err := s.command(ctx, func(view *projection.View) ([]*pb.Record, error) {
		c, _, err := s.find(ctx, view, req.GetId())
		if err != nil {
			return nil, err
		}
		a, err := accounts.Related[*pb.Account](ctx, view, account.Machine, c.GetAccount())
		return allocation.ReleaseClaim(c, a), err
	})
	if err != nil {
		return nil, err
	}
	return s.GetClaim(ctx, &pb.GetClaimRequest{Id: req.GetId()})
}
