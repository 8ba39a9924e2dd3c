package aws

import (
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

var users = sweeper{
	Kind: global(account.KindUser, "iam", account.StageAccess), arns: "user",
	list: func(b *batch, in *place) {
		for _, page := range list(b, iam.NewListUsersPaginator(in.iam, nil)) {
			for _, u := range page.Users {
				login := in.login(b, u.UserName)
				credentials := slices.Concat(login.KeyIDs, []string{fmt.Sprint(login.Password)}, in.rareCredentials(b, u.UserName))
				b.err = ignoreGone(b.err)
				in.add(u.UserId, u.UserName, u.CreateDate).Digest = account.Digest(credentials...)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) { in.removeUser(b, &r.Name) },
}

var roles = sweeper{
	Kind: global(account.KindRole, "iam", account.StageLast), arns: "role",
	list: func(b *batch, in *place) {
		for _, page := range list(b, iam.NewListRolesPaginator(in.iam, nil)) {
			for _, role := range page.Roles {
				path, trust := sdk.ToString(role.Path), canonicalPolicy(sdk.ToString(role.AssumeRolePolicyDocument))
				// Only AWS can create or change a role under these paths.
				if !strings.HasPrefix(path, "/aws-service-role/") && !strings.HasPrefix(path, "/aws-reserved/") {
					item := in.add(role.RoleId, role.RoleName, role.CreateDate)
					item.Digest = account.Digest(trust)
					item.Trusts, _ = trusted(trust)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) { in.removeRole(b, &r.Name) },
}

var oidcProviders = sweeper{
	Kind: global(account.KindOIDCProvider, "iam", account.StageAccess), arns: "oidc-provider",
	list: func(b *batch, in *place) {
		for _, listed := range send(b, in.iam.ListOpenIDConnectProviders, nil).OpenIDConnectProviderList {
			p := send(b, in.iam.GetOpenIDConnectProvider,
				&iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: listed.Arn})
			b.err = ignoreGone(b.err)
			trusts := slices.Sorted(slices.Values(slices.Concat(p.ClientIDList, p.ThumbprintList)))
			in.add(listed.Arn, nil, p.CreateDate).Digest = account.Digest(trusts...)
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.iam.DeleteOpenIDConnectProvider, &iam.DeleteOpenIDConnectProviderInput{OpenIDConnectProviderArn: &r.Id})
	},
}

var samlProviders = sweeper{
	Kind: global(account.KindSAMLProvider, "iam", account.StageAccess), arns: "saml-provider",
	list: func(b *batch, in *place) {
		for _, listed := range send(b, in.iam.ListSAMLProviders, nil).SAMLProviderList {
			p := send(b, in.iam.GetSAMLProvider, &iam.GetSAMLProviderInput{SAMLProviderArn: listed.Arn})
			b.err = ignoreGone(b.err)
			in.add(listed.Arn, nil, p.CreateDate).Digest = account.Digest(sdk.ToString(p.SAMLMetadataDocument))
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.iam.DeleteSAMLProvider, &iam.DeleteSAMLProviderInput{SAMLProviderArn: &r.Id})
	},
}

// rareCredentials returns the ids of a user's SSH keys, and of its keys for single services, such as Bedrock.
func (m *member) rareCredentials(b *batch, user *string) (ids []string) {
	for _, page := range list(b, iam.NewListSSHPublicKeysPaginator(m.iam, &iam.ListSSHPublicKeysInput{UserName: user})) {
		for _, key := range page.SSHPublicKeys {
			ids = append(ids, sdk.ToString(key.SSHPublicKeyId))
		}
	}
	return append(ids, m.serviceCredentials(b, user)...)
}

func (m *member) serviceCredentials(b *batch, user *string) (ids []string) {
	client := iam.NewFromConfig(m.config, func(o *iam.Options) { o.Retryer = noRetries() })
	for input := (&iam.ListServiceSpecificCredentialsInput{UserName: user}); b.err == nil; {
		page := send(b, client.ListServiceSpecificCredentials, input)
		for _, c := range page.ServiceSpecificCredentials {
			ids = append(ids, sdk.ToString(c.ServiceSpecificCredentialId))
		}
		if input.Marker = page.Marker; b.forgive(notOffered...) || !page.IsTruncated {
			break
		}
	}
	return ids
}

// removeUser removes the user's credentials first. IAM deletes no user that has anything attached.
func (m *member) removeUser(b *batch, user *string) {
	for _, key := range m.accessKeys(b, user) {
		remove(b, m.iam.DeleteAccessKey, &iam.DeleteAccessKeyInput{UserName: user, AccessKeyId: key.AccessKeyId})
	}
	remove(b, m.iam.DeleteLoginProfile, &iam.DeleteLoginProfileInput{UserName: user})
	attached := iam.NewListAttachedUserPoliciesPaginator(m.iam, &iam.ListAttachedUserPoliciesInput{UserName: user})
	for _, page := range list(b, attached) {
		for _, policy := range page.AttachedPolicies {
			remove(b, m.iam.DetachUserPolicy, &iam.DetachUserPolicyInput{UserName: user, PolicyArn: policy.PolicyArn})
		}
	}
	for _, page := range list(b, iam.NewListUserPoliciesPaginator(m.iam, &iam.ListUserPoliciesInput{UserName: user})) {
		for _, name := range page.PolicyNames {
			remove(b, m.iam.DeleteUserPolicy, &iam.DeleteUserPolicyInput{UserName: user, PolicyName: &name})
		}
	}
	for _, page := range list(b, iam.NewListGroupsForUserPaginator(m.iam, &iam.ListGroupsForUserInput{UserName: user})) {
		for _, group := range page.Groups {
			remove(b, m.iam.RemoveUserFromGroup, &iam.RemoveUserFromGroupInput{UserName: user, GroupName: group.GroupName})
		}
	}
	remove(b, m.iam.DeleteUser, &iam.DeleteUserInput{UserName: user})
	if b.forgive("DeleteConflict") {
		m.removeRareCredentials(b, user)
		remove(b, m.iam.DeleteUser, &iam.DeleteUserInput{UserName: user})
	}
}

func (m *member) removeRareCredentials(b *batch, user *string) {
	for _, page := range list(b, iam.NewListMFADevicesPaginator(m.iam, &iam.ListMFADevicesInput{UserName: user})) {
		for _, d := range page.MFADevices {
			remove(b, m.iam.DeactivateMFADevice, &iam.DeactivateMFADeviceInput{UserName: user, SerialNumber: d.SerialNumber})
		}
	}
	certificates := iam.NewListSigningCertificatesPaginator(m.iam, &iam.ListSigningCertificatesInput{UserName: user})
	for _, page := range list(b, certificates) {
		for _, c := range page.Certificates {
			input := &iam.DeleteSigningCertificateInput{UserName: user, CertificateId: c.CertificateId}
			remove(b, m.iam.DeleteSigningCertificate, input)
		}
	}
	for _, page := range list(b, iam.NewListSSHPublicKeysPaginator(m.iam, &iam.ListSSHPublicKeysInput{UserName: user})) {
		for _, k := range page.SSHPublicKeys {
			remove(b, m.iam.DeleteSSHPublicKey, &iam.DeleteSSHPublicKeyInput{UserName: user, SSHPublicKeyId: k.SSHPublicKeyId})
		}
	}
	for _, id := range m.serviceCredentials(b, user) {
		input := &iam.DeleteServiceSpecificCredentialInput{UserName: user, ServiceSpecificCredentialId: &id}
		remove(b, m.iam.DeleteServiceSpecificCredential, input)
	}
}

func (m *member) removeRole(b *batch, role *string) {
	profiles := iam.NewListInstanceProfilesForRolePaginator(m.iam, &iam.ListInstanceProfilesForRoleInput{RoleName: role})
	for _, page := range list(b, profiles) {
		for _, p := range page.InstanceProfiles {
			input := &iam.RemoveRoleFromInstanceProfileInput{RoleName: role, InstanceProfileName: p.InstanceProfileName}
			remove(b, m.iam.RemoveRoleFromInstanceProfile, input)
		}
	}
	for _, page := range list(b, iam.NewListRolePoliciesPaginator(m.iam, &iam.ListRolePoliciesInput{RoleName: role})) {
		for _, name := range page.PolicyNames {
			remove(b, m.iam.DeleteRolePolicy, &iam.DeleteRolePolicyInput{RoleName: role, PolicyName: &name})
		}
	}
	attached := iam.NewListAttachedRolePoliciesPaginator(m.iam, &iam.ListAttachedRolePoliciesInput{RoleName: role})
	for _, page := range list(b, attached) {
		for _, policy := range page.AttachedPolicies {
			remove(b, m.iam.DetachRolePolicy, &iam.DetachRolePolicyInput{RoleName: role, PolicyArn: policy.PolicyArn})
		}
	}
	remove(b, m.iam.DeleteRole, &iam.DeleteRoleInput{RoleName: role})
}
