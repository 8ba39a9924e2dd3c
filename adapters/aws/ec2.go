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

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

func (m *member) Regions(ctx context.Context) (regions []string, err error) {
	out, err := m.ec2(m.config.Region).DescribeRegions(ctx, &ec2.DescribeRegionsInput{})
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

func instances(ctx context.Context, client *ec2.Client, only types.Filter) ([]types.Instance, error) {
	return all(ctx, ec2.NewDescribeInstancesPaginator(client, &ec2.DescribeInstancesInput{Filters: []types.Filter{only}}),
		func(page *ec2.DescribeInstancesOutput) (found []types.Instance) {
			for _, reservation := range page.Reservations {
				found = append(found, reservation.Instances...)
			}
			return found
		})
}

func images(ctx context.Context, client *ec2.Client, input *ec2.DescribeImagesInput) ([]types.Image, error) {
	return all(ctx, ec2.NewDescribeImagesPaginator(client, input), func(page *ec2.DescribeImagesOutput) []types.Image { return page.Images })
}

func (m *member) Instances(ctx context.Context, region, marker string) (found []provisioning.Instance, err error) {
	listed, err := instances(ctx, m.ec2(region), filter("tag:"+testInstanceTagKey, marker))
	for _, instance := range listed {
		ended := instance.State != nil && (instance.State.Name == types.InstanceStateNameShuttingDown || instance.State.Name == types.InstanceStateNameTerminated)
		found = append(found, provisioning.Instance{ID: sdk.ToString(instance.InstanceId), Ended: ended})
	}
	return found, err
}

func (m *member) RunInstance(ctx context.Context, region, marker, token string) (string, error) {
	client := m.ec2(region)
	offered, err := images(ctx, client, &ec2.DescribeImagesInput{
		Owners: []string{"amazon"}, Filters: []types.Filter{filter("name", "al2023-ami-*"), filter("architecture", "x86_64")},
	})
	if err != nil {
		return "", err
	}
	if len(offered) == 0 {
		return "", &account.Error{Class: account.Refused, Message: "AWS offers no Amazon Linux 2023 image there"}
	}
	newest := slices.MaxFunc(offered, func(a, b types.Image) int {
		return cmp.Or(cmp.Compare(sdk.ToString(a.CreationDate), sdk.ToString(b.CreationDate)), cmp.Compare(sdk.ToString(a.ImageId), sdk.ToString(b.ImageId)))
	})
	input := &ec2.RunInstancesInput{
		ImageId: newest.ImageId, InstanceType: types.InstanceTypeT3Nano, MinCount: new(int32(1)), MaxCount: new(int32(1)), ClientToken: &token,
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeInstance, Tags: []types.Tag{{Key: new(testInstanceTagKey), Value: &marker}}}},
	}
	out, err := client.RunInstances(ctx, input)
	if account.HasCode(err, "VPCIdNotSpecified") { // a customer may have deleted the default VPC
		if subnets, _ := client.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{}); subnets != nil && len(subnets.Subnets) > 0 {
			input.SubnetId = slices.MinFunc(subnets.Subnets, func(a, b types.Subnet) int {
				return cmp.Compare(sdk.ToString(a.SubnetId), sdk.ToString(b.SubnetId))
			}).SubnetId
			out, err = client.RunInstances(ctx, input)
		}
	}
	if err != nil {
		return "", err
	}
	if len(out.Instances) == 0 {
		return "", &account.Error{Class: account.Unavailable, Message: "AWS's answer has no instance"}
	}
	return sdk.ToString(out.Instances[0].InstanceId), nil
}

