package provisioning

import (
	"context"
	"fmt"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
)

func text(s string, err error) (fsm.Result, error) { return account.Text(s), err }

func (v *Visit) query(ctx context.Context, query account.Query) (fsm.Result, error) {
	id := v.account.GetAwsAccountId()
	switch query.At {
	case account.AtCensus:
		return v.census(ctx)
	case account.AtCreation:
		return v.AWS.Creation(ctx, query.Of)
	case account.AtStanding:
		return text(v.AWS.Standing(ctx, id))
	case account.AtTags:
		return v.AWS.Tags(ctx, id)
	case account.AtCases:
		return text(v.AWS.FindCase(ctx, query.Of))
	case account.AtCase:
		return text(v.AWS.CaseStatus(ctx, query.Of))
	case account.AtSecret:
		_, secret, err := v.readSecret(ctx)
		return secret, err
	}
	m, err := v.enter(ctx)
	if err != nil {
		return nil, err
	}
	switch query.At {
	case account.AtRegions:
		regions, err := m.Regions(ctx)
		return account.Texts(regions), err
	case account.AtOptIn:
		return text(m.OptInStatus(ctx, query.Region))
	case account.AtQuota:
		service := account.QuotaServices()[query.Of]
		if service == "" {
			return account.QuotaStatus{Unknown: true}, nil
		}
		return m.Quota(ctx, query.Region, service, query.Of)
	case account.AtIdentities:
		return m.Identities(ctx, account.AccessRole(v.account))
	case account.AtLogin:
		return m.Login(ctx, account.AdminUser(v.account))
	case account.AtResources:
		return m.Resources(ctx, query.Region)
	}
	return nil, fmt.Errorf("there is no query for %q", query.At)
}

// census reads the requests first, so an account that is created in between is in at least one list.
func (v *Visit) census(ctx context.Context) (census account.Census, err error) {
	if census.Creations, err = v.AWS.Creations(ctx); err == nil {
		census.Members, err = v.AWS.Members(ctx)
	}
	return census, err
}
