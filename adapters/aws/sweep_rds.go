package aws

import (
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/rds"

	pb "github.com/purser/purser/proto/purser/v1"
)

// A final snapshot or a retained backup would leave the tenant's data to the next one.

const kindDBInstance, kindDBCluster = "rds-instance", "rds-cluster"

func (in *place) rds() *rds.Client { return rds.NewFromConfig(in.config) }

var dbInstances = sweeper{
	Kind: regional(kindDBInstance, "rds"), arns: "db",
	list: func(b *batch, in *place) {
		for _, page := range list(b, rds.NewDescribeDBInstancesPaginator(in.rds(), nil)) {
			for _, db := range page.DBInstances {
				item := in.add(db.DBInstanceIdentifier, nil, db.InstanceCreateTime)
				item.Removing = sdk.ToString(db.DBInstanceStatus) == "deleting"
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		despite(b, func() {
			send(b, in.rds().DeleteDBInstance, &rds.DeleteDBInstanceInput{
				DBInstanceIdentifier: &r.Id, SkipFinalSnapshot: new(true), DeleteAutomatedBackups: new(true),
			})
		}, func(b *batch) {
			send(b, in.rds().ModifyDBInstance, &rds.ModifyDBInstanceInput{
				DBInstanceIdentifier: &r.Id, DeletionProtection: new(false), ApplyImmediately: new(true),
			})
		})
	},
}

var dbClusters = sweeper{
	Kind: regional(kindDBCluster, "rds", kindDBInstance), arns: "cluster cluster-endpoint",
	list: func(b *batch, in *place) {
		for _, page := range list(b, rds.NewDescribeDBClustersPaginator(in.rds(), nil)) {
			for _, c := range page.DBClusters {
				item := in.add(c.DBClusterIdentifier, nil, c.ClusterCreateTime)
				item.Removing = sdk.ToString(c.Status) == "deleting"
				for _, member := range c.DBClusterMembers {
					own(item, "rds", member.DBInstanceIdentifier)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		despite(b, func() {
			send(b, in.rds().DeleteDBCluster, &rds.DeleteDBClusterInput{
				DBClusterIdentifier: &r.Id, SkipFinalSnapshot: new(true), DeleteAutomatedBackups: new(true),
			})
		}, func(b *batch) {
			send(b, in.rds().ModifyDBCluster, &rds.ModifyDBClusterInput{
				DBClusterIdentifier: &r.Id, DeletionProtection: new(false), ApplyImmediately: new(true),
			})
		})
	},
}

// Automated snapshots go with their database, or with its retained backup.
var manual = new("manual")

var dbSnapshots = sweeper{
	Kind: regional("rds-snapshot", "rds"), arns: "snapshot",
	list: func(b *batch, in *place) {
		input := &rds.DescribeDBSnapshotsInput{SnapshotType: manual}
		for _, page := range list(b, rds.NewDescribeDBSnapshotsPaginator(in.rds(), input)) {
			for _, s := range page.DBSnapshots {
				in.add(s.DBSnapshotIdentifier, nil, s.SnapshotCreateTime).Removing = sdk.ToString(s.Status) == "deleting"
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.rds().DeleteDBSnapshot, &rds.DeleteDBSnapshotInput{DBSnapshotIdentifier: &r.Id})
	},
}

var dbClusterSnapshots = sweeper{
	Kind: regional("rds-cluster-snapshot", "rds", kindDBCluster, "rds-retained-backup"), arns: "cluster-snapshot",
	list: func(b *batch, in *place) {
		live := map[string]bool{}
		for _, page := range list(b, rds.NewDescribeDBClustersPaginator(in.rds(), nil)) {
			for _, c := range page.DBClusters {
				live[sdk.ToString(c.DBClusterIdentifier)] = true
			}
		}
		for _, page := range list(b, rds.NewDescribeDBClusterSnapshotsPaginator(in.rds(), nil)) {
			for _, s := range page.DBClusterSnapshots {
				// An automated one that outlives its cluster still has the tenant's data.
				if sdk.ToString(s.SnapshotType) != *manual && live[sdk.ToString(s.DBClusterIdentifier)] {
					continue
				}
				in.add(s.DBClusterSnapshotIdentifier, nil, s.SnapshotCreateTime).Removing = sdk.ToString(s.Status) == "deleting"
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.rds().DeleteDBClusterSnapshot, &rds.DeleteDBClusterSnapshotInput{DBClusterSnapshotIdentifier: &r.Id})
	},
}

// dbBackups are those that a tenant kept when it deleted a database.
var dbBackups = sweeper{
	Kind: regional("rds-retained-backup", "rds"), arns: "auto-backup cluster-auto-backup", optional: true,
	list: func(b *batch, in *place) {
		for _, page := range list(b, rds.NewDescribeDBInstanceAutomatedBackupsPaginator(in.rds(), nil)) {
			for _, backup := range page.DBInstanceAutomatedBackups {
				if sdk.ToString(backup.Status) == "retained" {
					in.add(backup.DbiResourceId, backup.DBInstanceIdentifier, backup.InstanceCreateTime)
				}
			}
		}
		for _, page := range list(b, rds.NewDescribeDBClusterAutomatedBackupsPaginator(in.rds(), nil)) {
			for _, backup := range page.DBClusterAutomatedBackups {
				if sdk.ToString(backup.Status) == "retained" {
					in.add(backup.DbClusterResourceId, backup.DBClusterIdentifier, backup.ClusterCreateTime)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		if strings.HasPrefix(r.GetId(), "cluster-") {
			input := &rds.DeleteDBClusterAutomatedBackupInput{DbClusterResourceId: &r.Id}
			send(b, in.rds().DeleteDBClusterAutomatedBackup, input)
		} else {
			send(b, in.rds().DeleteDBInstanceAutomatedBackup, &rds.DeleteDBInstanceAutomatedBackupInput{DbiResourceId: &r.Id})
		}
	},
}

var dbSubnetGroups = sweeper{
	Kind: regional("rds-subnet-group", "rds", kindDBInstance, kindDBCluster), arns: "subgrp",
	list: func(b *batch, in *place) {
		for _, page := range list(b, rds.NewDescribeDBSubnetGroupsPaginator(in.rds(), nil)) {
			for _, group := range page.DBSubnetGroups {
				if sdk.ToString(group.DBSubnetGroupName) != "default" {
					in.add(group.DBSubnetGroupName, nil, nil)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.rds().DeleteDBSubnetGroup, &rds.DeleteDBSubnetGroupInput{DBSubnetGroupName: &r.Id})
	},
}

var dbParameterGroups = sweeper{
	Kind: regional("rds-parameter-group", "rds", kindDBInstance, kindDBCluster), arns: "pg",
	list: func(b *batch, in *place) {
		for _, page := range list(b, rds.NewDescribeDBParameterGroupsPaginator(in.rds(), nil)) {
			for _, group := range page.DBParameterGroups {
				if !strings.HasPrefix(sdk.ToString(group.DBParameterGroupName), "default.") { // no user's name has a dot
					in.add(group.DBParameterGroupName, nil, nil)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.rds().DeleteDBParameterGroup, &rds.DeleteDBParameterGroupInput{DBParameterGroupName: &r.Id})
	},
}
