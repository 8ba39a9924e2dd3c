package aws

import (
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	pb "github.com/purser/purser/proto/purser/v1"
)

var tables = sweeper{
	Kind: regional("dynamodb-table", "dynamodb"), arns: "table",
	list: func(b *batch, in *place) {
		client := dynamodb.NewFromConfig(in.config)
		for _, page := range list(b, dynamodb.NewListTablesPaginator(client, nil)) {
			for _, name := range page.TableNames {
				table := send(b, client.DescribeTable, &dynamodb.DescribeTableInput{TableName: &name}).Table
				if b.err = ignoreGone(b.err); table != nil {
					in.add(&name, nil, table.CreationDateTime).Removing = table.TableStatus == dynamodbtypes.TableStatusDeleting
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client := dynamodb.NewFromConfig(in.config)
		// With point-in-time recovery, AWS would keep a backup of the deleted table for 35 days.
		send(&batch{ctx: b.ctx}, client.UpdateContinuousBackups, &dynamodb.UpdateContinuousBackupsInput{
			TableName: &r.Id,
			PointInTimeRecoverySpecification: &dynamodbtypes.PointInTimeRecoverySpecification{
				PointInTimeRecoveryEnabled: new(false)},
		})
		despite(b, func() { send(b, client.DeleteTable, &dynamodb.DeleteTableInput{TableName: &r.Id}) }, func(b *batch) {
			send(b, client.UpdateTable, &dynamodb.UpdateTableInput{TableName: &r.Id, DeletionProtectionEnabled: new(false)})
		})
	},
}

var tableBackups = sweeper{
	Kind: regional("dynamodb-backup", "dynamodb"),
	list: func(b *batch, in *place) {
		for input := (&dynamodb.ListBackupsInput{BackupType: dynamodbtypes.BackupTypeFilterUser}); ; {
			page := send(b, dynamodb.NewFromConfig(in.config).ListBackups, input)
			for _, backup := range page.BackupSummaries {
				if backup.BackupStatus != dynamodbtypes.BackupStatusDeleted {
					in.add(backup.BackupArn, backup.BackupName, backup.BackupCreationDateTime)
				}
			}
			if input.ExclusiveStartBackupArn = page.LastEvaluatedBackupArn; page.LastEvaluatedBackupArn == nil {
				return
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, dynamodb.NewFromConfig(in.config).DeleteBackup, &dynamodb.DeleteBackupInput{BackupArn: &r.Id})
	},
}
