package aws

import (
	"github.com/aws/aws-sdk-go-v2/service/efs"
	efstypes "github.com/aws/aws-sdk-go-v2/service/efs/types"

	pb "github.com/purser/purser/proto/purser/v1"
)

const kindFileSystem = "efs-file-system"

var fileSystems = sweeper{
	Kind: regional(kindFileSystem, "elasticfilesystem"), arns: "file-system access-point",
	list: func(b *batch, in *place) {
		for _, page := range list(b, efs.NewDescribeFileSystemsPaginator(efs.NewFromConfig(in.config), nil)) {
			for _, f := range page.FileSystems {
				if f.LifeCycleState != efstypes.LifeCycleStateDeleted {
					in.add(f.FileSystemId, f.Name, f.CreationTime).Removing = f.LifeCycleState == efstypes.LifeCycleStateDeleting
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		client := efs.NewFromConfig(in.config)
		for _, page := range list(b,
			efs.NewDescribeMountTargetsPaginator(client, &efs.DescribeMountTargetsInput{FileSystemId: &r.Id})) {
			for _, target := range page.MountTargets {
				if target.LifeCycleState != efstypes.LifeCycleStateDeleting {
					remove(b, client.DeleteMountTarget, &efs.DeleteMountTargetInput{MountTargetId: target.MountTargetId})
				}
			}
		}
		despite(b, func() { send(b, client.DeleteFileSystem, &efs.DeleteFileSystemInput{FileSystemId: &r.Id}) },
			func(b *batch) {
				send(b, client.DeleteReplicationConfiguration, &efs.DeleteReplicationConfigurationInput{SourceFileSystemId: &r.Id})
			})
	},
}
