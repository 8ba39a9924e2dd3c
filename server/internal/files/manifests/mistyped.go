package manifests

import (
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/purser/purser/fsm/admission"
)

// maxTypos is less than the edit distance to ClusterDeploymentList, the nearest real kind.
const maxTypos = 3

// isMistyped detects a misspelt Hive ClusterDeployment, which would otherwise be skipped as another kind.
// A wrong case or version does not count: the rule "decode" denies those.
func isMistyped(kind, apiVersion string) bool {
	group, _, hasGroup := strings.Cut(apiVersion, "/")
	checked := strings.EqualFold(kind, admission.Kind) && (!hasGroup || group == admission.Group)
	return !checked && near(kind, admission.Kind) && mayBeHives(apiVersion)
}

// mayBeHives is false for another project's group, which may have a ClusterDeployment of its own.
func mayBeHives(apiVersion string) bool {
	group, _, hasGroup := strings.Cut(strings.ToLower(apiVersion), "/")
	underHive := strings.Contains("."+group+".", ".hive.") || strings.HasSuffix("."+group, ".openshift.io")
	return !hasGroup || underHive || near(group, admission.Group)
}

// near reports whether the edit distance is at most maxTypos, ignoring case.
func near(got, want string) bool {
	return len(got) <= len(want)+maxTypos && // a kind may be as long as its file
		levenshtein.ComputeDistance(strings.ToLower(got), strings.ToLower(want)) <= maxTypos
}
