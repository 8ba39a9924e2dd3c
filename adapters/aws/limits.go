package aws

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	accountapi "github.com/aws/aws-sdk-go-v2/service/account"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas/types"

	"github.com/purser/purser/fsm/account"
)

// This file has what widens an account: opt-in regions, and quotas.

func (m *member) OptInStatus(ctx context.Context, region string) (string, error) {
	out, err := accountapi.NewFromConfig(m.config).GetRegionOptStatus(ctx, &accountapi.GetRegionOptStatusInput{RegionName: &region})
	if err != nil {
		return account.RegionUnknown, ignore(err, "ValidationException")
	}
	return string(out.RegionOptStatus), nil
}

func (m *member) EnableRegion(ctx context.Context, region string) error {
	return ignore(errOf(accountapi.NewFromConfig(m.config).EnableRegion(ctx, &accountapi.EnableRegionInput{RegionName: &region})), "ConflictException")
}

const noSuchQuota = "NoSuchResourceException"

func (m *member) quotas(region string) *servicequotas.Client {
	return servicequotas.NewFromConfig(m.in(cmp.Or(region, globalRegion)))
}

func (m *member) Quota(ctx context.Context, region, service, code string) (account.QuotaStatus, error) {
	client := m.quotas(region)
	quota, err := appliedQuota(ctx, client, service, code)
	if err != nil || quota == nil {
		return account.QuotaStatus{Unknown: true}, ignore(err, noSuchQuota)
	}
	input := &servicequotas.ListRequestedServiceQuotaChangeHistoryByQuotaInput{ServiceCode: &service, QuotaCode: &code}
	requests, err := all(ctx, servicequotas.NewListRequestedServiceQuotaChangeHistoryByQuotaPaginator(client, input),
		func(page *servicequotas.ListRequestedServiceQuotaChangeHistoryByQuotaOutput) []types.RequestedServiceQuotaChange {
			return page.RequestedQuotas
		})
	status := account.QuotaStatus{Applied: sdk.ToFloat64(quota.Value)}
	if len(requests) > 0 {
		r := slices.MaxFunc(requests, func(a, b types.RequestedServiceQuotaChange) int {
			return sdk.ToTime(a.Created).Compare(sdk.ToTime(b.Created))
		})
		status.Request = account.QuotaRequest{ID: sdk.ToString(r.Id), Status: string(r.Status), Value: sdk.ToFloat64(r.DesiredValue), Updated: sdk.ToTime(cmp.Or(r.LastUpdated, r.Created))}
	}
	return status, ignore(err, noSuchQuota)
}

// appliedQuota falls back on the default, since AWS has no applied value for some quotas until they are raised.
func appliedQuota(ctx context.Context, client *servicequotas.Client, service, code string) (*types.ServiceQuota, error) {
	applied, err := client.GetServiceQuota(ctx, &servicequotas.GetServiceQuotaInput{ServiceCode: &service, QuotaCode: &code})
	if err == nil {
		return applied.Quota, nil
	}
	if !account.HasCode(err, noSuchQuota) {
		return nil, err
	}
	standard, err := client.GetAWSDefaultServiceQuota(ctx, &servicequotas.GetAWSDefaultServiceQuotaInput{ServiceCode: &service, QuotaCode: &code})
	if err != nil {
		return nil, err
	}
	return standard.Quota, nil
}

func (m *member) RequestQuota(ctx context.Context, region, service, code string, value int64) error {
	input := &servicequotas.RequestServiceQuotaIncreaseInput{ServiceCode: &service, QuotaCode: &code, DesiredValue: new(float64(value))}
	return ignore(errOf(m.quotas(region).RequestServiceQuotaIncrease(ctx, input)), "ResourceAlreadyExistsException")
}
