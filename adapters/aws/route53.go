package aws

import (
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

func (m *member) zones(b *batch) (found account.Resources) {
	for _, page := range list(b, route53.NewListHostedZonesPaginator(route53.NewFromConfig(m.config), nil)) {
		for _, zone := range page.HostedZones {
			id := strings.TrimPrefix(sdk.ToString(zone.Id), "/hostedzone/")
			found = append(found, &pb.AwsResource{Kind: account.KindHostedZone, Id: id, Name: sdk.ToString(zone.Name)})
		}
	}
	return found
}

func (m *member) removeZone(b *batch, zone *pb.AwsResource) {
	client := route53.NewFromConfig(m.config)
	input := &route53.ListResourceRecordSetsInput{HostedZoneId: &zone.Id}
	var aliases, others []types.Change
	for _, page := range list(b, route53.NewListResourceRecordSetsPaginator(client, input)) {
		for _, r := range page.ResourceRecordSets {
			change := types.Change{Action: types.ChangeActionDelete, ResourceRecordSet: &r}
			switch {
			case sdk.ToString(r.Name) == zone.GetName() && (r.Type == types.RRTypeNs || r.Type == types.RRTypeSoa):
				// These records are deleted with the zone.
			case r.AliasTarget != nil: // an alias must be deleted before its target
				aliases = append(aliases, change)
			default:
				others = append(others, change)
			}
		}
	}
	for changes := range slices.Chunk(append(aliases, others...), changesAtOnce) {
		send(b, client.ChangeResourceRecordSets,
			&route53.ChangeResourceRecordSetsInput{HostedZoneId: &zone.Id, ChangeBatch: &types.ChangeBatch{Changes: changes}})
	}
	send(b, client.DeleteHostedZone, &route53.DeleteHostedZoneInput{Id: &zone.Id})
}
