package aws

import "github.com/aws/aws-sdk-go-v2/service/iam"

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
	// IAM allows two for each service, so there is one page.
	out := send(b, m.iam.ListServiceSpecificCredentials, &iam.ListServiceSpecificCredentialsInput{UserName: user})
	for _, c := range out.ServiceSpecificCredentials {
		id := c.ServiceSpecificCredentialId
		input := &iam.DeleteServiceSpecificCredentialInput{UserName: user, ServiceSpecificCredentialId: id}
		send(b, m.iam.DeleteServiceSpecificCredential, input)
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
