package manifests

import (
	"strings"

	"github.com/purser/purser/fsm/admission"
)

// maxSlips is less than the distance to ClusterDeploymentList, the nearest real kind.
const maxSlips = 3

// isMistyped reports what is meant as Hive's ClusterDeployment, and would be skipped as another kind.
// A wrong case or version is not: the rule decode denies those.
func isMistyped(kind, apiVersion string) bool {
	group, _, hasGroup := strings.Cut(apiVersion, "/")
	checked := strings.EqualFold(kind, admission.Kind) && (!hasGroup || group == admission.Group)
	return !checked && near(kind, admission.Kind) && mayBeHives(apiVersion)
}

// mayBeHives is false for another project's group, which may have a ClusterDeployment of its own.
func mayBeHives(apiVersion string) bool {
	group, _, hasGroup := strings.Cut(strings.ToLower(apiVersion), "/")
	return !hasGroup || near(group, admission.Group) || strings.Contains("."+group+".", ".hive.") || strings.HasSuffix("."+group, ".openshift.io")
}

// near reports that at most maxSlips letters are added, dropped or changed, in any case.
func near(got, want string) bool {
	return within(strings.ToLower(got), strings.ToLower(want), maxSlips)
}

func within(a, b string, slips int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= slips
	}
	return slips > 0 && (within(a[1:], b, slips-1) || within(a, b[1:], slips-1) || within(a[1:], b[1:], slips-1))
}
