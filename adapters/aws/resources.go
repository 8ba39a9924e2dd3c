package aws

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (m *member) Resources(ctx context.Context, region string) (found account.Resources, err error) {
	b := &batch{ctx: ctx}
	if region != "" {
		found = m.regionalResources(b, region)
	} else {
		found = append(m.buckets(b), m.zones(b)...)
	}
	return found, b.err
}

func (m *member) Remove(ctx context.Context, r *pb.AwsResource) error {
	b := &batch{ctx: ctx}
	switch r.GetKind() {
	case account.KindUser:
		m.removeUser(b, &r.Name)
	case account.KindRole:
		m.removeRole(b, &r.Name)
	case account.KindOIDCProvider:
		send(b, m.iam.DeleteOpenIDConnectProvider, &iam.DeleteOpenIDConnectProviderInput{OpenIDConnectProviderArn: &r.Id})
	case account.KindSAMLProvider:
		send(b, m.iam.DeleteSAMLProvider, &iam.DeleteSAMLProviderInput{SAMLProviderArn: &r.Id})
	case account.KindInstance:
		terminate(b, m.ec2(r.GetRegion()), r.GetId())
	case account.KindVolume:
		send(b, m.ec2(r.GetRegion()).DeleteVolume, &ec2.DeleteVolumeInput{VolumeId: &r.Id})
	case account.KindImage:
		send(b, m.ec2(r.GetRegion()).DeregisterImage, &ec2.DeregisterImageInput{ImageId: &r.Id})
	case account.KindSnapshot:
		send(b, m.ec2(r.GetRegion()).DeleteSnapshot, &ec2.DeleteSnapshotInput{SnapshotId: &r.Id})
	case account.KindEndpointService:
		removeEndpointService(b, m.ec2(r.GetRegion()), r.GetId())
	case account.KindBucket:
		m.removeBucket(b, r)
	case account.KindHostedZone:
		m.removeZone(b, r)
	default:
		return fmt.Errorf("there is no resource of kind %q", r.GetKind())
	}
	return ignoreGone(b.err)
}
