package aws

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	accountapi "github.com/aws/aws-sdk-go-v2/service/account"
	quotas "github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas/types"

	"github.com/purser/purser/fsm/account"
)

// This file has the calls for opt-in regions and for quotas.

func (m *member) OptInStatus(ctx context.Context, region string) (string, error) {
	input := &accountapi.GetRegionOptStatusInput{RegionName: &region}
	out, err := accountapi.NewFromConfig(m.config).GetRegionOptStatus(ctx, input)
	if err != nil {
		return account.RegionUnknown, ignore(err, "ValidationException")
	}
	return string(out.RegionOptStatus), nil
}

func (m *member) EnableRegion(ctx context.Context, region string) error {
	_, err := accountapi.NewFromConfig(m.config).EnableRegion(ctx, &accountapi.EnableRegionInput{RegionName: &region})
	return ignore(err, "ConflictException")
}

const noSuchQuota = "NoSuchResourceException"

func (m *member) quotas(region string) *quotas.Client {
	return quotas.NewFromConfig(m.in(cmp.Or(region, globalRegion)))
}

func (m *member) Quota(ctx context.Context, region, service, code string) (account.QuotaStatus, error) {
	b, client := &batch{ctx: ctx}, m.quotas(region)
	quota := send(b, client.GetServiceQuota, &quotas.GetServiceQuotaInput{ServiceCode: &service, QuotaCode: &code}).Quota
	if b.forgive(noSuchQuota) { // AWS has no applied value for some quotas until they are raised
		input := &quotas.GetAWSDefaultServiceQuotaInput{ServiceCode: &service, QuotaCode: &code}
		quota = send(b, client.GetAWSDefaultServiceQuota, input).Quota
	}
	if quota == nil {
		return account.QuotaStatus{Unknown: true}, ignore(b.err, noSuchQuota)
	}
	input := &quotas.ListRequestedServiceQuotaChangeHistoryByQuotaInput{ServiceCode: &service, QuotaCode: &code}
	var requests []types.RequestedServiceQuotaChange
	for _, page := range list(b, quotas.NewListRequestedServiceQuotaChangeHistoryByQuotaPaginator(client, input)) {
		requests = append(requests, page.RequestedQuotas...)
	}
	status := account.QuotaStatus{Applied: sdk.ToFloat64(quota.Value)}
	if len(requests) > 0 {
		r := slices.MaxFunc(requests, func(a, b types.RequestedServiceQuotaChange) int {
			return sdk.ToTime(a.Created).Compare(sdk.ToTime(b.Created))
		})
		status.Request.ID, status.Request.Status = sdk.ToString(r.Id), string(r.Status)
		status.Request.Value = sdk.ToFloat64(r.DesiredValue)
		status.Request.Updated = sdk.ToTime(cmp.Or(r.LastUpdated, r.Created))
	}
	return status, ignore(b.err, noSuchQuota)
}

func (m *member) RequestQuota(ctx context.Context, region, service, code string, value int64) error {
	desired := float64(value)
	input := &quotas.RequestServiceQuotaIncreaseInput{ServiceCode: &service, QuotaCode: &code, DesiredValue: &desired}
	return ignore(errOf(m.quotas(region).RequestServiceQuotaIncrease(ctx, input)), "ResourceAlreadyExistsException")
}
