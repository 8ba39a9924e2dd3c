package aws

import (
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/organizations"
	"github.com/aws/aws-sdk-go-v2/service/organizations/types"

	"github.com/purser/purser/fsm/account"
)

const (
	claimTagKey       = "purser/claim"
	legalEntityTagKey = "purser/legal-entity"
)

func (o *organization) Members(ctx context.Context) (members []account.Member, err error) {
	found, err := all(ctx, organizations.NewListAccountsPaginator(o.orgs, &organizations.ListAccountsInput{}),
		func(page *organizations.ListAccountsOutput) []types.Account { return page.Accounts })
	for _, a := range found {
		members = append(members, account.Member{ID: sdk.ToString(a.Id), Name: sdk.ToString(a.Name), Email: sdk.ToString(a.Email)})
	}
	return members, err
}

func creation(s *types.CreateAccountStatus) account.Creation {
	if s == nil {
		return account.Creation{}
	}
	return account.Creation{
		ID: sdk.ToString(s.Id), Name: sdk.ToString(s.AccountName), State: string(s.State),
		AccountID: sdk.ToString(s.AccountId), Reason: string(s.FailureReason),
	}
}

func (o *organization) Creations(ctx context.Context) (creations []account.Creation, err error) {
	input := &organizations.ListCreateAccountStatusInput{States: []types.CreateAccountState{types.CreateAccountStateInProgress, types.CreateAccountStateSucceeded}}
	found, err := all(ctx, organizations.NewListCreateAccountStatusPaginator(o.orgs, input),
		func(page *organizations.ListCreateAccountStatusOutput) []types.CreateAccountStatus {
			return page.CreateAccountStatuses
		})
	for _, status := range found {
		creations = append(creations, creation(&status))
	}
	return creations, err
}

func (o *organization) Creation(ctx context.Context, requestID string) (account.Creation, error) {
	out, err := o.orgs.DescribeCreateAccountStatus(ctx, &organizations.DescribeCreateAccountStatusInput{CreateAccountRequestId: &requestID})
	if err != nil {
		return account.Creation{}, ignore(err, "CreateAccountStatusNotFoundException", "AccountNotFoundException")
	}
	return creation(out.CreateAccountStatus), nil
}

func (o *organization) CreateAccount(ctx context.Context, name, email string) (account.Creation, error) {
	out, err := o.orgs.CreateAccount(ctx, &organizations.CreateAccountInput{AccountName: &name, Email: &email},
		func(options *organizations.Options) { options.Retryer = sdk.NopRetryer{} })
	if err != nil {
		return account.Creation{}, err
	}
	return creation(out.CreateAccountStatus), nil
}

func (o *organization) Standing(ctx context.Context, id string) (string, error) {
	out, err := o.orgs.DescribeAccount(ctx, &organizations.DescribeAccountInput{AccountId: &id})
	if err != nil || out.Account == nil {
		return "", err
	}
	return string(out.Account.State), nil
}

func (o *organization) CloseAccount(ctx context.Context, id string) error {
	return errOf(o.orgs.CloseAccount(ctx, &organizations.CloseAccountInput{AccountId: &id}))
}

func (o *organization) Tags(ctx context.Context, id string) (tags account.Tags, err error) {
	found, err := all(ctx, organizations.NewListTagsForResourcePaginator(o.orgs, &organizations.ListTagsForResourceInput{ResourceId: &id}),
		func(page *organizations.ListTagsForResourceOutput) []types.Tag { return page.Tags })
	for _, tag := range found {
		switch sdk.ToString(tag.Key) {
		case claimTagKey:
			tags.Claim = sdk.ToString(tag.Value)
		case legalEntityTagKey:
			tags.LegalEntity = sdk.ToString(tag.Value)
		}
	}
	return tags, err
}

func (o *organization) Tag(ctx context.Context, id string, tags account.Tags) error {
	input := &organizations.TagResourceInput{ResourceId: &id, Tags: []types.Tag{{Key: new(claimTagKey), Value: &tags.Claim}}}
	if tags.LegalEntity != "" {
		input.Tags = append(input.Tags, types.Tag{Key: new(legalEntityTagKey), Value: &tags.LegalEntity})
	}
	return errOf(o.orgs.TagResource(ctx, input))
}

func (o *organization) Untag(ctx context.Context, id string) error {
	return errOf(o.orgs.UntagResource(ctx, &organizations.UntagResourceInput{ResourceId: &id, TagKeys: []string{claimTagKey}}))
}

func (o *organization) Unit(ctx context.Context, base, name string) (string, error) {
	units, err := all(ctx, organizations.NewListOrganizationalUnitsForParentPaginator(o.orgs, &organizations.ListOrganizationalUnitsForParentInput{ParentId: &base}),
		func(page *organizations.ListOrganizationalUnitsForParentOutput) []types.OrganizationalUnit {
			return page.OrganizationalUnits
		})
	for _, unit := range units {
		if sdk.ToString(unit.Name) == name {
			return sdk.ToString(unit.Id), nil
		}
	}
	return "", err
}

func (o *organization) CreateUnit(ctx context.Context, base, name string) (string, error) {
	out, err := o.orgs.CreateOrganizationalUnit(ctx, &organizations.CreateOrganizationalUnitInput{ParentId: &base, Name: &name})
	if err != nil || out.OrganizationalUnit == nil {
		return "", err
	}
	return sdk.ToString(out.OrganizationalUnit.Id), nil
}

func (o *organization) Parent(ctx context.Context, id string) (string, error) {
	parents, err := all(ctx, organizations.NewListParentsPaginator(o.orgs, &organizations.ListParentsInput{ChildId: &id}),
		func(page *organizations.ListParentsOutput) []types.Parent { return page.Parents })
	if len(parents) == 0 {
		return "", err
	}
	return sdk.ToString(parents[0].Id), nil
}

func (o *organization) Move(ctx context.Context, id, from, to string) error {
	return errOf(o.orgs.MoveAccount(ctx, &organizations.MoveAccountInput{AccountId: &id, SourceParentId: &from, DestinationParentId: &to}))
}
