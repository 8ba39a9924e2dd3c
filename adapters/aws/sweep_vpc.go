package aws

import (
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// A VPC's parts are kinds of their own, since a tenant can add them to a VPC that stays.

// inNetwork has the kinds that keep a subnet or a security group in use.
var inNetwork = []string{
	account.KindInstance, kindEKSCluster, kindFunction, kindDBInstance, kindDBCluster, kindFileSystem, kindLoadBalancer,
	kindClassicLoadBalancer, "nat-gateway", "vpc-endpoint",
}

var vpcs = sweeper{
	Kind: regional("vpc", "ec2", "subnet", "security-group", "route-table", "network-acl", "internet-gateway",
		"egress-only-gateway", "vpc-peering", "vpc-endpoint", "target-group"),
	arns: "vpc",
	list: func(b *batch, in *place) {
		for _, page := range list(b, ec2.NewDescribeVpcsPaginator(in.ec2(), &ec2.DescribeVpcsInput{MaxResults: pageSize})) {
			for _, vpc := range page.Vpcs {
				if !sdk.ToBool(vpc.IsDefault) {
					in.add(vpc.VpcId, nameTag(vpc.Tags), nil)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().DeleteVpc, &ec2.DeleteVpcInput{VpcId: &r.Id})
	},
}

func nameTag(tags []ec2types.Tag) *string {
	for _, tag := range tags {
		if sdk.ToString(tag.Key) == "Name" {
			return tag.Value
		}
	}
	return nil
}

var subnets = sweeper{
	Kind: regional("subnet", "ec2", append(slices.Clone(inNetwork), "network-interface")...), arns: "subnet",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeSubnetsInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewDescribeSubnetsPaginator(in.ec2(), input)) {
			for _, subnet := range page.Subnets {
				if !sdk.ToBool(subnet.DefaultForAz) {
					in.add(subnet.SubnetId, nameTag(subnet.Tags), nil)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().DeleteSubnet, &ec2.DeleteSubnetInput{SubnetId: &r.Id})
	},
}

func describeGroups(b *batch, in *place, only []ec2types.Filter) (found []ec2types.SecurityGroup) {
	input := &ec2.DescribeSecurityGroupsInput{Filters: only, MaxResults: pageSize}
	for _, page := range list(b, ec2.NewDescribeSecurityGroupsPaginator(in.ec2(), input)) {
		found = append(found, page.SecurityGroups...)
	}
	return found
}

var securityGroups = sweeper{
	Kind: regional("security-group", "ec2", append(slices.Clone(inNetwork), "network-interface")...),
	arns: "security-group security-group-rule",
	list: func(b *batch, in *place) {
		for _, group := range describeGroups(b, in, nil) {
			if sdk.ToString(group.GroupName) != "default" {
				in.add(group.GroupId, group.GroupName, nil)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		despite(b, func() { send(b, in.ec2().DeleteSecurityGroup, &ec2.DeleteSecurityGroupInput{GroupId: &r.Id}) },
			func(b *batch) { revokeRulesAbout(b, in, r.GetId()) })
	},
}

// revokeRulesAbout removes the rules of other groups that name a group, and no others.
func revokeRulesAbout(b *batch, in *place, id string) {
	about := func(rules []ec2types.IpPermission) (found []ec2types.IpPermission) {
		for _, rule := range rules {
			if slices.ContainsFunc(rule.UserIdGroupPairs, func(p ec2types.UserIdGroupPair) bool {
				return sdk.ToString(p.GroupId) == id
			}) {
				found = append(found, ec2types.IpPermission{
					IpProtocol: rule.IpProtocol, FromPort: rule.FromPort, ToPort: rule.ToPort,
					UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &id}},
				})
			}
		}
		return found
	}
	for _, group := range describeGroups(b, in, nil) {
		if rules := about(group.IpPermissions); len(rules) > 0 {
			input := &ec2.RevokeSecurityGroupIngressInput{GroupId: group.GroupId, IpPermissions: rules}
			remove(b, in.ec2().RevokeSecurityGroupIngress, input)
		}
		if rules := about(group.IpPermissionsEgress); len(rules) > 0 {
			input := &ec2.RevokeSecurityGroupEgressInput{GroupId: group.GroupId, IpPermissions: rules}
			remove(b, in.ec2().RevokeSecurityGroupEgress, input)
		}
	}
}

func describeRouteTables(b *batch, in *place, only []ec2types.Filter) (found []ec2types.RouteTable) {
	input := &ec2.DescribeRouteTablesInput{Filters: only, MaxResults: pageSize}
	for _, page := range list(b, ec2.NewDescribeRouteTablesPaginator(in.ec2(), input)) {
		found = append(found, page.RouteTables...)
	}
	return found
}

var routeTables = sweeper{
	Kind: regional("route-table", "ec2", "subnet"), arns: "route-table",
	list: func(b *batch, in *place) {
		for _, table := range describeRouteTables(b, in, nil) {
			if !slices.ContainsFunc(table.Associations, func(a ec2types.RouteTableAssociation) bool {
				return sdk.ToBool(a.Main)
			}) {
				in.add(table.RouteTableId, nameTag(table.Tags), nil)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		for _, table := range describeRouteTables(b, in, filter("route-table-id", r.GetId())) {
			for _, a := range table.Associations {
				remove(b, in.ec2().DisassociateRouteTable,
					&ec2.DisassociateRouteTableInput{AssociationId: a.RouteTableAssociationId})
			}
		}
		send(b, in.ec2().DeleteRouteTable, &ec2.DeleteRouteTableInput{RouteTableId: &r.Id})
	},
}

var networkACLs = sweeper{
	Kind: regional("network-acl", "ec2", "subnet"), arns: "network-acl",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeNetworkAclsInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewDescribeNetworkAclsPaginator(in.ec2(), input)) {
			for _, acl := range page.NetworkAcls {
				if !sdk.ToBool(acl.IsDefault) {
					in.add(acl.NetworkAclId, nameTag(acl.Tags), nil)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().DeleteNetworkAcl, &ec2.DeleteNetworkAclInput{NetworkAclId: &r.Id})
	},
}

func describeInterfaces(b *batch, in *place, only []ec2types.Filter) (found []ec2types.NetworkInterface) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: only, MaxResults: pageSize, IncludeManagedResources: new(true)}
	for _, page := range list(b, ec2.NewDescribeNetworkInterfacesPaginator(in.ec2(), input)) {
		found = append(found, page.NetworkInterfaces...)
	}
	return found
}

var networkInterfaces = sweeper{
	Kind: regional("network-interface", "ec2", inNetwork...), arns: "network-interface",
	list: func(b *batch, in *place) {
		for _, n := range describeInterfaces(b, in, nil) {
			// A service makes and deletes its own, also for a database or a balancer that stays.
			if n.Status == ec2types.NetworkInterfaceStatusAvailable || n.Attachment != nil && n.Attachment.InstanceId != nil {
				if item := in.add(n.NetworkInterfaceId, nil, nil); n.Attachment != nil {
					item.ChangeTime = sdk.ToTime(n.Attachment.AttachTime)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().DeleteNetworkInterface, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &r.Id})
	},
}
