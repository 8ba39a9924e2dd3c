package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	administrator = "arn:aws:iam::aws:policy/AdministratorAccess"
	exists        = "EntityAlreadyExists"
	noSuchEntity  = "NoSuchEntity"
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

func (m *member) Login(ctx context.Context, user string) (login account.Login, err error) {
	b := &batch{ctx: ctx}
	keys := m.accessKeys(b, &user)
	slices.SortStableFunc(keys, func(a, b types.AccessKeyMetadata) int {
		return sdk.ToTime(a.CreateDate).Compare(sdk.ToTime(b.CreateDate))
	})
	for _, key := range keys {
		login.KeyIDs = append(login.KeyIDs, sdk.ToString(key.AccessKeyId))
	}
	send(b, m.iam.GetLoginProfile, &iam.GetLoginProfileInput{UserName: &user})
	login.Password = b.err == nil
	return login, ignore(b.err, noSuchEntity)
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

func (m *member) Identities(ctx context.Context, accessRole string) (found account.Identities, err error) {
	add := func(kind string, id, name *string, digest string) {
		r := &pb.AwsResource{Kind: kind, Id: sdk.ToString(id), Name: sdk.ToString(name), Digest: digest}
		found.All = append(found.All, r)
	}
	b := &batch{ctx: ctx}
	for _, page := range list(b, iam.NewListUsersPaginator(m.iam, nil)) {
		for _, u := range page.Users {
			login, err := m.Login(ctx, sdk.ToString(u.UserName))
			if err != nil {
				return found, err
			}
			add(account.KindUser, u.UserId, u.UserName, account.Digest(append(login.KeyIDs, fmt.Sprint(login.Password))...))
		}
	}
	for _, page := range list(b, iam.NewListRolesPaginator(m.iam, nil)) {
		for _, role := range page.Roles {
			path, trust := sdk.ToString(role.Path), canonicalPolicy(sdk.ToString(role.AssumeRolePolicyDocument))
			if strings.HasPrefix(path, "/aws-service-role/") || strings.HasPrefix(path, "/aws-reserved/") {
				continue // only AWS can create or change a role under these paths
			}
			add(account.KindRole, role.RoleId, role.RoleName, account.Digest(trust))
			if sdk.ToString(role.RoleName) == accessRole {
				found.TrustPolicy = trust
			}
		}
	}
	for _, provider := range send(b, m.iam.ListOpenIDConnectProviders, nil).OpenIDConnectProviderList {
		add(account.KindOIDCProvider, provider.Arn, nil, "")
	}
	for _, provider := range send(b, m.iam.ListSAMLProviders, nil).SAMLProviderList {
		add(account.KindSAMLProvider, provider.Arn, nil, "")
	}
	return found, b.err
}
