package aws

import (
	"encoding/json"
	"slices"

	"github.com/purser/purser/fsm/account"
)

// leaveNothing has the actions that a tenant needs, and that leave nothing behind.
var leaveNothing = []string{
	"sts:*", "tag:*", "support:*", "health:*", "ec2messages:*", "ssmmessages:*", "ec2-instance-connect:*", "eks-auth:*",
	"rds-db:*", "cloudwatch:Get*", "cloudwatch:List*", "cloudwatch:Describe*", "cloudwatch:PutMetricData",
	"servicequotas:Get*", "servicequotas:List*", "account:Get*", "account:List*",
}

type statement struct {
	Sid, Effect string
	Action      []string `json:",omitempty"`
	NotAction   []string `json:",omitempty"`
	Resource    []string
	Condition   struct{ ArnNotLike map[string][]string }
}

// ControlPolicy returns a service control policy that allows tenants only the swept services, and protects the access
// role. It exempts no role that a tenant could create, since it also denies creating those.
func ControlPolicy() ([]byte, error) {
	const accessRole, roleARN = "OrganizationAccountAccessRole", "arn:aws:iam::*:role/"
	allowed, exempt := slices.Clone(leaveNothing), []string{roleARN + accessRole}
	for _, s := range sweepers {
		allowed = append(allowed, s.Service+":*")
	}
	for _, rule := range account.DefaultKeep() {
		if rule.Kind == account.KindRole {
			exempt = append(exempt, roleARN+rule.Name)
		}
	}
	slices.Sort(allowed)
	statements := []statement{{Sid: "OnlySweptServices", NotAction: slices.Compact(allowed), Resource: []string{"*"}}, {
		Sid: "ProtectTheOrganisationsRoles", Resource: exempt,
		Action: []string{
			"iam:AttachRolePolicy", "iam:CreateRole", "iam:DeleteRole*", "iam:DetachRolePolicy", "iam:PassRole", "iam:PutRole*",
			"iam:UpdateAssumeRolePolicy", "iam:UpdateRole*",
		},
	}, {
		Sid: "ProtectTheOrganisationsStacks", Resource: []string{"arn:aws:cloudformation:*:*:stack/StackSet-*"},
		Action: []string{
			"cloudformation:Create*", "cloudformation:Delete*", "cloudformation:Execute*", "cloudformation:Update*",
		},
	}}
	for i := range statements {
		statements[i].Effect, statements[i].Condition.ArnNotLike = "Deny", map[string][]string{"aws:PrincipalArn": exempt}
	}
	text, err := json.MarshalIndent(struct {
		Version   string
		Statement []statement
	}{"2012-10-17", statements}, "", "  ")
	return append(text, '\n'), err
}
