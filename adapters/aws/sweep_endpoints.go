package aws

import (
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

var endpoints = sweeper{
	Kind: regional("vpc-endpoint", "ec2"), arns: "vpc-endpoint",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeVpcEndpointsInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewDescribeVpcEndpointsPaginator(in.ec2(), input)) {
			for _, e := range page.VpcEndpoints {
				if state := strings.ToLower(string(e.State)); state != "deleted" {
					in.add(e.VpcEndpointId, nameTag(e.Tags), e.CreationTimestamp).Removing = state == "deleting"
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		input := &ec2.DeleteVpcEndpointsInput{VpcEndpointIds: []string{r.GetId()}}
		noteUnsuccessful(b, send(b, in.ec2().DeleteVpcEndpoints, input).Unsuccessful)
	},
}

// noteUnsuccessful is for the calls that answer 200 and report a failure.
func noteUnsuccessful(b *batch, failed []ec2types.UnsuccessfulItem) {
	if len(failed) > 0 && failed[0].Error != nil {
		code, message := sdk.ToString(failed[0].Error.Code), sdk.ToString(failed[0].Error.Message)
		b.err = &account.Error{Class: account.Refused, Code: code, Message: tidy(code + ": " + message)}
	}
}

var endpointServices = sweeper{
	Kind: regional(account.KindEndpointService, "ec2"), arns: "vpc-endpoint-service vpc-endpoint-service-permission",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeVpcEndpointServiceConfigurationsInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewDescribeVpcEndpointServiceConfigurationsPaginator(in.ec2(), input)) {
			for _, s := range page.ServiceConfigurations {
				if s.ServiceState != ec2types.ServiceStateDeleted {
					in.add(s.ServiceId, nil, nil).Removing = s.ServiceState == ec2types.ServiceStateDeleting
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		despite(b, func() {
			input := &ec2.DeleteVpcEndpointServiceConfigurationsInput{ServiceIds: []string{r.GetId()}}
			noteUnsuccessful(b, send(b, in.ec2().DeleteVpcEndpointServiceConfigurations, input).Unsuccessful)
		}, func(b *batch) { rejectConnections(b, in.ec2(), r.GetId()) })
	},
}

func rejectConnections(b *batch, client *ec2.Client, service string) {
	ofService := &ec2.DescribeVpcEndpointConnectionsInput{Filters: filter("service-id", service), MaxResults: pageSize}
	for _, page := range list(b, ec2.NewDescribeVpcEndpointConnectionsPaginator(client, ofService)) {
		for _, c := range page.VpcEndpointConnections {
			if !strings.EqualFold(string(c.VpcEndpointState), string(ec2types.StateRejected)) {
				remove(b, client.RejectVpcEndpointConnections, &ec2.RejectVpcEndpointConnectionsInput{
					ServiceId: &service, VpcEndpointIds: []string{sdk.ToString(c.VpcEndpointId)},
				})
			}
		}
	}
}
