package aws

import (
	"fmt"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

const kindFunction = "lambda-function"

var functions = sweeper{
	Kind: account.Kind{Name: kindFunction, Service: "lambda", Owns: true}, arns: "function",
	list: func(b *batch, in *place) {
		for _, page := range list(b, lambda.NewListFunctionsPaginator(lambda.NewFromConfig(in.config), nil)) {
			for _, f := range page.Functions {
				item := in.add(f.FunctionName, nil, nil)
				item.ChangeTime = sdk.ToTime(parseTime(lambdaTime, f.LastModified))
				own(item, "logs", new("/aws/lambda/"+item.GetId()))
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, lambda.NewFromConfig(in.config).DeleteFunction, &lambda.DeleteFunctionInput{FunctionName: &r.Id})
	},
}

const lambdaTime = "2006-01-02T15:04:05.999Z0700"

// eventSourceMappings outlive their functions.
var eventSourceMappings = sweeper{
	Kind: regional("lambda-event-source", "lambda"), arns: "event-source-mapping",
	list: func(b *batch, in *place) {
		for _, page := range list(b, lambda.NewListEventSourceMappingsPaginator(lambda.NewFromConfig(in.config), nil)) {
			for _, m := range page.EventSourceMappings {
				item := in.add(m.UUID, nil, nil)
				item.ChangeTime, item.Removing = sdk.ToTime(m.LastModified), sdk.ToString(m.State) == "Deleting"
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		input := &lambda.DeleteEventSourceMappingInput{UUID: &r.Id}
		send(b, lambda.NewFromConfig(in.config).DeleteEventSourceMapping, input)
	},
}

var layers = sweeper{
	Kind: regional("lambda-layer-version", "lambda"), arns: "layer",
	list: func(b *batch, in *place) {
		client := lambda.NewFromConfig(in.config)
		for _, page := range list(b, lambda.NewListLayersPaginator(client, nil)) {
			for _, layer := range page.Layers {
				input := &lambda.ListLayerVersionsInput{LayerName: layer.LayerName}
				for _, versions := range list(b, lambda.NewListLayerVersionsPaginator(client, input)) {
					for _, v := range versions.LayerVersions {
						name := fmt.Sprintf("%s:%d", sdk.ToString(layer.LayerName), v.Version)
						in.add(v.LayerVersionArn, &name, parseTime(lambdaTime, v.CreatedDate))
					}
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		name, number, _ := strings.Cut(r.GetName(), ":")
		version, _ := strconv.ParseInt(number, 10, 64) // the listing has written it
		input := &lambda.DeleteLayerVersionInput{LayerName: &name, VersionNumber: &version}
		send(b, lambda.NewFromConfig(in.config).DeleteLayerVersion, input)
	},
}
