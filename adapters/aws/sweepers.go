package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/resourcegroupstaggingapi"
	"github.com/aws/aws-sdk-go-v2/service/resourcegroupstaggingapi/schemas"
	"github.com/aws/smithy-go/transport/http/protocol/awsjson"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// sweeper lists and removes one kind of resource.
type sweeper struct {
	account.Kind
	// arns has the resource types in the ARNs of the kind and of what goes with it. "*" is for an ARN with no type.
	arns string
	// optional says that some regions lack the listing's call.
	optional bool
	// list leaves out what is AWS's own, and what goes with another resource.
	list func(b *batch, in *place)
	// remove lifts what protects the resource. It may only start the removal, and is called until the listing is empty.
	remove func(b *batch, in *place, r *pb.AwsResource)
}

// sweepers is all that Purser cleans. The service control policy and the manual's list follow it.
var sweepers = []sweeper{
	users, oidcProviders, samlProviders,
	stacks, scalingGroups, eksClusters,
	functions, eventSourceMappings, layers, instanceSweeper, launchTemplates, launchConfigurations, keyPairs,
	recycleBinRules, recycledVolumes, recycledImages, recycledSnapshots, volumes, imageSweeper, snapshots,
	dbInstances, dbClusters, dbSnapshots, dbClusterSnapshots, dbBackups, dbSubnetGroups, dbParameterGroups,
	tables, tableBackups, queues, topics, secrets, parameters, repositories, fileSystems,
	endpointServices, loadBalancers, classicLoadBalancers, targetGroups,
	natGateways, endpoints, peerings, elasticIPs, networkInterfaces, internetGateways, egressGateways,
	securityGroups, subnets, routeTables, networkACLs, vpcs,
	buckets, directoryBuckets, namespaces, hostedZones, logGroups, keyAliases,
	kmsKeys, instanceProfiles, roles, groups, policies, mfaDevices, serverCertificates,
}

// Kinds returns each sweeper's kind, and the kind of the tagged resources that no sweeper knows.
func Kinds() (kinds []account.Kind) {
	for _, s := range sweepers {
		kinds = append(kinds, s.Kind)
	}
	return append(kinds, account.Kind{Name: account.KindOther, Service: "tag"})
}

func (*organization) Kinds() []account.Kind { return Kinds() }

// regional and global return a kind that is removed after these others.
func regional(name, service string, after ...string) account.Kind {
	return account.Kind{Name: name, Service: service, After: after}
}

func global(name, service string, stage account.Stage, after ...string) account.Kind {
	return account.Kind{Name: name, Service: service, Global: true, Stage: stage, After: after}
}

// place is one region of an account, as a sweeper sees it.
type place struct {
	*member
	config       sdk.Config
	region, kind string
	found        []*account.Item
}

func (m *member) at(region, kind string) *place {
	return &place{member: m, config: m.in(cmp.Or(region, globalRegion)), region: region, kind: kind}
}

// add notes a resource. name and created may be nil.
func (in *place) add(id, name *string, created *time.Time) *account.Item {
	r := &pb.AwsResource{Kind: in.kind, Region: in.region, Id: sdk.ToString(id), Name: sdk.ToString(name)}
	if created != nil && created.Unix() > 0 {
		r.CreateTime = fsm.Timestamp(*created)
	}
	in.found = append(in.found, &account.Item{AwsResource: r})
	return in.found[len(in.found)-1]
}

func own(item *account.Item, service string, id *string) {
	item.Members = append(item.Members, account.Reference{Service: service, ID: sdk.ToString(id)})
}

func sweeperOf(kind string) (sweeper, error) {
	if i := slices.IndexFunc(sweepers, func(s sweeper) bool { return s.Name == kind }); i >= 0 {
		return sweepers[i], nil
	}
	return sweeper{}, &account.Error{Class: account.Refused, Message: fmt.Sprintf("no sweeper has the kind %q", kind)}
}

func (m *member) List(ctx context.Context, region, kind string) ([]*account.Item, error) {
	b, in := &batch{ctx: ctx}, m.at(region, kind)
	if kind == account.KindOther {
		listUnknown(b, in)
		return in.found, b.err
	}
	s, err := sweeperOf(kind)
	if err != nil {
		return nil, err
	}
	if s.optional {
		in.config.Retryer = noRetries
	}
	if s.list(b, in); s.optional {
		b.forgive(notOffered...)
	}
	return in.found, b.err
}

func noRetries() sdk.Retryer { return sdk.NopRetryer{} }

func (m *member) Remove(ctx context.Context, r *pb.AwsResource) error {
	s, err := sweeperOf(r.GetKind())
	if err != nil {
		return err
	}
	b := &batch{ctx: ctx}
	s.remove(b, m.at(r.GetRegion(), r.GetKind()), r)
	return ignoreGone(b.err)
}

// listUnknown leaves the sweepers' kinds to their own listings, since this API shows a deleted resource for hours.
// For the same reason it leaves out what has lost its tags.
func listUnknown(b *batch, in *place) {
	client := resourcegroupstaggingapi.NewFromConfig(in.config, func(o *resourcegroupstaggingapi.Options) {
		o.Protocol = awsjson.New11(schemas.ResourceGroupsTaggingAPI_20170126) // as for cloudMap
	})
	input := &resourcegroupstaggingapi.GetResourcesInput{ResourcesPerPage: new(int32(100))}
	for _, page := range list(b, resourcegroupstaggingapi.NewGetResourcesPaginator(client, input)) {
		for _, r := range page.ResourceTagMappingList {
			if len(r.Tags) > 0 && !swept(sdk.ToString(r.ResourceARN)) {
				in.add(r.ResourceARN, nil, nil)
			}
		}
	}
}

func swept(text string) bool {
	parsed, err := arn.Parse(text)
	resourceType := strings.TrimPrefix(parsed.Resource, "/")
	if i := strings.IndexAny(resourceType, "/:"); i >= 0 {
		resourceType = resourceType[:i]
	} else {
		resourceType = "*" // the ARN of a bucket, a queue or a topic has only a name
	}
	return err == nil && slices.ContainsFunc(sweepers, func(s sweeper) bool {
		return s.Service == parsed.Service && slices.Contains(strings.Fields(s.arns), resourceType)
	})
}
