// Package aws is the adapter for AWS's commercial partition, on aws-sdk-go-v2.
package aws

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/organizations"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
)

// globalRegion serves Support and the global services. Unlike Purser's own region, it is enabled in every account.
const globalRegion = "us-east-1"

// organization is AWS, with the credentials that the SDK finds.
type organization struct {
	config sdk.Config
	limits *limiters
	orgs   *organizations.Client
	sts    *sts.Client
	home   atomic.Pointer[provisioning.Home]
}

// Connect reads the SDK's usual settings. It makes no call.
func Connect(ctx context.Context) (provisioning.Organization, error) {
	// The backoff is short, since the engine retries too, and reports meanwhile what it waits for.
	env, _ := config.NewEnvConfig() // the load below reports its error
	retryer := config.WithRetryer(func() sdk.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxBackoff, o.RateLimiter, o.MaxAttempts = time.Second, ratelimit.None, cmp.Or(env.RetryMaxAttempts, o.MaxAttempts)
		})
	})
	cfg, err := config.LoadDefaultConfig(ctx, config.WithAppID("purser"), config.WithLogger(logging.Nop{}), retryer)
	if err != nil {
		return nil, fmt.Errorf("cannot read AWS's settings: %w", err)
	}
	cfg.Region, cfg.Credentials = cmp.Or(cfg.Region, globalRegion), ownCredentials{cfg.Credentials}
	// Frozen, so that all clients share its connections.
	transport, _ := cfg.HTTPClient.(*awshttp.BuildableClient)
	cfg.HTTPClient = fenced{cmp.Or(transport, awshttp.NewBuildableClient()).Freeze()}
	o := &organization{config: cfg, limits: &limiters{buckets: map[[3]string]*rate.Limiter{}}}
	own := o.configFor("", cfg.Credentials)
	o.orgs, o.sts = organizations.NewFromConfig(own), sts.NewFromConfig(own)
	return o, nil
}

// configFor returns a config whose calls keep to the rate limits of one account.
func (o *organization) configFor(accountID string, provider sdk.CredentialsProvider) sdk.Config {
	cfg := o.config.Copy()
	cfg.Credentials = provider
	cfg.APIOptions = []func(*middleware.Stack) error{func(stack *middleware.Stack) error {
		call := call{limits: o.limits, accountID: accountID}
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("purser", call.handle), middleware.After)
	}}
	return cfg
}

// ownCredentials keeps what a credential process has printed out of errors.
type ownCredentials struct{ sdk.CredentialsProvider }

func (c ownCredentials) Retrieve(ctx context.Context) (sdk.Credentials, error) {
	if c.CredentialsProvider != nil {
		if found, err := c.CredentialsProvider.Retrieve(ctx); err == nil {
			return found, nil
		}
	}
	const message = "Purser finds no AWS credentials: check its settings, as with aws sts get-caller-identity"
	return sdk.Credentials{}, &account.Error{Class: account.BadCredentials, Message: message}
}

func (o *organization) Home(ctx context.Context) (provisioning.Home, error) {
	if home := o.home.Load(); home != nil {
		return *home, nil
	}
	caller, err := o.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return provisioning.Home{}, err
	}
	home := provisioning.Home{Caller: sdk.ToString(caller.Account)}
	described, err := o.orgs.DescribeOrganization(ctx, &organizations.DescribeOrganizationInput{})
	if err != nil || described.Organization == nil {
		return home, ignore(err, "AWSOrganizationsNotInUseException")
	}
	home.Management = sdk.ToString(described.Organization.MasterAccountId)
	o.home.Store(&home)
	return home, nil
}

// member is one AWS account. Clients are cheap, so regional clients are created on demand.
type member struct {
	id     string
	config sdk.Config
	iam    *iam.Client
	// management has Purser's own credentials.
	management sdk.Config
}

func (o *organization) Enter(access provisioning.Access) provisioning.Member {
	var provider sdk.CredentialsProvider = credentials.NewStaticCredentialsProvider(access.Key.ID, access.Key.Secret, "")
	if access.RoleARN != "" {
		role := stscreds.NewAssumeRoleProvider(o.sts, access.RoleARN, func(options *stscreds.AssumeRoleOptions) {
			if options.RoleSessionName = "purser"; access.ExternalID != "" {
				options.ExternalID = &access.ExternalID
			}
		})
		provider = sdk.NewCredentialsCache(role, func(c *sdk.CredentialsCacheOptions) { c.ExpiryWindow = time.Minute })
	}
	cfg := o.configFor(access.AccountID, provider)
	cfg.Region = globalRegion
	return &member{
		id: access.AccountID, config: cfg, iam: iam.NewFromConfig(cfg), management: o.configFor("", o.config.Credentials),
	}
}

func (m *member) in(region string) sdk.Config {
	cfg := m.config.Copy()
	cfg.Region = region
	return cfg
}

func (m *member) Caller(ctx context.Context) (string, error) {
	b := &batch{ctx: ctx}
	out := send(b, sts.NewFromConfig(m.config).GetCallerIdentity, nil)
	return sdk.ToString(out.Account), b.err
}
