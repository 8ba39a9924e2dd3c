package aws

import (
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	kmstypes "github.com/aws/aws-sdk-go-v2/service/kms/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// kmsKeys can only be scheduled for deletion. They go last, since other resources are encrypted with them.
var kmsKeys = sweeper{
	Kind: account.Kind{Name: "kms-key", Service: "kms", Stage: account.StageLast}, arns: "key",
	list: func(b *batch, in *place) {
		client := kms.NewFromConfig(in.config)
		for _, page := range list(b, kms.NewListKeysPaginator(client, nil)) {
			for _, listed := range page.Keys {
				switch key := send(b, client.DescribeKey, &kms.DescribeKeyInput{KeyId: listed.KeyId}).KeyMetadata; {
				case b.forgive("AccessDeniedException"): // the key's own policy shuts Purser out
					in.add(listed.KeyId, nil, nil)
				case key == nil || key.KeyManager == kmstypes.KeyManagerTypeAws:
				case key.KeyState != kmstypes.KeyStatePendingDeletion && key.KeyState != kmstypes.KeyStatePendingReplicaDeletion:
					in.add(listed.KeyId, nil, key.CreationDate)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		const fewestDays = 7
		input := &kms.ScheduleKeyDeletionInput{KeyId: &r.Id, PendingWindowInDays: new(int32(fewestDays))}
		send(b, kms.NewFromConfig(in.config).ScheduleKeyDeletion, input)
		b.forgive("KMSInvalidStateException") // it is scheduled already, or the next listing shows it again
	},
}

var keyAliases = sweeper{
	Kind: regional("kms-alias", "kms"), arns: "alias",
	list: func(b *batch, in *place) {
		for _, page := range list(b, kms.NewListAliasesPaginator(kms.NewFromConfig(in.config), nil)) {
			for _, alias := range page.Aliases {
				if !strings.HasPrefix(sdk.ToString(alias.AliasName), "alias/aws/") {
					own(in.add(alias.AliasName, nil, alias.CreationDate), "kms", alias.TargetKeyId)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, kms.NewFromConfig(in.config).DeleteAlias, &kms.DeleteAliasInput{AliasName: &r.Id})
	},
}
