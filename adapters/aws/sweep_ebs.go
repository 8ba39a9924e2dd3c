package aws

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// With a rule in place, a deletion only moves a volume, an image or a snapshot to the Recycle Bin.
var volumes = sweeper{
	Kind: regional(account.KindVolume, "ec2", account.KindInstance, account.KindRecycleBinRule), arns: "volume",
	list: func(b *batch, in *place) {
		input := &ec2.DescribeVolumesInput{MaxResults: pageSize, IncludeManagedResources: new(true)}
		for _, page := range list(b, ec2.NewDescribeVolumesPaginator(in.ec2(), input)) {
			for _, v := range page.Volumes {
				if v.State != ec2types.VolumeStateDeleted {
					in.add(v.VolumeId, nil, v.CreateTime).Removing = v.State == ec2types.VolumeStateDeleting
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().DeleteVolume, &ec2.DeleteVolumeInput{VolumeId: &r.Id})
	},
}

var imageSweeper = sweeper{
	Kind: regional(account.KindImage, "ec2", account.KindRecycleBinRule), arns: "image",
	list: func(b *batch, in *place) {
		owned := &ec2.DescribeImagesInput{Owners: []string{in.id}, IncludeDisabled: new(true), IncludeDeprecated: new(true)}
		for _, image := range images(b, in.ec2(), owned) {
			item := in.add(image.ImageId, image.Name, parseTime(time.RFC3339, image.CreationDate))
			for _, device := range image.BlockDeviceMappings {
				if device.Ebs != nil {
					own(item, "ec2", device.Ebs.SnapshotId)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		despite(b, func() { send(b, in.ec2().DeregisterImage, &ec2.DeregisterImageInput{ImageId: &r.Id}) }, func(b *batch) {
			input := &ec2.DisableImageDeregistrationProtectionInput{ImageId: &r.Id}
			send(b, in.ec2().DisableImageDeregistrationProtection, input)
		})
	},
}

var snapshots = sweeper{
	Kind: regional(account.KindSnapshot, "ec2", account.KindImage, account.KindRecycleBinRule), arns: "snapshot",
	list: func(b *batch, in *place) {
		owned := &ec2.DescribeSnapshotsInput{OwnerIds: []string{in.id}, Filters: filter("owner-id", in.id),
			MaxResults: pageSize}
		for _, page := range list(b, ec2.NewDescribeSnapshotsPaginator(in.ec2(), owned)) {
			for _, s := range page.Snapshots {
				in.add(s.SnapshotId, nil, s.StartTime)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		despite(b, func() { send(b, in.ec2().DeleteSnapshot, &ec2.DeleteSnapshotInput{SnapshotId: &r.Id}) },
			func(b *batch) { send(b, in.ec2().UnlockSnapshot, &ec2.UnlockSnapshotInput{SnapshotId: &r.Id}) })
	},
}
