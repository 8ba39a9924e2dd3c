//go:build !noaws

package lab

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// LeaveRoleForStranger makes a role that a cleaning must keep, and that trusts an unknown account. The cleaning then
// quarantines the account, for a person to review.
func LeaveRoleForStranger(ctx context.Context, account aws.Config) error {
	_, err := iam.NewFromConfig(account).CreateRole(ctx, &iam.CreateRoleInput{
		RoleName: new("stacksets-exec-7"),
		AssumeRolePolicyDocument: new(`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", ` +
			`"Action": "sts:AssumeRole", "Principal": {"AWS": "arn:aws:iam::999999999999:root"}}]}`),
	})
	return err
}
