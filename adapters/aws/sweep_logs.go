package aws

import (
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// logGroups follow what writes to them, which would create them again.
var logGroups = sweeper{
	Kind: regional("log-group", "logs", kindFunction, kindEKSCluster, kindDBInstance, kindDBCluster, account.KindInstance),
	arns: "log-group",
	list: func(b *batch, in *place) {
		for _, page := range list(b, cloudwatchlogs.NewDescribeLogGroupsPaginator(cloudwatchlogs.NewFromConfig(in.config),
			nil)) {
			for _, group := range page.LogGroups {
				in.add(group.LogGroupName, nil, new(time.UnixMilli(sdk.ToInt64(group.CreationTime))))
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client := cloudwatchlogs.NewFromConfig(in.config)
		despite(b, func() { send(b, client.DeleteLogGroup, &cloudwatchlogs.DeleteLogGroupInput{LogGroupName: &r.Id}) },
			func(b *batch) {
				send(b, client.PutLogGroupDeletionProtection, &cloudwatchlogs.PutLogGroupDeletionProtectionInput{
					LogGroupIdentifier: &r.Id, DeletionProtectionEnabled: new(false),
				})
			})
	},
}
