//go:build !noaws

package lab

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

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
)

// publicImages takes the place of the 1,200 that moto would make for each account and region, which takes seconds.
//
//go:embed images.json
var publicImages []byte

// Moto is a stand-in for AWS on loopback, with an organisation.
type Moto struct {
	// URL is that of a proxy, which enables two regions and can answer in moto's place.
	URL string
	// Direct is moto's own, with all regions.
	Direct string

	process   *Process
	proxy     *httptest.Server
	python    string
	intercept atomic.Pointer[Interceptor]
}

// StartMoto writes moto's log into dir. After an error, nothing is left running.
func StartMoto(ctx context.Context, dir string) (*Moto, error) {
	program, err := Find(ctx, "moto_server", "moto="+motoVersion)
	if err != nil {
		return nil, err
	}
	ports, err := FreePorts(1)
	images := filepath.Join(dir, "images.json")
	if err := errors.Join(err, os.WriteFile(images, publicImages, 0o600)); err != nil {
		return nil, err
	}
	m := &Moto{Direct: fmt.Sprintf("http://127.0.0.1:%d", ports[0]),
		python: filepath.Join(filepath.Dir(program), "python3")}
	m.startProxy(fmt.Sprintf("127.0.0.1:%d", ports[0]))
	env := []string{"MOTO_IAM_LOAD_MANAGED_POLICIES=true", "MOTO_AMIS_PATH=" + images}
	m.process, err = spawn(filepath.Join(dir, "moto.log"), env, program, "-H", "127.0.0.1", "-p", strconv.Itoa(ports[0]))
	if err == nil {
		err = m.process.Until(ctx, func() error { return m.Reset(ctx) })
	}
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

// NewMoto returns a moto that lasts until the test ends.
func NewMoto(tb testing.TB) *Moto {
	tb.Helper()
	moto, err := StartMoto(tb.Context(), tb.TempDir())
	Need(tb, err)
	tb.Cleanup(moto.Stop)
	return moto
}

// Stop kills moto. m may be nil.
func (m *Moto) Stop() {
	if m != nil {
		m.process.Kill()
		m.proxy.Close()
	}
}

// Reset leaves an organisation that has only its management account.
func (m *Moto) Reset(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.Direct+"/moto-api/reset", nil)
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
	return aws.Config{Region: MotoRegion, BaseEndpoint: &m.Direct, Credentials: key}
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

//go:embed tenant.py
var tenantScript string

// MoveIn makes a resource of each kind that moto has, in each region. All have this name.
func (m *Moto) MoveIn(ctx context.Context, accountID, name string, regions ...string) error {
	_, err := m.asTenant(ctx, append([]string{"create", m.Direct, accountID, name}, regions...))
	return err
}

// Inventory lists the same kinds with boto3. A key is "KIND REGION", or a global kind.
func (m *Moto) Inventory(ctx context.Context, accountID string, regions ...string) (map[string][]string, error) {
	return m.asTenant(ctx, append([]string{"list", m.Direct, accountID, ""}, regions...))
}

func (m *Moto) asTenant(ctx context.Context, args []string) (found map[string][]string, err error) {
	cmd := exec.CommandContext(ctx, m.python, append([]string{"-"}, args...)...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr, cmd.Env = strings.NewReader(tenantScript), &stderr, AWSEnv(m.Direct)
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("tenant.py: %w\n%s", err, &stderr)
	}
	return found, json.Unmarshal(out, &found)
}
