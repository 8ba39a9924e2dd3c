package aws

import (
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
	trust := fmt.Sprintf(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"AWS":"arn:aws:iam::%s:root"}}]}`, trustedAccount)
	if err := ignore(errOf(m.iam.CreateRole(ctx, &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust})), exists); err != nil {
		return err
	}
	return errOf(m.iam.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: &name, PolicyArn: new(administrator)}))
}

func (m *member) Login(ctx context.Context, user string) (login account.Login, err error) {
	keys, err := all(ctx, iam.NewListAccessKeysPaginator(m.iam, &iam.ListAccessKeysInput{UserName: &user}),
		func(page *iam.ListAccessKeysOutput) []types.AccessKeyMetadata { return page.AccessKeyMetadata })
	if err != nil {
		return login, ignore(err, noSuchEntity)
	}
	slices.SortStableFunc(keys, func(a, b types.AccessKeyMetadata) int {
		return sdk.ToTime(a.CreateDate).Compare(sdk.ToTime(b.CreateDate))
	})
	for _, key := range keys {
		login.KeyIDs = append(login.KeyIDs, sdk.ToString(key.AccessKeyId))
	}
	_, err = m.iam.GetLoginProfile(ctx, &iam.GetLoginProfileInput{UserName: &user})
	login.Password = err == nil
	return login, ignore(err, noSuchEntity)
}

func (m *member) CreateKey(ctx context.Context, user string) (provisioning.Key, error) {
	out, err := m.iam.CreateAccessKey(ctx, &iam.CreateAccessKeyInput{UserName: &user}, func(o *iam.Options) { o.Retryer = sdk.NopRetryer{} })
	if err != nil {
		return provisioning.Key{}, err
	}
	if out.AccessKey == nil {
		return provisioning.Key{}, &account.Error{Class: account.Unavailable, Message: "AWS's answer has no key"}
	}
	return provisioning.Key{ID: sdk.ToString(out.AccessKey.AccessKeyId), Secret: sdk.ToString(out.AccessKey.SecretAccessKey)}, nil
}

func (m *member) DeleteKey(ctx context.Context, user, id string) error {
	return ignoreGone(errOf(m.iam.DeleteAccessKey(ctx, &iam.DeleteAccessKeyInput{UserName: &user, AccessKeyId: &id})))
}

func (m *member) DeletePassword(ctx context.Context, user string) error {
	return ignoreGone(errOf(m.iam.DeleteLoginProfile(ctx, &iam.DeleteLoginProfileInput{UserName: &user})))
}

func (m *member) SetTrustPolicy(ctx context.Context, role, policy string) error {
	return errOf(m.iam.UpdateAssumeRolePolicy(ctx, &iam.UpdateAssumeRolePolicyInput{RoleName: &role, PolicyDocument: &policy}))
}

func (m *member) Identities(ctx context.Context, accessRole string) (found account.Identities, err error) {
	add := func(kind string, id, name *string, digest string) {
		found.All = append(found.All, &pb.AwsResource{Kind: kind, Id: sdk.ToString(id), Name: sdk.ToString(name), Digest: digest})
	}
	err = inTurn(func() error {
		users, err := all(ctx, iam.NewListUsersPaginator(m.iam, &iam.ListUsersInput{}), func(page *iam.ListUsersOutput) []types.User { return page.Users })
		for i := 0; err == nil && i < len(users); i++ {
			var login account.Login
			login, err = m.Login(ctx, sdk.ToString(users[i].UserName))
			add(account.KindUser, users[i].UserId, users[i].UserName, account.Digest(append(login.KeyIDs, fmt.Sprint(login.Password))...))
		}
		return err
	}, func() error {
		roles, err := all(ctx, iam.NewListRolesPaginator(m.iam, &iam.ListRolesInput{}), func(page *iam.ListRolesOutput) []types.Role { return page.Roles })
		for _, role := range roles {
			// Only AWS can make or change a role under these paths.
			if path := sdk.ToString(role.Path); strings.HasPrefix(path, "/aws-service-role/") || strings.HasPrefix(path, "/aws-reserved/") {
				continue
			}
			trust := canonicalPolicy(sdk.ToString(role.AssumeRolePolicyDocument))
			if add(account.KindRole, role.RoleId, role.RoleName, account.Digest(trust)); sdk.ToString(role.RoleName) == accessRole {
				found.TrustPolicy = trust
			}
		}
		return err
	}, func() error {
		out, err := m.iam.ListOpenIDConnectProviders(ctx, &iam.ListOpenIDConnectProvidersInput{})
		for i := 0; err == nil && i < len(out.OpenIDConnectProviderList); i++ {
			add(account.KindOIDCProvider, out.OpenIDConnectProviderList[i].Arn, nil, "")
		}
		return err
	}, func() error {
		out, err := m.iam.ListSAMLProviders(ctx, &iam.ListSAMLProvidersInput{})
		for i := 0; err == nil && i < len(out.SAMLProviderList); i++ {
			add(account.KindSAMLProvider, out.SAMLProviderList[i].Arn, nil, "")
		}
		return err
	})
	return found, err
}
