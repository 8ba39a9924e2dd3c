package aws

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

var groups = sweeper{
	Kind: global("iam-group", "iam", account.StageRest), arns: "group",
	list: func(b *batch, in *place) {
		for _, page := range list(b, iam.NewListGroupsPaginator(in.iam, nil)) {
			for _, group := range page.Groups {
				in.add(group.GroupId, group.GroupName, group.CreateDate)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		c, group := in.iam, &r.Name
		for _, page := range list(b, iam.NewGetGroupPaginator(c, &iam.GetGroupInput{GroupName: group})) {
			for _, user := range page.Users {
				remove(b, c.RemoveUserFromGroup, &iam.RemoveUserFromGroupInput{GroupName: group, UserName: user.UserName})
			}
		}
		for _, page := range list(b, iam.NewListGroupPoliciesPaginator(c, &iam.ListGroupPoliciesInput{GroupName: group})) {
			for _, name := range page.PolicyNames {
				remove(b, c.DeleteGroupPolicy, &iam.DeleteGroupPolicyInput{GroupName: group, PolicyName: &name})
			}
		}
		attached := &iam.ListAttachedGroupPoliciesInput{GroupName: group}
		for _, page := range list(b, iam.NewListAttachedGroupPoliciesPaginator(c, attached)) {
			for _, policy := range page.AttachedPolicies {
				remove(b, c.DetachGroupPolicy, &iam.DetachGroupPolicyInput{GroupName: group, PolicyArn: policy.PolicyArn})
			}
		}
		send(b, c.DeleteGroup, &iam.DeleteGroupInput{GroupName: group})
	},
}

// policies go after the roles, which stacks need whole.
var policies = sweeper{
	Kind: global("iam-policy", "iam", account.StageLast, account.KindRole), arns: "policy",
	list: func(b *batch, in *place) {
		for _, page := range list(b,
			iam.NewListPoliciesPaginator(in.iam, &iam.ListPoliciesInput{Scope: iamtypes.PolicyScopeTypeLocal})) {
			for _, policy := range page.Policies {
				in.add(policy.Arn, policy.PolicyName, policy.CreateDate)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		c, policy := in.iam, &r.Id
		using := &iam.ListEntitiesForPolicyInput{PolicyArn: policy,
			PolicyUsageFilter: iamtypes.PolicyUsageTypePermissionsPolicy}
		for _, page := range list(b, iam.NewListEntitiesForPolicyPaginator(c, using)) {
			for _, user := range page.PolicyUsers {
				remove(b, c.DetachUserPolicy, &iam.DetachUserPolicyInput{UserName: user.UserName, PolicyArn: policy})
			}
			for _, group := range page.PolicyGroups {
				remove(b, c.DetachGroupPolicy, &iam.DetachGroupPolicyInput{GroupName: group.GroupName, PolicyArn: policy})
			}
			for _, role := range page.PolicyRoles {
				remove(b, c.DetachRolePolicy, &iam.DetachRolePolicyInput{RoleName: role.RoleName, PolicyArn: policy})
			}
		}
		for _, page := range list(b, iam.NewListPolicyVersionsPaginator(c, &iam.ListPolicyVersionsInput{PolicyArn: policy})) {
			for _, v := range page.Versions {
				if !v.IsDefaultVersion {
					remove(b, c.DeletePolicyVersion, &iam.DeletePolicyVersionInput{PolicyArn: policy, VersionId: v.VersionId})
				}
			}
		}
		send(b, c.DeletePolicy, &iam.DeletePolicyInput{PolicyArn: policy})
	},
}

var instanceProfiles = sweeper{
	Kind: global("instance-profile", "iam", account.StageLast), arns: "instance-profile",
	list: func(b *batch, in *place) {
		for _, page := range list(b, iam.NewListInstanceProfilesPaginator(in.iam, nil)) {
			for _, profile := range page.InstanceProfiles {
				in.add(profile.InstanceProfileId, profile.InstanceProfileName, profile.CreateDate)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		profile := send(b, in.iam.GetInstanceProfile,
			&iam.GetInstanceProfileInput{InstanceProfileName: &r.Name}).InstanceProfile
		for _, role := range cmp.Or(profile, &iamtypes.InstanceProfile{}).Roles {
			input := &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &r.Name, RoleName: role.RoleName}
			remove(b, in.iam.RemoveRoleFromInstanceProfile, input)
		}
		send(b, in.iam.DeleteInstanceProfile, &iam.DeleteInstanceProfileInput{InstanceProfileName: &r.Name})
	},
}

// mfaDevices are those that no user has. A user's own becomes one when the user is deleted.
var mfaDevices = sweeper{
	Kind: global("iam-mfa-device", "iam", account.StageRest), arns: "mfa",
	list: func(b *batch, in *place) {
		input := &iam.ListVirtualMFADevicesInput{AssignmentStatus: iamtypes.AssignmentStatusTypeUnassigned}
		for _, page := range list(b, iam.NewListVirtualMFADevicesPaginator(in.iam, input)) {
			for _, device := range page.VirtualMFADevices {
				in.add(device.SerialNumber, nil, nil)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.iam.DeleteVirtualMFADevice, &iam.DeleteVirtualMFADeviceInput{SerialNumber: &r.Id})
	},
}

var serverCertificates = sweeper{
	Kind: global("iam-server-certificate", "iam", account.StageLast), arns: "server-certificate",
	list: func(b *batch, in *place) {
		for _, page := range list(b, iam.NewListServerCertificatesPaginator(in.iam, nil)) {
			for _, c := range page.ServerCertificateMetadataList {
				in.add(c.ServerCertificateId, c.ServerCertificateName, c.UploadDate)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, in.iam.DeleteServerCertificate, &iam.DeleteServerCertificateInput{ServerCertificateName: &r.Name})
	},
}
