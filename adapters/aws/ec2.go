package aws

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
)

const testInstanceTagKey = "purser/test-instance"

func (m *member) ec2(region string) *ec2.Client { return ec2.NewFromConfig(m.in(region)) }

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

// Regions asks a second region if the first is down, since every listing begins with this call.
func (m *member) Regions(ctx context.Context) (regions []string, err error) {
	out, err := m.ec2(globalRegion).DescribeRegions(ctx, nil)
	if account.AsError(err).Class == account.Unavailable {
		out, err = m.ec2("us-west-2").DescribeRegions(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	for _, region := range out.Regions {
		if sdk.ToString(region.OptInStatus) != "not-opted-in" {
			regions = append(regions, sdk.ToString(region.RegionName))
		}
	}
	return regions, nil
}

func instances(b *batch, client *ec2.Client, only []types.Filter) (found []types.Instance) {
	input := &ec2.DescribeInstancesInput{Filters: only, MaxResults: pageSize, IncludeManagedResources: new(true)}
	for _, page := range list(b, ec2.NewDescribeInstancesPaginator(client, input)) {
		for _, reservation := range page.Reservations {
			found = append(found, reservation.Instances...)
		}
	}
	return found
}

func images(b *batch, client *ec2.Client, input *ec2.DescribeImagesInput) (found []types.Image) {
	input.MaxResults = new(int32(1000))
	for _, page := range list(b, ec2.NewDescribeImagesPaginator(client, input)) {
		found = append(found, page.Images...)
	}
	return found
}

func (m *member) Instances(ctx context.Context, region, marker string) (found []provisioning.Instance, err error) {
	b := &batch{ctx: ctx}
	for _, instance := range instances(b, m.ec2(region), filter("tag:"+testInstanceTagKey, marker)) {
		state := cmp.Or(instance.State, &types.InstanceState{}).Name
		ended := state == types.InstanceStateNameShuttingDown || state == types.InstanceStateNameTerminated
		found = append(found, provisioning.Instance{ID: sdk.ToString(instance.InstanceId), Ended: ended})
	}
	return found, b.err
}

func compare(a, b *string) int { return cmp.Compare(sdk.ToString(a), sdk.ToString(b)) }

func (m *member) RunInstance(ctx context.Context, region, marker, token string) (string, error) {
	b, client := &batch{ctx: ctx}, m.ec2(region)
	linux := slices.Concat(filter("name", "al2023-ami-*"), filter("architecture", "x86_64"))
	offered := images(b, client, &ec2.DescribeImagesInput{Owners: []string{"amazon"}, Filters: linux})
	if len(offered) == 0 {
		none := &account.Error{Class: account.Refused, Message: "AWS offers no Amazon Linux 2023 image there"}
		return "", cmp.Or(b.err, error(none))
	}
	newest := slices.MaxFunc(offered, func(a, b types.Image) int {
		return cmp.Or(compare(a.CreationDate, b.CreationDate), compare(a.ImageId, b.ImageId))
	})
	size := new(int32(8))
	if devices := newest.BlockDeviceMappings; len(devices) > 0 && devices[0].Ebs != nil {
		size = cmp.Or(devices[0].Ebs.VolumeSize, size)
	}
	tags := []types.Tag{{Key: new(testInstanceTagKey), Value: &marker}}
	input := &ec2.RunInstancesInput{
		ImageId: newest.ImageId, InstanceType: types.InstanceTypeT3Nano, MinCount: new(int32(1)), MaxCount: new(int32(1)),
		ClientToken: &token, TagSpecifications: []types.TagSpecification{{ResourceType: "instance", Tags: tags}},
		// An organisation may allow no volume without encryption.
		BlockDeviceMappings: []types.BlockDeviceMapping{{
			DeviceName: cmp.Or(newest.RootDeviceName, new("/dev/xvda")),
			Ebs:        &types.EbsBlockDevice{Encrypted: new(true), DeleteOnTermination: new(true), VolumeSize: size},
		}},
	}
	out := send(b, client.RunInstances, input)
	if account.HasCode(b.err, "VPCIdNotSpecified") { // a customer may have deleted the default VPC
		if subnet := subnetForTest(&batch{ctx: ctx}, client); subnet != nil {
			input.SubnetId, b.err = subnet, nil
			out = send(b, client.RunInstances, input)
		}
	}
	if len(out.Instances) == 0 {
		return "", cmp.Or(b.err, unavailable("AWS's answer has no instance"))
	}
	return sdk.ToString(out.Instances[0].InstanceId), nil
}

// subnetForTest returns a subnet in a zone that has the test instance's type, or nil.
func subnetForTest(b *batch, client *ec2.Client) (first *string) {
	var zones []string
	offerings := &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: types.LocationTypeAvailabilityZone, Filters: filter("instance-type", string(types.InstanceTypeT3Nano)),
		MaxResults: pageSize,
	}
	for _, page := range list(b, ec2.NewDescribeInstanceTypeOfferingsPaginator(client, offerings)) {
		for _, offering := range page.InstanceTypeOfferings {
			zones = append(zones, sdk.ToString(offering.Location))
		}
	}
	// a customer's role may lack that permission; use1-az3 is known to lack the type
	if b.forgive("UnauthorizedOperation") {
		zones = nil
	}
	for _, page := range list(b,
		ec2.NewDescribeSubnetsPaginator(client, &ec2.DescribeSubnetsInput{MaxResults: pageSize})) {
		for _, subnet := range page.Subnets {
			offered := slices.Contains(zones, sdk.ToString(subnet.AvailabilityZone)) ||
				zones == nil && sdk.ToString(subnet.AvailabilityZoneId) != "use1-az3"
			if offered && (first == nil || compare(subnet.SubnetId, first) < 0) {
				first = subnet.SubnetId
			}
		}
	}
	return first
}
