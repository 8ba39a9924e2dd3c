package accountfile

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/server/internal/files/yamlread"
)

// Each check returns what is wrong with a text, or "".

var (
	accountIDPattern = regexp.MustCompile(`^[0-9]{12}$`)
	numberPattern    = regexp.MustCompile(`^[0-9][0-9.e+_]{0,30}$`)
	rolePattern      = yamlread.Pattern(`^arn:aws:iam::([0-9]{12}):role/[\w+=,.@/-]{1,576}$`)
	linkPattern      = yamlread.Pattern(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)
	tagPattern       = yamlread.Pattern(`^[\w .:/=+@-]{0,256}$`)
	externalIDChars  = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
)

// CheckAccountID checks an AWS account id. It never restores leading zeros that a tool may have dropped.
func CheckAccountID(s string) string {
	switch {
	case accountIDPattern.MatchString(s):
		return ""
	case numberPattern.MatchString(s):
		return fmt.Sprintf("must be 12 digits, not %s: "+
			"if a tool has read it as a number, put its digits back, with leading zeros, in quotes", s)
	}
	return "must be an AWS account id of 12 digits"
}

// CheckRegion checks the name of a region.
var CheckRegion = yamlread.Matching(`^[a-z]{2,4}(-[a-z]+){1,3}-[0-9]{1,2}$`, "a region such as us-east-1")

// AccountOfRole returns the account id in a role's ARN, or "" if it is not one.
func AccountOfRole(arn string) string {
	if match := rolePattern().FindStringSubmatch(arn); match != nil {
		return match[1]
	}
	return ""
}

var otherPartition = regexp.MustCompile(`^arn:(aws-[a-z-]{1,20}):`)

// CheckRole checks the ARN of a role.
func CheckRole(s string) string {
	switch partition := otherPartition.FindStringSubmatch(s); {
	case partition != nil:
		return fmt.Sprintf("is in the partition %s, and Purser works only in the commercial partition, aws", partition[1])
	case AccountOfRole(s) == "":
		return "must be an ARN, such as arn:aws:iam::123456789012:role/installer"
	}
	return ""
}

// CheckExternalID checks an STS external id.
func CheckExternalID(s string) string {
	if len(s) > 1224 || !externalIDChars.MatchString(s) {
		return "must be 2 to 1224 letters, digits and characters of +=,.@:/-_"
	}
	return ""
}

// checkLink accepts the name of an AccountClaim, or the id of a claim that Purser made.
func checkLink(s string) string {
	if linkPattern().MatchString(s) {
		return ""
	}
	return "must be the name of a claim"
}

func orEmpty(check func(string) string) func(string) string {
	return func(s string) string {
		if s == "" {
			return ""
		}
		return check(s)
	}
}

func first(problems []string) string { return strings.Join(problems[:min(1, len(problems))], "") }

func checkName(s string) string      { return first(validation.IsDNS1123Subdomain(s)) }
func checkNamespace(s string) string { return first(validation.IsDNS1123Label(s)) }
func checkLabel(s string) string     { return first(validation.IsValidLabelValue(s)) }

var checkARN = yamlread.Matching(`^arn:[!-~]{1,1000}$`, "an ARN")
