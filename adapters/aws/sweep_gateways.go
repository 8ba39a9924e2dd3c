package aws

import (
	"cmp"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

var natGateways = sweeper{
	Kind: regional("nat-gateway", "ec2"), arns: "natgateway",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeNatGatewaysInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewDescribeNatGatewaysPaginator(in.ec2(), input)) {
			for _, g := range page.NatGateways {
				// AWS lists a deleted or failed one for an hour.
				if g.State != ec2types.NatGatewayStateDeleted && g.State != ec2types.NatGatewayStateFailed {
					in.add(g.NatGatewayId, nameTag(g.Tags), g.CreateTime).Removing = g.State == ec2types.NatGatewayStateDeleting
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().DeleteNatGateway, &ec2.DeleteNatGatewayInput{NatGatewayId: &r.Id})
	},
}

var elasticIPs = sweeper{
	Kind: regional("elastic-ip", "ec2", "nat-gateway", account.KindInstance, kindLoadBalancer), arns: "elastic-ip",
	list: func(b *batch, in *place) {
		for _, address := range send(b, in.ec2().DescribeAddresses, nil).Addresses {
			if address.ServiceManaged == "" {
				in.add(address.AllocationId, address.PublicIp, nil)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		this := &ec2.DescribeAddressesInput{AllocationIds: []string{r.GetId()}}
		for _, address := range send(b, in.ec2().DescribeAddresses, this).Addresses {
			if id := address.AssociationId; sdk.ToString(id) != "" {
				remove(b, in.ec2().DisassociateAddress, &ec2.DisassociateAddressInput{AssociationId: id})
			}
		}
		send(b, in.ec2().ReleaseAddress, &ec2.ReleaseAddressInput{AllocationId: &r.Id})
	},
}

func describeGateways(b *batch, in *place, only []ec2types.Filter) (found []ec2types.InternetGateway) {
	input := &ec2.DescribeInternetGatewaysInput{Filters: only, MaxResults: pageSize}
	for _, page := range list(b, ec2.NewDescribeInternetGatewaysPaginator(in.ec2(), input)) {
		found = append(found, page.InternetGateways...)
	}
	return found
}

var internetGateways = sweeper{
	Kind: regional("internet-gateway", "ec2", append(slices.Clone(inNetwork), "elastic-ip")...), arns: "internet-gateway",
	list: func(b *batch, in *place) {
		gateways := describeGateways(b, in, nil)
		if len(gateways) == 0 {
			return
		}
		defaults := send(b, in.ec2().DescribeVpcs, &ec2.DescribeVpcsInput{Filters: filter("is-default", "true")}).Vpcs
		for _, g := range gateways {
			if len(defaults) == 0 || len(g.Attachments) == 0 || compare(g.Attachments[0].VpcId, defaults[0].VpcId) != 0 {
				in.add(g.InternetGatewayId, nameTag(g.Tags), nil)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		for _, g := range describeGateways(b, in, filter("internet-gateway-id", r.GetId())) {
			for _, a := range g.Attachments {
				remove(b, in.ec2().DetachInternetGateway, &ec2.DetachInternetGatewayInput{InternetGatewayId: &r.Id, VpcId: a.VpcId})
			}
		}
		send(b, in.ec2().DeleteInternetGateway, &ec2.DeleteInternetGatewayInput{InternetGatewayId: &r.Id})
	},
}

var egressGateways = sweeper{
	Kind: regional("egress-only-gateway", "ec2"), arns: "egress-only-internet-gateway",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeEgressOnlyInternetGatewaysInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewDescribeEgressOnlyInternetGatewaysPaginator(in.ec2(), input)) {
			for _, g := range page.EgressOnlyInternetGateways {
				in.add(g.EgressOnlyInternetGatewayId, nameTag(g.Tags), nil)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		input := &ec2.DeleteEgressOnlyInternetGatewayInput{EgressOnlyInternetGatewayId: &r.Id}
		send(b, in.ec2().DeleteEgressOnlyInternetGateway, input)
	},
}

var peerings = sweeper{
	Kind: regional("vpc-peering", "ec2"), arns: "vpc-peering-connection",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeVpcPeeringConnectionsInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewDescribeVpcPeeringConnectionsPaginator(in.ec2(), input)) {
			for _, c := range page.VpcPeeringConnections {
				state := string(cmp.Or(c.Status, &ec2types.VpcPeeringConnectionStateReason{}).Code)
				if !slices.Contains([]string{"deleted", "rejected", "failed", "expired"}, state) {
					in.add(c.VpcPeeringConnectionId, nameTag(c.Tags), nil).Removing = state == "deleting"
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		despite(b, func() {
			send(b, in.ec2().DeleteVpcPeeringConnection, &ec2.DeleteVpcPeeringConnectionInput{VpcPeeringConnectionId: &r.Id})
		}, func(b *batch) { // another account's request can only be rejected
			send(b, in.ec2().RejectVpcPeeringConnection, &ec2.RejectVpcPeeringConnectionInput{VpcPeeringConnectionId: &r.Id})
		})
	},
}
