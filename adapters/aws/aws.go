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

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
)

// globalRegion has Support and the global quotas.
const globalRegion = "us-east-1"

// organization is AWS, with the credentials that the SDK finds.
type organization struct {
	config sdk.Config
	pace   *pace
	orgs   *organizations.Client
	sts    *sts.Client
	home   atomic.Pointer[provisioning.Home]
}

// Connect reads the SDK's usual settings. It makes no call.
func Connect(ctx context.Context) (provisioning.Organization, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithAppID("purser"), config.WithLogger(logging.Nop{}), config.WithRetryer(func() sdk.Retryer {
		// The engine tries again too, and says meanwhile what it waits for.
		return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxBackoff, o.RateLimiter = time.Second, ratelimit.None })
	}))
	if err != nil {
		return nil, fmt.Errorf("cannot read AWS's settings: %w", err)
	}
	cfg.Region, cfg.Credentials = cmp.Or(cfg.Region, globalRegion), ownCredentials{cfg.Credentials}
	// Frozen, so that all clients share its connections.
	transport, _ := cfg.HTTPClient.(*awshttp.BuildableClient)
	cfg.HTTPClient = fenced{cmp.Or(transport, awshttp.NewBuildableClient()).Freeze()}
	o := &organization{config: cfg, pace: newPace()}
	own := o.configFor("", cfg.Credentials)
	o.orgs, o.sts = organizations.NewFromConfig(own), sts.NewFromConfig(own)
	return o, nil
}

// configFor returns a config whose calls keep to the limits of one account.
func (o *organization) configFor(accountID string, provider sdk.CredentialsProvider) sdk.Config {
	cfg := o.config.Copy()
	cfg.Credentials = provider
	cfg.APIOptions = []func(*middleware.Stack) error{func(stack *middleware.Stack) error {
		return stack.Initialize.Add(call{pace: o.pace, accountID: accountID}, middleware.After)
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
	return sdk.Credentials{}, &account.Error{Class: account.BadCredentials, Message: "Purser finds no AWS credentials: check its settings, as with aws sts get-caller-identity"}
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

// member is one account. Clients are cheap, so those of a region are made when they are needed.
type member struct {
	id     string
	config sdk.Config
	iam    *iam.Client
}

func (o *organization) Enter(access provisioning.Access) provisioning.Member {
	var provider sdk.CredentialsProvider = credentials.NewStaticCredentialsProvider(access.Key.ID, access.Key.Secret, "")
	if access.RoleARN != "" {
		provider = sdk.NewCredentialsCache(stscreds.NewAssumeRoleProvider(o.sts, access.RoleARN, func(options *stscreds.AssumeRoleOptions) {
			options.RoleSessionName, options.ExternalID = "purser", optional(access.ExternalID)
		}), func(options *sdk.CredentialsCacheOptions) { options.ExpiryWindow = time.Minute })
	}
	cfg := o.configFor(access.AccountID, provider)
	return &member{id: access.AccountID, config: cfg, iam: iam.NewFromConfig(cfg)}
}

func (m *member) in(region string) sdk.Config {
	cfg := m.config.Copy()
	cfg.Region = region
	return cfg
}

func (m *member) Caller(ctx context.Context) (string, error) {
	out, err := sts.NewFromConfig(m.config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", err
	}
	return sdk.ToString(out.Account), nil
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// pager is what the SDK's paginators have in common.
type pager[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...Option) (Page, error)
}

// all returns the items of every page. A page may be empty, and not the last.
func all[Page, Option, Item any](ctx context.Context, pages pager[Page, Option], items func(Page) []Item) (found []Item, err error) {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		found = append(found, items(page)...)
	}
	return found, nil
}

// drain lists all items, and then removes each.
func drain[Page, Option, Item any](ctx context.Context, pages pager[Page, Option], items func(Page) []Item, remove func(Item) error) error {
	found, err := all(ctx, pages, items)
	for i := 0; err == nil && i < len(found); i++ {
		err = ignoreGone(remove(found[i]))
	}
	return err
}

// errOf drops an answer that says nothing.
func errOf[Answer any](_ Answer, err error) error { return err }

// inTurn stops at the first error.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
