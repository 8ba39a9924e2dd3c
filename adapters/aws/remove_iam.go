package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/purser/purser/fsm/account"
)

// removeUser takes the ways in first. IAM deletes no user on whom anything hangs.
func (m *member) removeUser(ctx context.Context, user *string) error {
	remove := func() error { return errOf(m.iam.DeleteUser(ctx, &iam.DeleteUserInput{UserName: user})) }
	err := inTurn(func() error {
		return drain(ctx, iam.NewListAccessKeysPaginator(m.iam, &iam.ListAccessKeysInput{UserName: user}),
			func(page *iam.ListAccessKeysOutput) []types.AccessKeyMetadata { return page.AccessKeyMetadata },
			func(key types.AccessKeyMetadata) error {
				return errOf(m.iam.DeleteAccessKey(ctx, &iam.DeleteAccessKeyInput{UserName: user, AccessKeyId: key.AccessKeyId}))
			})
	}, func() error {
		return m.DeletePassword(ctx, *user)
	}, func() error {
		return drain(ctx, iam.NewListAttachedUserPoliciesPaginator(m.iam, &iam.ListAttachedUserPoliciesInput{UserName: user}),
			func(page *iam.ListAttachedUserPoliciesOutput) []types.AttachedPolicy { return page.AttachedPolicies },
			func(policy types.AttachedPolicy) error {
				return errOf(m.iam.DetachUserPolicy(ctx, &iam.DetachUserPolicyInput{UserName: user, PolicyArn: policy.PolicyArn}))
			})
	}, func() error {
		return drain(ctx, iam.NewListUserPoliciesPaginator(m.iam, &iam.ListUserPoliciesInput{UserName: user}),
			func(page *iam.ListUserPoliciesOutput) []string { return page.PolicyNames },
			func(name string) error {
				return errOf(m.iam.DeleteUserPolicy(ctx, &iam.DeleteUserPolicyInput{UserName: user, PolicyName: &name}))
			})
	}, func() error {
		return drain(ctx, iam.NewListGroupsForUserPaginator(m.iam, &iam.ListGroupsForUserInput{UserName: user}),
			func(page *iam.ListGroupsForUserOutput) []types.Group { return page.Groups },
			func(group types.Group) error {
				return errOf(m.iam.RemoveUserFromGroup(ctx, &iam.RemoveUserFromGroupInput{UserName: user, GroupName: group.GroupName}))
			})
	}, remove)
	if !account.HasCode(err, "DeleteConflict") {
		return err
	}
	return inTurn(func() error { return m.removeRareCredentials(ctx, user) }, remove)
}

func (m *member) removeRareCredentials(ctx context.Context, user *string) error {
	return inTurn(func() error {
		return drain(ctx, iam.NewListMFADevicesPaginator(m.iam, &iam.ListMFADevicesInput{UserName: user}),
			func(page *iam.ListMFADevicesOutput) []types.MFADevice { return page.MFADevices },
			func(device types.MFADevice) error {
				return errOf(m.iam.DeactivateMFADevice(ctx, &iam.DeactivateMFADeviceInput{UserName: user, SerialNumber: device.SerialNumber}))
			})
	}, func() error {
		return drain(ctx, iam.NewListSigningCertificatesPaginator(m.iam, &iam.ListSigningCertificatesInput{UserName: user}),
			func(page *iam.ListSigningCertificatesOutput) []types.SigningCertificate { return page.Certificates },
			func(c types.SigningCertificate) error {
				return errOf(m.iam.DeleteSigningCertificate(ctx, &iam.DeleteSigningCertificateInput{UserName: user, CertificateId: c.CertificateId}))
			})
	}, func() error {
		return drain(ctx, iam.NewListSSHPublicKeysPaginator(m.iam, &iam.ListSSHPublicKeysInput{UserName: user}),
			func(page *iam.ListSSHPublicKeysOutput) []types.SSHPublicKeyMetadata { return page.SSHPublicKeys },
			func(key types.SSHPublicKeyMetadata) error {
				return errOf(m.iam.DeleteSSHPublicKey(ctx, &iam.DeleteSSHPublicKeyInput{UserName: user, SSHPublicKeyId: key.SSHPublicKeyId}))
			})
	}, func() error {
		// IAM allows two for each service, so there is one page.
		out, err := m.iam.ListServiceSpecificCredentials(ctx, &iam.ListServiceSpecificCredentialsInput{UserName: user})
		for i := 0; err == nil && i < len(out.ServiceSpecificCredentials); i++ {
			id := out.ServiceSpecificCredentials[i].ServiceSpecificCredentialId
			err = errOf(m.iam.DeleteServiceSpecificCredential(ctx, &iam.DeleteServiceSpecificCredentialInput{UserName: user, ServiceSpecificCredentialId: id}))
		}
		return err
	})
}

func (m *member) removeRole(ctx context.Context, role *string) error {
	return inTurn(func() error {
		return drain(ctx, iam.NewListInstanceProfilesForRolePaginator(m.iam, &iam.ListInstanceProfilesForRoleInput{RoleName: role}),
			func(page *iam.ListInstanceProfilesForRoleOutput) []types.InstanceProfile {
				return page.InstanceProfiles
			},
			func(profile types.InstanceProfile) error {
				return errOf(m.iam.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{RoleName: role, InstanceProfileName: profile.InstanceProfileName}))
			})
	}, func() error {
		return drain(ctx, iam.NewListRolePoliciesPaginator(m.iam, &iam.ListRolePoliciesInput{RoleName: role}),
			func(page *iam.ListRolePoliciesOutput) []string { return page.PolicyNames },
			func(name string) error {
				return errOf(m.iam.DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: role, PolicyName: &name}))
			})
	}, func() error {
		return drain(ctx, iam.NewListAttachedRolePoliciesPaginator(m.iam, &iam.ListAttachedRolePoliciesInput{RoleName: role}),
			func(page *iam.ListAttachedRolePoliciesOutput) []types.AttachedPolicy { return page.AttachedPolicies },
			func(policy types.AttachedPolicy) error {
				return errOf(m.iam.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: role, PolicyArn: policy.PolicyArn}))
			})
	}, func() error {
		return errOf(m.iam.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: role}))
	})
}
