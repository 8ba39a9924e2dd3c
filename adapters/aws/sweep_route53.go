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

var hostedZones = sweeper{
	Kind: global(account.KindHostedZone, "route53", account.StageRest, "cloud-map-namespace"), arns: "hostedzone",
	list: func(b *batch, in *place) {
		for _, page := range list(b, route53.NewListHostedZonesPaginator(route53.NewFromConfig(in.config), nil)) {
			for _, zone := range page.HostedZones {
				in.add(new(strings.TrimPrefix(sdk.ToString(zone.Id), "/hostedzone/")), zone.Name, nil)
			}
		}
	},
	remove: removeZone,
}

func removeZone(b *batch, in *place, zone *pb.AwsResource) {
	client := route53.NewFromConfig(in.config)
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
	despite(b, func() { send(b, client.DeleteHostedZone, &route53.DeleteHostedZoneInput{Id: &zone.Id}) },
		func(b *batch) { removeDNSSEC(b, client, &zone.Id) })
}

func removeDNSSEC(b *batch, client *route53.Client, zone *string) {
	keys := send(b, client.GetDNSSEC, &route53.GetDNSSECInput{HostedZoneId: zone}).KeySigningKeys
	if len(keys) > 0 {
		send(b, client.DisableHostedZoneDNSSEC, &route53.DisableHostedZoneDNSSECInput{HostedZoneId: zone})
		b.forgive("DNSSECNotFound")
	}
	for _, key := range keys {
		if sdk.ToString(key.Status) != "INACTIVE" {
			send(b, client.DeactivateKeySigningKey, &route53.DeactivateKeySigningKeyInput{HostedZoneId: zone, Name: key.Name})
		}
		remove(b, client.DeleteKeySigningKey, &route53.DeleteKeySigningKeyInput{HostedZoneId: zone, Name: key.Name})
	}
}
