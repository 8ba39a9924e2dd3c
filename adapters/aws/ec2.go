package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

const testInstanceTagKey = "purser/test-instance"

func (m *member) ec2(region string) *ec2.Client { return ec2.NewFromConfig(m.in(region)) }

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

func (m *member) Regions(ctx context.Context) (regions []string, err error) {
	b := &batch{ctx: ctx}
	for _, region := range send(b, m.ec2(m.config.Region).DescribeRegions, nil).Regions {
		if sdk.ToString(region.OptInStatus) != "not-opted-in" {
			regions = append(regions, sdk.ToString(region.RegionName))
		}
	}
	return regions, b.err
}

func instances(b *batch, client *ec2.Client, only []types.Filter) (found []types.Instance) {
	for _, page := range list(b, ec2.NewDescribeInstancesPaginator(client, &ec2.DescribeInstancesInput{Filters: only})) {
		for _, reservation := range page.Reservations {
			found = append(found, reservation.Instances...)
		}
	}
	return found
}

func images(b *batch, client *ec2.Client, input *ec2.DescribeImagesInput) (found []types.Image) {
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
	tags := []types.Tag{{Key: new(testInstanceTagKey), Value: &marker}}
	input := &ec2.RunInstancesInput{
		ImageId: newest.ImageId, InstanceType: types.InstanceTypeT3Nano, MinCount: new(int32(1)), MaxCount: new(int32(1)),
		ClientToken: &token, TagSpecifications: []types.TagSpecification{{ResourceType: "instance", Tags: tags}},
	}
	out := send(b, client.RunInstances, input)
	if account.HasCode(b.err, "VPCIdNotSpecified") { // a customer may have deleted the default VPC
		if subnets := send(&batch{ctx: ctx}, client.DescribeSubnets, nil).Subnets; len(subnets) > 0 {
			first := slices.MinFunc(subnets, func(a, b types.Subnet) int { return compare(a.SubnetId, b.SubnetId) })
			input.SubnetId, b.err = first.SubnetId, nil
			out = send(b, client.RunInstances, input)
		}
	}
	if len(out.Instances) == 0 {
		return "", cmp.Or(b.err, unavailable("AWS's answer has no instance"))
	}
	return sdk.ToString(out.Instances[0].InstanceId), nil
}

func (m *member) regionalResources(b *batch, region string) (found account.Resources) {
	client := m.ec2(region)
	add := func(kind string, id *string) {
		found = append(found, &pb.AwsResource{Kind: kind, Region: region, Id: sdk.ToString(id)})
	}
	notTerminated := filter("instance-state-name", "pending", "running", "shutting-down", "stopping", "stopped")
	for _, instance := range instances(b, client, notTerminated) {
		add(account.KindInstance, instance.InstanceId)
	}
	for _, page := range list(b, ec2.NewDescribeVolumesPaginator(client, nil)) {
		for _, volume := range page.Volumes {
			if volume.State != types.VolumeStateDeleted {
				add(account.KindVolume, volume.VolumeId)
			}
		}
	}
	for _, image := range images(b, client, &ec2.DescribeImagesInput{Owners: []string{m.id}, IncludeDisabled: new(true)}) {
		add(account.KindImage, image.ImageId)
	}
	owned := &ec2.DescribeSnapshotsInput{Filters: filter("owner-id", m.id)}
	for _, page := range list(b, ec2.NewDescribeSnapshotsPaginator(client, owned)) {
		for _, snapshot := range page.Snapshots {
			add(account.KindSnapshot, snapshot.SnapshotId)
		}
	}
	for _, page := range list(b, ec2.NewDescribeVpcEndpointServiceConfigurationsPaginator(client, nil)) {
		for _, service := range page.ServiceConfigurations {
			if service.ServiceState != types.ServiceStateDeleted {
				add(account.KindEndpointService, service.ServiceId)
			}
		}
	}
	return found
}

// terminate lifts termination protection if it must: the tenant set the protection, which ends with the claim.
func terminate(b *batch, client *ec2.Client, id string) {
	input := &ec2.TerminateInstancesInput{InstanceIds: []string{id}}
	send(b, client.TerminateInstances, input)
	if b.forgive("OperationNotPermitted") {
		modify, off := client.ModifyInstanceAttribute, &types.AttributeBooleanValue{Value: new(false)}
		send(b, modify, &ec2.ModifyInstanceAttributeInput{InstanceId: &id, DisableApiTermination: off})
		send(b, modify, &ec2.ModifyInstanceAttributeInput{InstanceId: &id, DisableApiStop: off})
		send(b, client.TerminateInstances, input)
	}
}

// removeEndpointService rejects the service's connections if they block its deletion.
func removeEndpointService(b *batch, client *ec2.Client, id string) {
	try := func() {
		input := &ec2.DeleteVpcEndpointServiceConfigurationsInput{ServiceIds: []string{id}}
		failed := send(b, client.DeleteVpcEndpointServiceConfigurations, input).Unsuccessful
		if len(failed) > 0 && failed[0].Error != nil {
			code, message := sdk.ToString(failed[0].Error.Code), sdk.ToString(failed[0].Error.Message)
			b.err = &account.Error{Class: account.Refused, Code: code, Message: tidy(code + ": " + message)}
		}
	}
	if try(); !b.forgive("ExistingVpcEndpointConnections") {
		return
	}
	ofService := &ec2.DescribeVpcEndpointConnectionsInput{Filters: filter("service-id", id)}
	for _, page := range list(b, ec2.NewDescribeVpcEndpointConnectionsPaginator(client, ofService)) {
		for _, c := range page.VpcEndpointConnections {
			if !strings.EqualFold(string(c.VpcEndpointState), string(types.StateRejected)) {
				remove(b, client.RejectVpcEndpointConnections,
					&ec2.RejectVpcEndpointConnectionsInput{ServiceId: &id, VpcEndpointIds: []string{sdk.ToString(c.VpcEndpointId)}})
			}
		}
	}
	try()
}
