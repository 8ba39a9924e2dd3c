package aws

import (
	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/rbin"
	rbintypes "github.com/aws/aws-sdk-go-v2/service/rbin/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Nothing can be deleted from the Recycle Bin. So these sweepers restore each item, and its own sweeper then judges it.

var recycleBinRules = sweeper{
	Kind: regional(account.KindRecycleBinRule, "rbin"), arns: "rule", optional: true,
	list: func(b *batch, in *place) {
		for _, of := range rbintypes.ResourceType("").Values() {
			input := &rbin.ListRulesInput{ResourceType: of}
			for _, page := range list(b, rbin.NewListRulesPaginator(rbin.NewFromConfig(in.config), input)) {
				for _, rule := range page.Rules {
					in.add(rule.Identifier, nil, nil)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, rbin.NewFromConfig(in.config).DeleteRule, &rbin.DeleteRuleInput{Identifier: &r.Id})
	},
}

func recycled(name string, after ...string) account.Kind {
	return account.Kind{Name: name, Service: "ec2", After: append(after, account.KindRecycleBinRule), Recycled: true}
}

var recycledVolumes = sweeper{
	Kind: recycled("recycled-volume"), optional: true,
	list: func(b *batch, in *place) {
		for input := (&ec2.ListVolumesInRecycleBinInput{MaxResults: pageSize}); ; {
			page := send(b, in.ec2().ListVolumesInRecycleBin, input)
			for _, v := range page.Volumes {
				in.add(v.VolumeId, nil, v.CreateTime)
			}
			if input.NextToken = page.NextToken; sdk.ToString(page.NextToken) == "" {
				return
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().RestoreVolumeFromRecycleBin, &ec2.RestoreVolumeFromRecycleBinInput{VolumeId: &r.Id})
	},
}

var recycledImages = sweeper{
	Kind: recycled("recycled-image", "recycled-snapshot"), optional: true,
	list: func(b *batch, in *place) {
		input := &ec2.ListImagesInRecycleBinInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewListImagesInRecycleBinPaginator(in.ec2(), input)) {
			for _, image := range page.Images {
				in.add(image.ImageId, image.Name, nil).ChangeTime = sdk.ToTime(image.RecycleBinEnterTime)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().RestoreImageFromRecycleBin, &ec2.RestoreImageFromRecycleBinInput{ImageId: &r.Id})
	},
}

var recycledSnapshots = sweeper{
	Kind: recycled("recycled-snapshot"), optional: true,
	list: func(b *batch, in *place) {
		input := &ec2.ListSnapshotsInRecycleBinInput{MaxResults: pageSize}
		for _, page := range list(b, ec2.NewListSnapshotsInRecycleBinPaginator(in.ec2(), input)) {
			for _, s := range page.Snapshots {
				in.add(s.SnapshotId, nil, nil).ChangeTime = sdk.ToTime(s.RecycleBinEnterTime)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.ec2().RestoreSnapshotFromRecycleBin, &ec2.RestoreSnapshotFromRecycleBinInput{SnapshotId: &r.Id})
	},
}
