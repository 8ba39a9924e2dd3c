package lab

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/organizations"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

const (
	motoVersion = "5.1"
	// MotoManagement is the account that moto takes unknown credentials for.
	MotoManagement = "123456789012"
	// MotoRegion is the one region that tests use, since each costs moto time.
	MotoRegion = "us-east-1"
	// deadEnd is where a program with no moto would send its calls to AWS.
	deadEnd = "http://127.0.0.1:1"
)

// AWSEnv returns the settings that keep the SDK on one loopback endpoint, with dummy credentials.
func AWSEnv(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_REGION=" + MotoRegion,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// IsAWSSetting reports whether an entry of the environment is one of the SDK's.
func IsAWSSetting(entry string) bool { return strings.HasPrefix(entry, "AWS_") }

// Moto is a stand-in for AWS on loopback, with an organisation.
type Moto struct {
	URL     string
	process *Process
}

// StartMoto writes moto's log into dir. After an error, nothing is left running.
func StartMoto(ctx context.Context, dir string) (*Moto, error) {
	program, err := Find(ctx, "moto_server", "moto="+motoVersion)
	if err != nil {
		return nil, err
	}
	ports, err := FreePorts(1)
	if err != nil {
		return nil, err
	}
	m := &Moto{URL: fmt.Sprintf("http://127.0.0.1:%d", ports[0])}
	m.process, err = spawn(filepath.Join(dir, "moto.log"), []string{"MOTO_IAM_LOAD_MANAGED_POLICIES=true"},
		program, "-H", "127.0.0.1", "-p", strconv.Itoa(ports[0]))
	if err == nil {
		err = m.process.Until(ctx, func() error { return m.Reset(ctx) })
	}
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

// Stop kills moto. m may be nil.
func (m *Moto) Stop() {
	if m != nil {
		m.process.Kill()
	}
}

// Reset leaves an organisation that has only its management account.
func (m *Moto) Reset(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL+"/moto-api/reset", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		err = response.Body.Close()
	}
	if err == nil {
		client := organizations.NewFromConfig(m.As(MotoManagement))
		_, err = client.CreateOrganization(ctx, &organizations.CreateOrganizationInput{})
	}
	return err
}

// WithKey returns the SDK's config for an access key. It reads no setting of the machine's.
func (m *Moto) WithKey(id, secret string) aws.Config {
	key := credentials.NewStaticCredentialsProvider(id, secret, "")
	return aws.Config{Region: MotoRegion, BaseEndpoint: &m.URL, Credentials: key}
}

// As returns the SDK's config for any account, since moto lets anyone assume any role.
func (m *Moto) As(accountID string) aws.Config {
	config := m.WithKey("dummy", "dummy")
	if accountID != MotoManagement {
		role := "arn:aws:iam::" + accountID + ":role/lab"
		config.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(config), role))
	}
	return config
}

// FillBucket makes a bucket with two versions of one object, and a deleted one.
func FillBucket(ctx context.Context, config aws.Config, name string) error {
	client := s3.NewFromConfig(config)
	_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name})
	if err == nil {
		on := &s3types.VersioningConfiguration{Status: "Enabled"}
		_, err = client.PutBucketVersioning(ctx, &s3.PutBucketVersioningInput{Bucket: &name, VersioningConfiguration: on})
	}
	for _, key := range []string{"report", "report", "a b+c/ü%20&<"} {
		if err == nil {
			_, err = client.PutObject(ctx, &s3.PutObjectInput{Bucket: &name, Key: &key, Body: strings.NewReader("tenant data")})
		}
	}
	if err == nil {
		_, err = client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &name, Key: new("report")})
	}
	return err
}

// Buckets returns the names of an account's buckets.
func Buckets(ctx context.Context, config aws.Config) (names []string, err error) {
	out, err := s3.NewFromConfig(config).ListBuckets(ctx, &s3.ListBucketsInput{})
	for i := 0; err == nil && i < len(out.Buckets); i++ {
		names = append(names, aws.ToString(out.Buckets[i].Name))
	}
	return names, err
}

// AccessKeys returns the ids of all users' keys. A deleted key still works on moto, so only this shows that it is gone.
func AccessKeys(ctx context.Context, config aws.Config) (ids []string, err error) {
	client := iam.NewFromConfig(config)
	users, err := client.ListUsers(ctx, &iam.ListUsersInput{})
	if err != nil {
		return nil, err
	}
	for _, user := range users.Users {
		keys, err := client.ListAccessKeys(ctx, &iam.ListAccessKeysInput{UserName: user.UserName})
		if err != nil {
			return nil, err
		}
		for _, key := range keys.AccessKeyMetadata {
			ids = append(ids, aws.ToString(key.AccessKeyId))
		}
	}
	return ids, nil
}

// Caller returns the account that a config's credentials belong to.
func Caller(ctx context.Context, config aws.Config) (string, error) {
	out, err := sts.NewFromConfig(config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.Account), nil
}
