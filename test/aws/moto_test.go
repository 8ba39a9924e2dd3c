package aws

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/organizations"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	route53types "github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/purser/purser/adapters/aws"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/test/lab"
)

// connect returns the real adapter, which can reach only this endpoint.
func connect(t *testing.T, endpoint string) provisioning.Organization {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); lab.IsAWSSetting(entry) {
			t.Setenv(name, "")
		}
	}
	for _, entry := range lab.AWSEnv(endpoint) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	organization, err := aws.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return organization
}

func TestContractOnMoto(t *testing.T) {
	moto := lab.NewMoto(t)
	roots, err := organizations.NewFromConfig(moto.As(lab.MotoManagement)).ListRoots(t.Context(),
		&organizations.ListRootsInput{})
	if err != nil {
		t.Fatal(err)
	}
	runContract(t, backend{
		Organization: connect(t, moto.URL), management: lab.MotoManagement, root: *roots.Roots[0].Id, pass: func() {},
		moveIn: func(id string) error {
			ctx, config := t.Context(), moto.As(id)
			return errors.Join(addIdentities(ctx, config), addCompute(ctx, config), addZone(ctx, config),
				lab.FillBucket(ctx, config, "tenant"))
		},
	})
}

func errOf[T any](_ T, err error) error { return err }

// addIdentities hangs on each what keeps IAM from deleting it.
func addIdentities(ctx context.Context, config sdk.Config) error {
	const policy = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"*","Resource":"*"}]}`
	const trust = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole",` +
		`"Principal":{"Service":"ec2.amazonaws.com"}}]}`
	c, name, readOnly := iam.NewFromConfig(config), new("tenant"), new("arn:aws:iam::aws:policy/ReadOnlyAccess")
	return errors.Join(
		errOf(c.CreateLoginProfile(ctx, &iam.CreateLoginProfileInput{UserName: new("admin"), Password: new("not-a-secret")})),
		errOf(c.CreateUser(ctx, &iam.CreateUserInput{UserName: name})),
		errOf(c.CreateAccessKey(ctx, &iam.CreateAccessKeyInput{UserName: name})),
		errOf(c.PutUserPolicy(ctx, &iam.PutUserPolicyInput{UserName: name, PolicyName: name, PolicyDocument: new(policy)})),
		errOf(c.AttachUserPolicy(ctx, &iam.AttachUserPolicyInput{UserName: name, PolicyArn: readOnly})),
		errOf(c.CreateGroup(ctx, &iam.CreateGroupInput{GroupName: name})),
		errOf(c.AddUserToGroup(ctx, &iam.AddUserToGroupInput{GroupName: name, UserName: name})),
		errOf(c.CreateRole(ctx, &iam.CreateRoleInput{RoleName: name, AssumeRolePolicyDocument: new(trust)})),
		errOf(c.PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: name, PolicyName: name, PolicyDocument: new(policy)})),
		errOf(c.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: name, PolicyArn: readOnly})),
		errOf(c.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: name})),
		errOf(c.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: name, RoleName: name})),
		errOf(c.CreateServiceLinkedRole(ctx,
			&iam.CreateServiceLinkedRoleInput{AWSServiceName: new("autoscaling.amazonaws.com")})),
		errOf(c.CreateOpenIDConnectProvider(ctx, &iam.CreateOpenIDConnectProviderInput{Url: new("https://oidc.example.com"),
			ThumbprintList: []string{strings.Repeat("a", 40)}})),
		errOf(c.CreateSAMLProvider(ctx,
			&iam.CreateSAMLProviderInput{Name: name, SAMLMetadataDocument: new(strings.Repeat("a", 1024))})),
	)
}

func addCompute(ctx context.Context, config sdk.Config) error {
	c, one := ec2.NewFromConfig(config), new(int32(1))
	images, imagesErr := c.DescribeImages(ctx, &ec2.DescribeImagesInput{Owners: []string{"amazon"}})
	volume, volumeErr := c.CreateVolume(ctx, &ec2.CreateVolumeInput{AvailabilityZone: new(region + "a"), Size: one})
	subnets, subnetsErr := c.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{})
	if err := errors.Join(imagesErr, volumeErr, subnetsErr); err != nil {
		return err
	}
	run, runErr := c.RunInstances(ctx, &ec2.RunInstancesInput{ImageId: images.Images[0].ImageId,
		InstanceType: ec2types.InstanceTypeT3Nano, MinCount: one, MaxCount: one, DisableApiTermination: new(true)})
	balancer, balancerErr := addLoadBalancer(ctx, config, *subnets.Subnets[0].SubnetId)
	if err := errors.Join(runErr, balancerErr); err != nil {
		return err
	}
	return errors.Join(
		errOf(c.CreateSnapshot(ctx, &ec2.CreateSnapshotInput{VolumeId: volume.VolumeId})),
		errOf(c.CreateImage(ctx, &ec2.CreateImageInput{InstanceId: run.Instances[0].InstanceId, Name: new("tenant")})),
		errOf(c.CreateVpcEndpointServiceConfiguration(ctx,
			&ec2.CreateVpcEndpointServiceConfigurationInput{NetworkLoadBalancerArns: []string{balancer}})),
	)
}

// addLoadBalancer spares the module one more SDK client. moto reads only the key's id from a signature.
func addLoadBalancer(ctx context.Context, config sdk.Config, subnet string) (string, error) {
	key, err := config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", err
	}
	form := url.Values{"Action": {"CreateLoadBalancer"}, "Version": {"2015-12-01"}, "Name": {"tenant"},
		"Type": {"network"}, "Subnets.member.1": {subnet}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, *config.BaseEndpoint,
		strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization",
		fmt.Sprintf(
			"AWS4-HMAC-SHA256 Credential=%s/20300101/%s/elasticloadbalancing/aws4_request, SignedHeaders=host, Signature=0",
			key.AccessKeyID, region))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	var answer struct {
		ARN string `xml:"CreateLoadBalancerResult>LoadBalancers>member>LoadBalancerArn"`
	}
	err = errors.Join(xml.NewDecoder(response.Body).Decode(&answer), response.Body.Close())
	return answer.ARN, err
}

// addZone has more records than one page, and than one batch.
func addZone(ctx context.Context, config sdk.Config) error {
	c := route53.NewFromConfig(config)
	zone, err := c.CreateHostedZone(ctx, &route53.CreateHostedZoneInput{Name: new("tenant.example.com"),
		CallerReference: new("tenant")})
	if err != nil {
		return err
	}
	batch := &route53types.ChangeBatch{}
	for i := range 310 {
		batch.Changes = append(batch.Changes, route53types.Change{Action: route53types.ChangeActionCreate,
			ResourceRecordSet: &route53types.ResourceRecordSet{
				Name: new(fmt.Sprintf("h%d.tenant.example.com.", i)), Type: route53types.RRTypeA, TTL: new(int64(60)),
				ResourceRecords: []route53types.ResourceRecord{{Value: new("192.0.2.1")}},
			}})
	}
	return errOf(c.ChangeResourceRecordSets(ctx, &route53.ChangeResourceRecordSetsInput{HostedZoneId: zone.HostedZone.Id,
		ChangeBatch: batch}))
}
