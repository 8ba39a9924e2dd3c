package aws

import (
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (in *place) ec2() *ec2.Client { return ec2.NewFromConfig(in.config) }

var instanceSweeper = sweeper{
	Kind: regional(account.KindInstance, "ec2", account.KindScalingGroup, kindEKSCluster), arns: "instance",
	list: func(b *batch, in *place) {
		notTerminated := filter("instance-state-name", "pending", "running", "shutting-down", "stopping", "stopped")
		for _, instance := range instances(b, in.ec2(), notTerminated) {
			// LaunchTime moves with each start, so only the oldest volume dates an instance that has one.
			var attached []time.Time
			var volumes []*string
			for _, device := range instance.BlockDeviceMappings {
				if device.Ebs != nil && device.Ebs.AttachTime != nil {
					attached, volumes = append(attached, *device.Ebs.AttachTime), append(volumes, device.Ebs.VolumeId)
				}
			}
			item := in.add(instance.InstanceId, nil, nil)
			item.ChangeTime = slices.MinFunc(append(attached, sdk.ToTime(instance.LaunchTime)), time.Time.Compare)
			item.Unchanged = len(attached) > 0
			item.Removing = instance.State != nil && instance.State.Name == ec2types.InstanceStateNameShuttingDown
			for _, id := range volumes {
				own(item, "ec2", id)
			}
			for _, network := range instance.NetworkInterfaces {
				own(item, "ec2", network.NetworkInterfaceId)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		despite(b, func() {
			send(b, in.ec2().TerminateInstances, &ec2.TerminateInstancesInput{InstanceIds: []string{r.GetId()}})
		}, func(b *batch) {
			modify, off := in.ec2().ModifyInstanceAttribute, &ec2types.AttributeBooleanValue{Value: new(false)}
			send(b, modify, &ec2.ModifyInstanceAttributeInput{InstanceId: &r.Id, DisableApiTermination: off})
			send(b, modify, &ec2.ModifyInstanceAttributeInput{InstanceId: &r.Id, DisableApiStop: off})
		})
	},
}

var launchTemplates = sweeper{
	Kind: regional("launch-template", "ec2", account.KindScalingGroup, kindEKSCluster), arns: "launch-template",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeLaunchTemplatesInput{MaxResults: pageSize, IncludeManagedResources: new(true)}
		for _, page := range list(b, ec2.NewDescribeLaunchTemplatesPaginator(in.ec2(), input)) {
			for _, t := range page.LaunchTemplates {
				in.add(t.LaunchTemplateId, t.LaunchTemplateName, t.CreateTime)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().DeleteLaunchTemplate, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: &r.Id})
	},
}

var keyPairs = sweeper{
	Kind: regional("key-pair", "ec2"), arns: "key-pair",
	list: func(b *batch, in *place) {
		for _, pair := range send(b, in.ec2().DescribeKeyPairs, nil).KeyPairs {
			in.add(pair.KeyPairId, pair.KeyName, pair.CreateTime)
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().DeleteKeyPair, &ec2.DeleteKeyPairInput{KeyName: &r.Name})
	},
}
