package aws

import (
	"path"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	pb "github.com/purser/purser/proto/purser/v1"
)

var queues = sweeper{
	Kind: regional("sqs-queue", "sqs"), arns: "*",
	list: func(b *batch, in *place) {
		client := sqs.NewFromConfig(in.config)
		// Without a page size, SQS stops at 1,000 queues and sends no token.
		for _, page := range list(b, sqs.NewListQueuesPaginator(client, &sqs.ListQueuesInput{MaxResults: new(int32(1000))})) {
			for _, url := range page.QueueUrls {
				const created = sqstypes.QueueAttributeNameCreatedTimestamp
				input := &sqs.GetQueueAttributesInput{QueueUrl: &url, AttributeNames: []sqstypes.QueueAttributeName{created}}
				seconds, _ := strconv.ParseFloat(send(b, client.GetQueueAttributes, input).Attributes[string(created)], 64)
				// SQS lists a deleted queue for a minute. A queue's own policy may deny the call.
				if b.err == nil || b.forgive("AccessDenied", "AccessDeniedException") {
					in.add(&url, new(path.Base(url)), new(time.UnixMilli(int64(seconds*1000))))
				}
				b.err = ignoreGone(b.err)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, sqs.NewFromConfig(in.config).DeleteQueue, &sqs.DeleteQueueInput{QueueUrl: &r.Id})
	},
}

var topics = sweeper{
	Kind: regional("sns-topic", "sns"), arns: "*",
	list: func(b *batch, in *place) {
		for _, page := range list(b, sns.NewListTopicsPaginator(sns.NewFromConfig(in.config), nil)) {
			for _, topic := range page.Topics {
				id := sdk.ToString(topic.TopicArn)
				in.add(&id, new(id[strings.LastIndex(id, ":")+1:]), nil)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, sns.NewFromConfig(in.config).DeleteTopic, &sns.DeleteTopicInput{TopicArn: &r.Id})
	},
}
