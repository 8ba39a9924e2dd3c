package provisioning

import (
	"context"
	"fmt"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
)

func answer[T any](value T, err error) (fsm.Result, error) {
	return account.Answer[T]{Value: value}, err
}

func (v *Visit) query(ctx context.Context, query account.Query) (fsm.Result, error) {
	id := v.account.GetAwsAccountId()
	switch query.At {
	case account.AtCensus:
		return answer(v.census(ctx))
	case account.AtMembers:
		return answer(v.AWS.Members(ctx))
	case account.AtCreation:
		return answer(v.AWS.Creation(ctx, query.Of))
	case account.AtStanding:
		return answer(v.AWS.Standing(ctx, id))
	case account.AtTags:
		return answer(v.AWS.Tags(ctx, id))
	case account.AtCases:
		return answer(v.AWS.FindCase(ctx, query.Of))
	case account.AtCase:
		return answer(v.AWS.CaseStatus(ctx, query.Of))
	case account.AtSecret:
		_, secret, err := v.readSecret(ctx)
		return answer(secret, err)
	}
	m, err := v.enter(ctx)
	if err != nil {
		return nil, err
	}
	switch query.At {
	case account.AtRegions:
		return answer(m.Regions(ctx))
	case account.AtOptIn:
		return answer(m.OptInStatus(ctx, query.Region))
	case account.AtQuota:
		service := account.QuotaServices()[query.Of]
		if service == "" {
			return answer(account.QuotaStatus{Unknown: true}, nil)
		}
		return answer(m.Quota(ctx, query.Region, service, query.Of))
	case account.AtTrust:
		return answer(m.TrustPolicy(ctx, account.AccessRole(v.account)))
	case account.AtLogin:
		return answer(m.Login(ctx, account.AdminUser(v.account)))
	case account.AtSurvey:
		return answer(v.survey(ctx, m, strings.Fields(query.Of)))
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
