package aws

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	cloudformationtypes "github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

var stacks = sweeper{
	Kind: account.Kind{Name: account.KindStack, Service: "cloudformation", Stage: account.StageMakers},
	arns: "stack changeSet",
	list: func(b *batch, in *place) {
		client := cloudformation.NewFromConfig(in.config)
		for _, page := range list(b, cloudformation.NewDescribeStacksPaginator(client, nil)) {
			for _, stack := range page.Stacks {
				if stack.StackStatus != cloudformationtypes.StackStatusDeleteComplete {
					addStack(b, in, client, stack)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client, input := cloudformation.NewFromConfig(in.config), &cloudformation.DeleteStackInput{StackName: &r.Id}
		for _, stack := range send(b, client.DescribeStacks, &cloudformation.DescribeStacksInput{StackName: &r.Id}).Stacks {
			switch stack.StackStatus {
			case cloudformationtypes.StackStatusDeleteComplete:
				return
			case cloudformationtypes.StackStatusDeleteFailed: // the other sweepers take what it leaves
				input.DeletionMode = cloudformationtypes.DeletionModeForceDeleteStack
			}
		}
		despite(b, func() { send(b, client.DeleteStack, input) }, func(b *batch) {
			off := &cloudformation.UpdateTerminationProtectionInput{StackName: &r.Id, EnableTerminationProtection: new(false)}
			send(b, client.UpdateTerminationProtection, off)
		})
		if e := account.AsError(b.err); e.Code == "ValidationError" && strings.Contains(e.Message, "_IN_PROGRESS") {
			e.Busy = true
			b.err = &e
		}
	},
}

// servicesOfTypes has the services whose prefix is not the middle of their CloudFormation types, in lower case.
var servicesOfTypes = map[string]string{"EFS": "elasticfilesystem", "ElasticLoadBalancingV2": "elasticloadbalancing"}

func addStack(b *batch, in *place, client *cloudformation.Client, stack cloudformationtypes.Stack) {
	item := in.add(stack.StackId, stack.StackName, stack.CreationTime)
	item.Removing = stack.StackStatus == cloudformationtypes.StackStatusDeleteInProgress
	item.Deployed = in.deployed(b, stack)
	input := &cloudformation.ListStackResourcesInput{StackName: stack.StackId}
	var ids []string
	for _, page := range list(b, cloudformation.NewListStackResourcesPaginator(client, input)) {
		for _, r := range page.StackResourceSummaries {
			_, service, _ := strings.Cut(sdk.ToString(r.ResourceType), "::")
			service, _, _ = strings.Cut(service, "::")
			own(item, cmp.Or(servicesOfTypes[service], strings.ToLower(service)), r.PhysicalResourceId)
			ids = append(ids, sdk.ToString(r.PhysicalResourceId))
		}
	}
	if slices.Sort(ids); stack.StackStatus != cloudformationtypes.StackStatusCreateInProgress { // more are to come
		item.Digest = account.Digest(ids...)
	}
}

var stackSetStack = regexp.MustCompile(`^StackSet-(.+)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// deployed asks the management account, since a tenant can give a stack any name.
func (in *place) deployed(b *batch, stack cloudformationtypes.Stack) (found bool) {
	match := stackSetStack.FindStringSubmatch(sdk.ToString(stack.StackName))
	if match == nil || b.err != nil {
		return false
	}
	input := &cloudformation.ListStackInstancesInput{
		StackSetName: &match[1], StackInstanceAccount: &in.id, StackInstanceRegion: &in.region,
	}
	for _, page := range list(b, cloudformation.NewListStackInstancesPaginator(cloudformation.NewFromConfig(in.management),
		input)) {
		found = found || slices.ContainsFunc(page.Summaries, func(instance cloudformationtypes.StackInstanceSummary) bool {
			return compare(instance.StackId, stack.StackId) == 0
		})
	}
	if class := account.AsError(b.err).Class; class == account.Refused || class == account.Denied {
		b.err = nil // a person then reviews the stack
	}
	return found
}
