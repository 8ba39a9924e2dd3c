package aws

import (
	"cmp"
	"context"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
)

const (
	administrator  = "arn:aws:iam::aws:policy/AdministratorAccess"
	cloudFormation = "cloudformation.amazonaws.com"
	exists         = "EntityAlreadyExists"
	noSuchEntity   = "NoSuchEntity"
)

func (m *member) EnsureUser(ctx context.Context, name string) error {
	if err := ignore(errOf(m.iam.CreateUser(ctx, &iam.CreateUserInput{UserName: &name})), exists); err != nil {
		return err
	}
	return errOf(m.iam.AttachUserPolicy(ctx, &iam.AttachUserPolicyInput{UserName: &name, PolicyArn: new(administrator)}))
}

func (m *member) EnsureRole(ctx context.Context, name, trustedAccount string) error {
	trust := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole",` +
		`"Principal":{"AWS":"arn:aws:iam::` + trustedAccount + `:root"}}]}`
	_, err := m.iam.CreateRole(ctx, &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust})
	if ignore(err, exists) != nil {
		return err
	}
	return errOf(m.iam.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: &name, PolicyArn: new(administrator)}))
}

func (m *member) accessKeys(b *batch, user *string) (keys []types.AccessKeyMetadata) {
	for _, page := range list(b, iam.NewListAccessKeysPaginator(m.iam, &iam.ListAccessKeysInput{UserName: user})) {
		keys = append(keys, page.AccessKeyMetadata...)
	}
	return keys
}

func (m *member) Login(ctx context.Context, user string) (account.Login, error) {
	b := &batch{ctx: ctx}
	login := m.login(b, &user)
	return login, b.err
}

func (m *member) login(b *batch, user *string) (login account.Login) {
	keys := m.accessKeys(b, user)
	slices.SortStableFunc(keys, func(a, b types.AccessKeyMetadata) int {
		return sdk.ToTime(a.CreateDate).Compare(sdk.ToTime(b.CreateDate))
	})
	for _, key := range keys {
		login.KeyIDs = append(login.KeyIDs, sdk.ToString(key.AccessKeyId))
	}
	send(b, m.iam.GetLoginProfile, &iam.GetLoginProfileInput{UserName: user})
	login.Password = b.err == nil
	b.forgive(noSuchEntity)
	return login
}

func (m *member) CreateKey(ctx context.Context, user string) (provisioning.Key, error) {
	noRetry := func(o *iam.Options) { o.Retryer = sdk.NopRetryer{} }
	out, err := m.iam.CreateAccessKey(ctx, &iam.CreateAccessKeyInput{UserName: &user}, noRetry)
	if err != nil || out.AccessKey == nil {
		return provisioning.Key{}, cmp.Or(err, unavailable("AWS's answer has no key"))
	}
	key := out.AccessKey
	return provisioning.Key{ID: sdk.ToString(key.AccessKeyId), Secret: sdk.ToString(key.SecretAccessKey)}, nil
}

func (m *member) DeleteKey(ctx context.Context, user, id string) error {
	return ignoreGone(errOf(m.iam.DeleteAccessKey(ctx, &iam.DeleteAccessKeyInput{UserName: &user, AccessKeyId: &id})))
}

func (m *member) DeletePassword(ctx context.Context, user string) error {
	return ignoreGone(errOf(m.iam.DeleteLoginProfile(ctx, &iam.DeleteLoginProfileInput{UserName: &user})))
}

func (m *member) SetTrustPolicy(ctx context.Context, role, policy string) error {
	input := &iam.UpdateAssumeRolePolicyInput{RoleName: &role, PolicyDocument: &policy}
	return errOf(m.iam.UpdateAssumeRolePolicy(ctx, input))
}

func (m *member) TrustPolicy(ctx context.Context, role string) (string, error) {
	out, err := m.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &role})
	if err != nil || out.Role == nil {
		return "", ignore(err, noSuchEntity)
	}
	return canonicalPolicy(sdk.ToString(out.Role.AssumeRolePolicyDocument)), nil
}

func (m *member) DisableRole(ctx context.Context, role string) error {
	policy, err := m.TrustPolicy(ctx, role)
	if policy == "" {
		return err
	}
	effect := "Deny"
	if _, services := trusted(policy); slices.Contains(services, cloudFormation) {
		effect = "Allow"
	}
	return ignoreGone(m.SetTrustPolicy(ctx, role, `{"Version":"2012-10-17","Statement":[{"Effect":"`+effect+
		`","Action":"sts:AssumeRole","Principal":{"Service":"`+cloudFormation+`"}}]}`))
}

// olderSessions is the name of the inline policy that DenySessions writes.
const olderSessions = "purser-deny-older-sessions"

func (m *member) DenySessions(ctx context.Context, role string, before time.Time) error {
	policy := `{"Version":"2012-10-17","Statement":[{"Effect":"Deny","Action":"*","Resource":"*",` +
		`"Condition":{"DateLessThan":{"aws:TokenIssueTime":"` + before.UTC().Format(time.RFC3339) + `"}}}]}`
	input := &iam.PutRolePolicyInput{RoleName: &role, PolicyName: new(olderSessions), PolicyDocument: &policy}
	return ignoreGone(errOf(m.iam.PutRolePolicy(ctx, input)))
}
