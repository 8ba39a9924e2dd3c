package aws

import (
	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	pb "github.com/purser/purser/proto/purser/v1"
)

var secrets = sweeper{
	Kind: regional("secret", "secretsmanager", kindDBInstance, kindDBCluster), arns: "secret",
	list: func(b *batch, in *place) {
		// The next tenant could restore a secret whose deletion is only scheduled.
		input := &secretsmanager.ListSecretsInput{IncludePlannedDeletion: new(true)}
		for _, page := range list(b, secretsmanager.NewListSecretsPaginator(secretsmanager.NewFromConfig(in.config), input)) {
			for _, s := range page.SecretList {
				if primary := sdk.ToString(s.PrimaryRegion); primary == "" || primary == in.region { // a replica goes with it
					in.add(s.ARN, s.Name, s.CreatedDate)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client := secretsmanager.NewFromConfig(in.config)
		despite(b, func() {
			send(b, client.DeleteSecret,
				&secretsmanager.DeleteSecretInput{SecretId: &r.Id, ForceDeleteWithoutRecovery: new(true)})
		}, func(b *batch) {
			replicas := &secretsmanager.RemoveRegionsFromReplicationInput{SecretId: &r.Id}
			for _, replica := range send(b, client.DescribeSecret,
				&secretsmanager.DescribeSecretInput{SecretId: &r.Id}).ReplicationStatus {
				replicas.RemoveReplicaRegions = append(replicas.RemoveReplicaRegions, sdk.ToString(replica.Region))
			}
			if len(replicas.RemoveReplicaRegions) > 0 {
				send(b, client.RemoveRegionsFromReplication, replicas)
			}
			send(b, client.RestoreSecret, &secretsmanager.RestoreSecretInput{SecretId: &r.Id})
		})
	},
}

var parameters = sweeper{
	Kind: regional("ssm-parameter", "ssm"), arns: "parameter",
	list: func(b *batch, in *place) {
		input := &ssm.DescribeParametersInput{MaxResults: new(int32(50))}
		for _, page := range list(b, ssm.NewDescribeParametersPaginator(ssm.NewFromConfig(in.config), input)) {
			for _, p := range page.Parameters {
				item := in.add(p.Name, nil, nil)
				if item.ChangeTime = sdk.ToTime(p.LastModifiedDate); p.Version == 1 {
					item.Unchanged = true
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, ssm.NewFromConfig(in.config).DeleteParameter, &ssm.DeleteParameterInput{Name: &r.Id})
	},
}
