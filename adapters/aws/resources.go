package aws

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (m *member) Resources(ctx context.Context, region string) (account.Resources, error) {
	if region != "" {
		return m.regionalResources(ctx, region)
	}
	b := &batch{ctx: ctx}
	found := append(m.buckets(b), m.zones(b)...)
	return found, b.err
}

func (m *member) Remove(ctx context.Context, r *pb.AwsResource) error {
	return ignoreGone(m.remove(ctx, r))
}

func (m *member) remove(ctx context.Context, r *pb.AwsResource) error {
	switch r.GetKind() {
	case account.KindUser:
		return m.removeUser(ctx, &r.Name)
	case account.KindRole:
		return m.removeRole(ctx, &r.Name)
	case account.KindOIDCProvider:
		input := &iam.DeleteOpenIDConnectProviderInput{OpenIDConnectProviderArn: &r.Id}
		return errOf(m.iam.DeleteOpenIDConnectProvider(ctx, input))
	case account.KindSAMLProvider:
		return errOf(m.iam.DeleteSAMLProvider(ctx, &iam.DeleteSAMLProviderInput{SAMLProviderArn: &r.Id}))
	case account.KindInstance:
		return terminate(ctx, m.ec2(r.GetRegion()), r.GetId())
	case account.KindVolume:
		return errOf(m.ec2(r.GetRegion()).DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &r.Id}))
	case account.KindImage:
		return errOf(m.ec2(r.GetRegion()).DeregisterImage(ctx, &ec2.DeregisterImageInput{ImageId: &r.Id}))
	case account.KindSnapshot:
		return errOf(m.ec2(r.GetRegion()).DeleteSnapshot(ctx, &ec2.DeleteSnapshotInput{SnapshotId: &r.Id}))
	case account.KindEndpointService:
		return removeEndpointService(ctx, m.ec2(r.GetRegion()), r.GetId())
	case account.KindBucket:
		return m.removeBucket(ctx, r)
	case account.KindHostedZone:
		return m.removeZone(ctx, r)
	}
	return fmt.Errorf("there is no resource of kind %q", r.GetKind())
}
