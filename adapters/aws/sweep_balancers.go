package aws

import (
	classic "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

const kindLoadBalancer, kindClassicLoadBalancer = "load-balancer", "classic-load-balancer"

var loadBalancers = sweeper{
	Kind: regional(kindLoadBalancer, "elasticloadbalancing", account.KindEndpointService, kindEKSCluster),
	arns: "loadbalancer listener listener-rule",
	list: func(b *batch, in *place) {
		for _, page := range list(b, elb.NewDescribeLoadBalancersPaginator(elb.NewFromConfig(in.config), nil)) {
			for _, l := range page.LoadBalancers {
				in.add(l.LoadBalancerArn, l.LoadBalancerName, l.CreatedTime)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client := elb.NewFromConfig(in.config)
		despite(b, func() { send(b, client.DeleteLoadBalancer, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &r.Id}) },
			func(b *batch) {
				off := []elbtypes.LoadBalancerAttribute{{Key: new("deletion_protection.enabled"), Value: new("false")}}
				input := &elb.ModifyLoadBalancerAttributesInput{LoadBalancerArn: &r.Id, Attributes: off}
				send(b, client.ModifyLoadBalancerAttributes, input)
			})
	},
}

var targetGroups = sweeper{
	Kind: regional("target-group", "elasticloadbalancing", kindLoadBalancer, account.KindScalingGroup),
	arns: "targetgroup",
	list: func(b *batch, in *place) {
		for _, page := range list(b, elb.NewDescribeTargetGroupsPaginator(elb.NewFromConfig(in.config), nil)) {
			for _, g := range page.TargetGroups {
				in.add(g.TargetGroupArn, g.TargetGroupName, nil)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, elb.NewFromConfig(in.config).DeleteTargetGroup, &elb.DeleteTargetGroupInput{TargetGroupArn: &r.Id})
	},
}

var classicLoadBalancers = sweeper{
	Kind: regional(kindClassicLoadBalancer, "elasticloadbalancing", kindEKSCluster),
	list: func(b *batch, in *place) {
		for _, page := range list(b, classic.NewDescribeLoadBalancersPaginator(classic.NewFromConfig(in.config), nil)) {
			for _, l := range page.LoadBalancerDescriptions {
				in.add(l.LoadBalancerName, nil, l.CreatedTime)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		input := &classic.DeleteLoadBalancerInput{LoadBalancerName: &r.Id}
		send(b, classic.NewFromConfig(in.config).DeleteLoadBalancer, input)
	},
}
