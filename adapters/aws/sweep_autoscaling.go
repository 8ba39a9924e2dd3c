package aws

import (
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	autoscalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

var scalingGroups = sweeper{
	Kind: account.Kind{
		Name: account.KindScalingGroup, Service: "autoscaling", Stage: account.StageMakers, Respawns: true,
	},
	arns: "autoScalingGroup",
	list: func(b *batch, in *place) {
		for _, page := range list(b, autoscaling.NewDescribeAutoScalingGroupsPaginator(autoscaling.NewFromConfig(in.config),
			nil)) {
			for _, group := range page.AutoScalingGroups {
				item := in.add(group.AutoScalingGroupName, nil, group.CreatedTime)
				item.Removing = sdk.ToString(group.Status) != "" // only a deletion sets it
				for _, instance := range group.Instances {
					own(item, "ec2", instance.InstanceId)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client := autoscaling.NewFromConfig(in.config)
		despite(b, func() {
			input := &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &r.Id, ForceDelete: new(true)}
			if send(b, client.DeleteAutoScalingGroup, input); strings.Contains(account.AsError(b.err).Message, "not found") {
				b.err = nil // the code is only ValidationError
			}
		}, func(b *batch) {
			send(b, client.UpdateAutoScalingGroup, &autoscaling.UpdateAutoScalingGroupInput{
				AutoScalingGroupName: &r.Id, DeletionProtection: autoscalingtypes.DeletionProtectionNone,
			})
		})
	},
}

var launchConfigurations = sweeper{
	Kind: regional("launch-configuration", "autoscaling", account.KindScalingGroup), arns: "launchConfiguration",
	list: func(b *batch, in *place) {
		client := autoscaling.NewFromConfig(in.config)
		for _, page := range list(b, autoscaling.NewDescribeLaunchConfigurationsPaginator(client, nil)) {
			for _, c := range page.LaunchConfigurations {
				in.add(c.LaunchConfigurationName, nil, c.CreatedTime)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		input := &autoscaling.DeleteLaunchConfigurationInput{LaunchConfigurationName: &r.Id}
		send(b, autoscaling.NewFromConfig(in.config).DeleteLaunchConfiguration, input)
		if strings.Contains(account.AsError(b.err).Message, "not found") {
			b.err = nil
		}
	},
}
