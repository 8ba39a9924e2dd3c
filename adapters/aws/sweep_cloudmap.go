package aws

import (
	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/servicediscovery"
	"github.com/aws/aws-sdk-go-v2/service/servicediscovery/schemas"
	servicediscoverytypes "github.com/aws/aws-sdk-go-v2/service/servicediscovery/types"
	"github.com/aws/smithy-go/transport/http/protocol/awsjson"

	pb "github.com/purser/purser/proto/purser/v1"
)

// namespaces own hosted zones, which Route 53 does not delete.
var namespaces = sweeper{
	Kind: regional("cloud-map-namespace", "servicediscovery"), arns: "namespace service",
	list: func(b *batch, in *place) {
		client := cloudMap(in)
		for _, page := range list(b, servicediscovery.NewListNamespacesPaginator(client, nil)) {
			for _, n := range page.Namespaces {
				if owner := sdk.ToString(n.ResourceOwner); owner != "" && owner != in.id {
					continue // another account has shared it
				}
				if item := in.add(n.Id, n.Name, n.CreateDate); n.Properties != nil && n.Properties.DnsProperties != nil {
					own(item, "route53", n.Properties.DnsProperties.HostedZoneId)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client := cloudMap(in)
		within := []servicediscoverytypes.ServiceFilter{{Name: "NAMESPACE_ID", Values: []string{r.GetId()}}}
		for _, page := range list(b,
			servicediscovery.NewListServicesPaginator(client, &servicediscovery.ListServicesInput{Filters: within})) {
			for _, service := range page.Services {
				removeService(b, client, service.Id)
			}
		}
		send(b, client.DeleteNamespace, &servicediscovery.DeleteNamespaceInput{Id: &r.Id})
		b.forgive("DuplicateRequest") // the deletion is under way
	},
}

// cloudMap speaks JSON, which AWS and moto both serve. The SDK's default is CBOR.
func cloudMap(in *place) *servicediscovery.Client {
	return servicediscovery.NewFromConfig(in.config, func(o *servicediscovery.Options) {
		o.Protocol = awsjson.New11(schemas.Route53AutoNaming_v20170314)
	})
}

func removeService(b *batch, client *servicediscovery.Client, id *string) {
	for _, page := range list(b,
		servicediscovery.NewListInstancesPaginator(client, &servicediscovery.ListInstancesInput{ServiceId: id})) {
		for _, instance := range page.Instances {
			remove(b, client.DeregisterInstance,
				&servicediscovery.DeregisterInstanceInput{ServiceId: id, InstanceId: instance.Id})
			b.forgive("DuplicateRequest")
		}
	}
	remove(b, client.DeleteService, &servicediscovery.DeleteServiceInput{Id: id})
}
