package provisioning

import (
	"context"
	"fmt"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
)

func text(s string, err error) (fsm.Result, error) { return account.Text(s), err }

func (v *Visit) look(ctx context.Context, look account.Query) (fsm.Result, error) {
	id := v.account.GetAwsAccountId()
	switch look.At {
	case account.AtCensus:
		return v.census(ctx)
	case account.AtCreation:
		return v.AWS.Creation(ctx, look.Of)
	case account.AtStanding:
		return text(v.AWS.Standing(ctx, id))
	case account.AtTags:
		return v.AWS.Tags(ctx, id)
	case account.AtCases:
		return text(v.AWS.FindCase(ctx, look.Of))
	case account.AtCase:
		return text(v.AWS.CaseStatus(ctx, look.Of))
	case account.AtSecret:
		_, secret, err := v.readSecret(ctx)
		return secret, err
	}
	m, err := v.enter(ctx)
	if err != nil {
		return nil, err
	}
	switch look.At {
	case account.AtRegions:
		regions, err := m.Regions(ctx)
		return account.Texts(regions), err
	case account.AtOptIn:
		return text(m.OptInStatus(ctx, look.Region))
	case account.AtQuota:
		service := account.QuotaServices()[look.Of]
		if service == "" {
			return account.QuotaStatus{Unknown: true}, nil
		}
		return m.Quota(ctx, look.Region, service, look.Of)
	case account.AtIdentities:
		return m.Identities(ctx, account.AccessRole(v.account))
	case account.AtLogin:
		return m.Login(ctx, account.AdminUser(v.account))
	case account.AtResources:
		return m.Resources(ctx, look.Region)
	}
	return nil, fmt.Errorf("there is no look at %q", look.At)
}

// census reads the requests first, so an account that is made in between is in one list at least.
func (v *Visit) census(ctx context.Context) (census account.Census, err error) {
	if census.Creations, err = v.AWS.Creations(ctx); err == nil {
		census.Members, err = v.AWS.Members(ctx)
	}
	return census, err
}
