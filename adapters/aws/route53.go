package aws

import (
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// changesAtOnce keeps a batch of ordinary records within Route 53's 1,000 values and 32,000 characters.
const changesAtOnce = 50

func (m *member) zones(ctx context.Context) (found account.Resources, err error) {
	listed, err := all(ctx, route53.NewListHostedZonesPaginator(route53.NewFromConfig(m.config), &route53.ListHostedZonesInput{}),
		func(page *route53.ListHostedZonesOutput) []types.HostedZone { return page.HostedZones })
	for _, zone := range listed {
		found = append(found, &pb.AwsResource{Kind: account.KindHostedZone, Id: strings.TrimPrefix(sdk.ToString(zone.Id), "/hostedzone/"), Name: sdk.ToString(zone.Name)})
	}
	return found, err
}

func (m *member) removeZone(ctx context.Context, zone *pb.AwsResource) error {
	client := route53.NewFromConfig(m.config)
	records, err := all(ctx, route53.NewListResourceRecordSetsPaginator(client, &route53.ListResourceRecordSetsInput{HostedZoneId: &zone.Id}),
		func(page *route53.ListResourceRecordSetsOutput) []types.ResourceRecordSet {
			return page.ResourceRecordSets
		})
	if err != nil {
		return err
	}
	var aliases, others []types.Change
	for _, record := range records {
		change := types.Change{Action: types.ChangeActionDelete, ResourceRecordSet: &record}
		switch {
		case sdk.ToString(record.Name) == zone.GetName() && (record.Type == types.RRTypeNs || record.Type == types.RRTypeSoa):
			// These go with the zone.
		case record.AliasTarget != nil: // before what they point to
			aliases = append(aliases, change)
		default:
			others = append(others, change)
		}
	}
	for batch := range slices.Chunk(append(aliases, others...), changesAtOnce) {
		if _, err := client.ChangeResourceRecordSets(ctx, &route53.ChangeResourceRecordSetsInput{HostedZoneId: &zone.Id, ChangeBatch: &types.ChangeBatch{Changes: batch}}); err != nil {
			return err
		}
	}
	return errOf(client.DeleteHostedZone(ctx, &route53.DeleteHostedZoneInput{Id: &zone.Id}))
}