func (m *member) regionalResources(ctx context.Context, region string) (found account.Resources, err error) {
	client := m.ec2(region)
	add := func(kind string, id *string) {
		found = append(found, &pb.AwsResource{Kind: kind, Region: region, Id: sdk.ToString(id)})
	}
	err = inTurn(func() error {
		listed, err := instances(ctx, client, filter("instance-state-name", "pending", "running", "shutting-down", "stopping", "stopped"))
		for _, instance := range listed {
			add(account.KindInstance, instance.InstanceId)
		}
		return err
	}, func() error {
		listed, err := all(ctx, ec2.NewDescribeVolumesPaginator(client, &ec2.DescribeVolumesInput{}),
			func(page *ec2.DescribeVolumesOutput) []types.Volume { return page.Volumes })
		for _, volume := range listed {
			if volume.State != types.VolumeStateDeleted {
				add(account.KindVolume, volume.VolumeId)
			}
		}
		return err
	}, func() error {
		listed, err := images(ctx, client, &ec2.DescribeImagesInput{Owners: []string{m.id}, IncludeDisabled: new(true)})
		for _, image := range listed {
			add(account.KindImage, image.ImageId)
		}
		return err
	}, func() error {
		listed, err := all(ctx, ec2.NewDescribeSnapshotsPaginator(client, &ec2.DescribeSnapshotsInput{Filters: []types.Filter{filter("owner-id", m.id)}}),
			func(page *ec2.DescribeSnapshotsOutput) []types.Snapshot { return page.Snapshots })
		for _, snapshot := range listed {
			add(account.KindSnapshot, snapshot.SnapshotId)
		}
		return err
	}, func() error {
		listed, err := all(ctx, ec2.NewDescribeVpcEndpointServiceConfigurationsPaginator(client, &ec2.DescribeVpcEndpointServiceConfigurationsInput{}),
			func(page *ec2.DescribeVpcEndpointServiceConfigurationsOutput) []types.ServiceConfiguration {
				return page.ServiceConfigurations
			})
		for _, service := range listed {
			if service.ServiceState != types.ServiceStateDeleted {
				add(account.KindEndpointService, service.ServiceId)
			}
		}
		return err
	})
	return found, err
}

// terminate lifts termination protection, which was the tenant's to set and has ended with the claim.
func terminate(ctx context.Context, client *ec2.Client, id string) error {
	try := func() error {
		return errOf(client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}}))
	}
	if err := try(); !account.HasCode(err, "OperationNotPermitted") {
		return err
	}
	off := &types.AttributeBooleanValue{Value: new(false)}
	return inTurn(func() error {
		return errOf(client.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: &id, DisableApiTermination: off}))
	}, func() error {
		return errOf(client.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: &id, DisableApiStop: off}))
	}, try)
}

// removeEndpointService rejects the service's connections, if they keep it.
func removeEndpointService(ctx context.Context, client *ec2.Client, id string) error {
	try := func() error {
		out, err := client.DeleteVpcEndpointServiceConfigurations(ctx, &ec2.DeleteVpcEndpointServiceConfigurationsInput{ServiceIds: []string{id}})
		if err != nil || len(out.Unsuccessful) == 0 || out.Unsuccessful[0].Error == nil {
			return err
		}
		code, message := sdk.ToString(out.Unsuccessful[0].Error.Code), sdk.ToString(out.Unsuccessful[0].Error.Message)
		return &account.Error{Class: account.Refused, Code: code, Message: tidy(code + ": " + message)}
	}
	if err := try(); !account.HasCode(err, "ExistingVpcEndpointConnections") {
		return err
	}
	return inTurn(func() error {
		return drain(ctx, ec2.NewDescribeVpcEndpointConnectionsPaginator(client, &ec2.DescribeVpcEndpointConnectionsInput{Filters: []types.Filter{filter("service-id", id)}}),
			func(page *ec2.DescribeVpcEndpointConnectionsOutput) []types.VpcEndpointConnection {
				return page.VpcEndpointConnections
			},
			func(c types.VpcEndpointConnection) error {
				if strings.EqualFold(string(c.VpcEndpointState), string(types.StateRejected)) {
					return nil
				}
				return errOf(client.RejectVpcEndpointConnections(ctx, &ec2.RejectVpcEndpointConnectionsInput{ServiceId: &id, VpcEndpointIds: []string{sdk.ToString(c.VpcEndpointId)}}))
			})
	}, try)
}
