package claimobjects

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

// alwaysEnabled has the regions that need no opt-in. Each region since 2019 needs one.
var alwaysEnabled = strings.Fields(
	`ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-southeast-1 ap-southeast-2
	ca-central-1 eu-central-1 eu-north-1 eu-west-1 eu-west-2 eu-west-3 sa-east-1 us-east-1 us-east-2 us-west-1 us-west-2`)

// requestOf returns the request without its id, or an error that names a field that Purser cannot honour.
func requestOf(object kube.AccountClaim, settings *account.Settings) (*pb.CreateClaimRequest, error) {
	spec := object.Spec
	if err := refuseFields(object); err != nil {
		return nil, err
	}
	request := &pb.CreateClaimRequest{LegalEntity: spec.LegalEntity.ID, Access: &pb.ClaimAccess{}}
	if spec.ManualSTSMode {
		request.ByocAccountId = spec.BYOCAccountID
		request.Access.StsRoleArn, request.Access.StsExternalId = spec.STSRoleARN, spec.STSExternalID
		return request, nil
	}
	request.Access.Secret = object.Namespace + "/" + spec.CredentialSecret.Name
	if spec.BYOC {
		request.ByocAccountId, request.Access.ByocSecret = spec.BYOCAccountID, spec.BYOCSecret.Name
		return request, nil
	}
	if request.Pool = cmp.Or(spec.AccountPool, "default"); spec.AccountPool == "" && len(settings.Pools) == 1 {
		request.Pool = slices.Collect(maps.Keys(settings.Pools))[0]
	}
	for _, region := range spec.AWS.Regions {
		if !slices.Contains(alwaysEnabled, region.Name) && !slices.Contains(settings.OptInRegions, region.Name) {
			return nil, fmt.Errorf("spec.aws.regions has %.40q, which is not enabled in the pools' accounts: "+
				"choose another, or add it to aws.optInRegions", region.Name)
		}
	}
	return request, nil
}

func refuseFields(object kube.AccountClaim) error {
	const unsupported = "is not supported: take it out"
	spec := object.Spec
	// Whoever can make an object must not reach the Secrets of another namespace through Purser.
	elsewhere := func(secret corev1.SecretReference) bool {
		return secret.Name != "" && cmp.Or(secret.Namespace, object.Namespace) != object.Namespace
	}
	for _, field := range []struct {
		refused   bool
		name, why string
	}{
		{spec.AccountLink != "", "accountLink", "names an account that Purser does not hold for this claim: " +
			"import the Account and this AccountClaim, or empty the field"},
		{spec.AccountOU != "", "accountOU", "is not supported: take it out, and set aws.ouBase in Purser's config"},
		{spec.CustomTags != "", "customTags", unsupported},
		{spec.KMSKeyID != "", "kmsKeyId", unsupported},
		{spec.SupportRoleARN != "", "supportRoleARN", unsupported},
		{spec.FleetManager.TrustedARN != "", "fleetManagerConfig", unsupported + ", and the claim gets a key instead"},
		{elsewhere(spec.CredentialSecret) && !spec.ManualSTSMode, "awsCredentialSecret.namespace",
			"must be the object's own"},
		{elsewhere(spec.BYOCSecret) && !spec.ManualSTSMode, "byocSecretRef.namespace", "must be the object's own"},
		{spec.ManualSTSMode && spec.STSRoleARN == "", "stsRoleARN", "is required with manualSTSMode"},
		{!spec.ManualSTSMode && spec.STSRoleARN != "", "stsRoleARN", "needs manualSTSMode"},
		{!spec.ManualSTSMode && spec.STSExternalID != "", "stsExternalID", "needs manualSTSMode"},
		{spec.BYOC && !spec.ManualSTSMode && spec.BYOCAccountID == "", "byocAWSAccountID", "is required with byoc"},
		{!spec.BYOC && !spec.ManualSTSMode && spec.BYOCAccountID != "", "byocAWSAccountID", "needs byoc"},
		{!spec.BYOC && !spec.ManualSTSMode && spec.BYOCSecret.Name != "", "byocSecretRef", "needs byoc"},
		{(spec.BYOC || spec.ManualSTSMode) && spec.AccountPool != "", "accountPool",
			"cannot go with a customer's own account"},
	} {
		if field.refused {
			return fmt.Errorf("spec.%s %s", field.name, field.why)
		}
	}
	return nil
}
