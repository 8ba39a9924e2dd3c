package aws

import (
	"cmp"
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	orgs "github.com/aws/aws-sdk-go-v2/service/organizations"
	"github.com/aws/aws-sdk-go-v2/service/organizations/types"

	"github.com/purser/purser/fsm/account"
)

const (
	claimTagKey       = "purser/claim"
	legalEntityTagKey = "purser/legal-entity"
)

func (o *organization) Members(ctx context.Context) (members []account.Member, err error) {
	b := &batch{ctx: ctx}
	for _, page := range list(b, orgs.NewListAccountsPaginator(o.orgs, nil)) {
		for _, a := range page.Accounts {
			member := account.Member{ID: sdk.ToString(a.Id), Name: sdk.ToString(a.Name), Email: sdk.ToString(a.Email)}
			members = append(members, member)
		}
	}
	return members, b.err
}

func creation(s *types.CreateAccountStatus) account.Creation {
	s = cmp.Or(s, &types.CreateAccountStatus{})
	return account.Creation{
		ID: sdk.ToString(s.Id), Name: sdk.ToString(s.AccountName), State: string(s.State),
		AccountID: sdk.ToString(s.AccountId), Reason: string(s.FailureReason),
	}
}

func (o *organization) Creations(ctx context.Context) (creations []account.Creation, err error) {
	states := []types.CreateAccountState{types.CreateAccountStateInProgress, types.CreateAccountStateSucceeded}
	b, input := &batch{ctx: ctx}, &orgs.ListCreateAccountStatusInput{States: states}
	for _, page := range list(b, orgs.NewListCreateAccountStatusPaginator(o.orgs, input)) {
		for _, status := range page.CreateAccountStatuses {
			creations = append(creations, creation(&status))
		}
	}
	return creations, b.err
}

func (o *organization) Creation(ctx context.Context, id string) (account.Creation, error) {
	b := &batch{ctx: ctx}
	out := send(b, o.orgs.DescribeCreateAccountStatus, &orgs.DescribeCreateAccountStatusInput{CreateAccountRequestId: &id})
	err := ignore(b.err, "CreateAccountStatusNotFoundException", "AccountNotFoundException")
	return creation(out.CreateAccountStatus), err
}

func (o *organization) CreateAccount(ctx context.Context, name, email string) (account.Creation, error) {
	out, err := o.orgs.CreateAccount(ctx, &orgs.CreateAccountInput{AccountName: &name, Email: &email},
		func(options *orgs.Options) { options.Retryer = sdk.NopRetryer{} })
	if err != nil {
		return account.Creation{}, err
	}
	return creation(out.CreateAccountStatus), nil
}

func (o *organization) Standing(ctx context.Context, id string) (string, error) {
	out, err := o.orgs.DescribeAccount(ctx, &orgs.DescribeAccountInput{AccountId: &id})
	if err != nil || out.Account == nil {
		return "", err
	}
	return string(out.Account.State), nil
}

func (o *organization) CloseAccount(ctx context.Context, id string) error {
	return errOf(o.orgs.CloseAccount(ctx, &orgs.CloseAccountInput{AccountId: &id}))
}

func (o *organization) Tags(ctx context.Context, id string) (tags account.Tags, err error) {
	input := &orgs.ListTagsForResourceInput{ResourceId: &id}
	b := &batch{ctx: ctx}
	for _, page := range list(b, orgs.NewListTagsForResourcePaginator(o.orgs, input)) {
		for _, tag := range page.Tags {
			switch sdk.ToString(tag.Key) {
			case claimTagKey:
				tags.Claim = sdk.ToString(tag.Value)
			case legalEntityTagKey:
				tags.LegalEntity = sdk.ToString(tag.Value)
			}
		}
	}
	return tags, b.err
}

func (o *organization) Tag(ctx context.Context, id string, tags account.Tags) error {
	input := &orgs.TagResourceInput{ResourceId: &id, Tags: []types.Tag{{Key: new(claimTagKey), Value: &tags.Claim}}}
	if tags.LegalEntity != "" {
		input.Tags = append(input.Tags, types.Tag{Key: new(legalEntityTagKey), Value: &tags.LegalEntity})
	}
	return errOf(o.orgs.TagResource(ctx, input))
}

func (o *organization) Untag(ctx context.Context, id string) error {
	return errOf(o.orgs.UntagResource(ctx, &orgs.UntagResourceInput{ResourceId: &id, TagKeys: []string{claimTagKey}}))
}

func (o *organization) Unit(ctx context.Context, base, name string) (string, error) {
	input := &orgs.ListOrganizationalUnitsForParentInput{ParentId: &base}
	b := &batch{ctx: ctx}
	for _, page := range list(b, orgs.NewListOrganizationalUnitsForParentPaginator(o.orgs, input)) {
		for _, unit := range page.OrganizationalUnits {
			if sdk.ToString(unit.Name) == name {
				return sdk.ToString(unit.Id), nil
			}
		}
	}
	return "", b.err
}

func (o *organization) CreateUnit(ctx context.Context, base, name string) (string, error) {
	out, err := o.orgs.CreateOrganizationalUnit(ctx, &orgs.CreateOrganizationalUnitInput{ParentId: &base, Name: &name})
	if err != nil || out.OrganizationalUnit == nil {
		return "", err
	}
	return sdk.ToString(out.OrganizationalUnit.Id), nil
}

func (o *organization) Parent(ctx context.Context, id string) (string, error) {
	b := &batch{ctx: ctx}
	for _, page := range list(b, orgs.NewListParentsPaginator(o.orgs, &orgs.ListParentsInput{ChildId: &id})) {
		if len(page.Parents) > 0 {
			return sdk.ToString(page.Parents[0].Id), nil
		}
	}
	return "", b.err
}

func (o *organization) Move(ctx context.Context, id, from, to string) error {
	input := &orgs.MoveAccountInput{AccountId: &id, SourceParentId: &from, DestinationParentId: &to}
	return errOf(o.orgs.MoveAccount(ctx, input))
}
