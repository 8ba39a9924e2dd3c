package manifests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
)

const heron = `apiVersion: hive.openshift.io/v1
kind: ClusterDeployment
metadata: {name: heron}
spec:
  platform: {aws: {region: eu-west-1, credentialsSecretRef: {name: aws}}}
  provisioning: {installConfigSecretRef: {name: config}}
`

func edited(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(heron) }

func outcome(old *pb.ManifestFile, text string) string {
	response, err := Validate(&pb.ValidateRequest{Old: old,
		Files: []*pb.ManifestFile{{Name: "new", Content: []byte(text)}}}, admission.Features{})
	if err != nil {
		return "error: " + err.Error()
	}
	var parts []string
	for _, o := range response.GetObjects() {
		parts = append(parts, fmt.Sprintf("%s:%d %s %d", o.GetFile(), o.GetLine(), o.GetOperation(),
			o.GetVerdict().GetCode()))
	}
	return strings.Join(append(parts, response.GetNotes()...), "; ")
}

func TestTheOldFile(t *testing.T) {
	const created, nothing = "new:1 CREATE 200; new:1: heron is not in old", "error: there is no ClusterDeployment"
	generated, mistyped := edited("name: heron", "generateName: a-"), edited("eu-west-1", "1")
	for name, c := range map[string]struct{ old, text, want string }{
		"an empty List":       {"kind: List\nitems: []", heron, created},
		"an empty typed List": {`{"kind": "ClusterDeploymentList", "items": []}`, heron, created},
		"an empty file":       {"", heron, nothing},
		"a List of others":    {"kind: List\nitems: [{kind: Secret}]", heron, nothing},
		"nothing to check":    {heron, "kind: List\nitems: []", nothing},
		"generated names": {generated + "---\n" + generated, strings.Replace(generated, "eu-west-1", "us-east-2", 1),
			"new:1 CREATE 200; new:1: the object has no name"},
		"a wrong old type": {"\n\n" + mistyped, heron, "old:3 UPDATE 400"},
		"a wrong new type": {"\n\n" + heron, mistyped, "new:1 UPDATE 400"},
		"keys without quotes": {edited("region:", `userTags: {"true": a, "8": b}, region:`),
			edited("region:", "userTags: {on: a, 010: b}, region:"), "new:1 UPDATE 200"},
	} {
		if got := outcome(&pb.ManifestFile{Name: "old", Content: []byte(c.old)}, c.text); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s gives %s, want %s", name, got, c.want)
		}
	}
}

func TestAnotherKindBesideAGoodObject(t *testing.T) {
	const mistyped, skipped = "error: new:8: the kind and apiVersion are nearly Hive's",
		"new:1 CREATE 200; new: documents of kind"
	for other, want := range map[string]string{
		"hive.openshift.io/v1 ClusterDeploymnet":              mistyped,
		"hive.openshift.io/v1 clusterdeployments":             mistyped,
		"hive.openshift.io/v1 Cluster-Deploymnet":             mistyped,
		"hive.openshfit.io/v1 ClusterDeployment":              mistyped,
		"Hive.OpenShift.io/v1 ClusterDeployment":              mistyped,
		"hive.openshift.com/v1 CusterDeployment":              mistyped,
		"hive/v1 ClusterDeployment":                           mistyped,
		"openshift.io/v1 ClusterDeployment":                   mistyped,
		"v1 ClusterDeploymen":                                 mistyped,
		"hive.openshift.io/v1 clusterdeployment":              "new:1 CREATE 200; new:8 CREATE 400",
		"hive.openshift.io/v2 ClusterDeployment":              "new:1 CREATE 200; new:8 CREATE 400",
		"hive.openshift.io/v1 ClusterDeploymentList":          "error: new:10: items: must be a list",
		"hive.openshift.io/v1 MachinePool":                    skipped,
		"hive.openshift.io/v1 SyncSet":                        skipped,
		"hive.openshift.io/v1 ClusterImageSet":                skipped,
		"hive.openshift.io/v1 ClusterDeprovision":             skipped,
		"hive.openshift.io/v1 ClusterDeploymentCustomization": skipped,
		"archive.example.com/v1 ClusterDeployment":            skipped,
		"apps/v1 Deployment":                                  skipped,
		"example.com/v1 IPAllowList":                          skipped,
	} {
		version, kind, _ := strings.Cut(other, " ")
		if got := outcome(nil, fmt.Sprintf("%s---\napiVersion: %s\nkind: %s\nitems: {a: b}\n", heron, version,
			kind)); !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", other, got, want)
		}
	}
}
