package aws

import (
	"cmp"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

const kindEKSCluster = "eks-cluster"

var eksClusters = sweeper{
	Kind: account.Kind{Name: kindEKSCluster, Service: "eks", Stage: account.StageMakers, Respawns: true},
	arns: "cluster nodegroup fargateprofile addon access-entry podidentityassociation identityproviderconfig",
	list: func(b *batch, in *place) {
		client := eks.NewFromConfig(in.config)
		for _, page := range list(b, eks.NewListClustersPaginator(client, nil)) {
			for _, name := range page.Clusters {
				cluster := send(b, client.DescribeCluster, &eks.DescribeClusterInput{Name: &name}).Cluster
				if b.err = ignoreGone(b.err); cluster == nil {
					continue
				}
				item := in.add(&name, nil, cluster.CreatedAt)
				item.Removing = cluster.Status == ekstypes.ClusterStatusDeleting
				for _, group := range nodeGroups(b, client, &name) {
					for _, scaling := range cmp.Or(group.Resources, &ekstypes.NodegroupResources{}).AutoScalingGroups {
						own(item, "autoscaling", scaling.Name)
					}
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client := eks.NewFromConfig(in.config)
		for _, group := range nodeGroups(b, client, &r.Id) {
			if group.Status != ekstypes.NodegroupStatusDeleting {
				remove(b, client.DeleteNodegroup, &eks.DeleteNodegroupInput{ClusterName: &r.Id, NodegroupName: group.NodegroupName})
			}
		}
		// EKS deletes one profile at a time, and refuses the next as in use.
		for _, page := range list(b,
			eks.NewListFargateProfilesPaginator(client, &eks.ListFargateProfilesInput{ClusterName: &r.Id})) {
			for _, name := range page.FargateProfileNames {
				remove(b, client.DeleteFargateProfile,
					&eks.DeleteFargateProfileInput{ClusterName: &r.Id, FargateProfileName: &name})
			}
		}
		if cluster := send(b, client.DescribeCluster, &eks.DescribeClusterInput{Name: &r.Id}).Cluster; cluster != nil &&
			sdk.ToBool(cluster.DeletionProtection) {
			// The update takes a while, and the next round deletes the cluster.
			send(b, client.UpdateClusterConfig, &eks.UpdateClusterConfigInput{Name: &r.Id, DeletionProtection: new(false)})
			return
		}
		send(b, client.DeleteCluster, &eks.DeleteClusterInput{Name: &r.Id})
	},
}

func nodeGroups(b *batch, client *eks.Client, cluster *string) (found []*ekstypes.Nodegroup) {
	for _, page := range list(b, eks.NewListNodegroupsPaginator(client, &eks.ListNodegroupsInput{ClusterName: cluster})) {
		for _, name := range page.Nodegroups {
			group := send(b, client.DescribeNodegroup, &eks.DescribeNodegroupInput{ClusterName: cluster, NodegroupName: &name})
			if b.err = ignoreGone(b.err); group.Nodegroup != nil {
				found = append(found, group.Nodegroup)
			}
		}
	}
	b.err = ignoreGone(b.err)
	return found
}
