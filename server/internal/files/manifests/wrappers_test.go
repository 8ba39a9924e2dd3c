package manifests

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
)

// lark has no region.
const lark = `{apiVersion: hive.openshift.io/v1, kind: ClusterDeployment, metadata: {name: lark}, spec: {
    platform: {aws: {region: '', credentialsSecretRef: {name: aws}}}, installed: true}}`

func larkWith(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(lark) }

func TestAWrapperBesideAGoodFileHidesNothing(t *testing.T) {
	const denied, allowed, alone = "heron lark!", "heron lark", "heron"
	const render, patches, unread = "render it first", "it may patch", "not among the files"
	template := func(parameters string, pairs ...string) string {
		return "kind: Template\nparameters: [" + parameters + "]\nobjects:\n- " + larkWith(pairs...)
	}
	block := "|\n    " + strings.ReplaceAll(edited("heron", "lark", "eu-west-1", "''"), "\n", "\n    ")
	const kustomization = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
	for name, c := range map[string]struct{ text, want string }{
		"a Template":           {template(""), denied},
		"a default":            {template("{name: R, value: 'a\"b'}", "''", "'${R}'"), allowed},
		"an empty default":     {template("{name: R, value: ''}", "''", "'${R}'"), denied},
		"a default of JSON":    {template("{name: I, value: 'true'}", "''", "x", "true", "'${{I}}'"), allowed},
		"no default":           {template("{name: R, required: true}", "''", "'${R}'"), "oc process"},
		"a kind as parameter":  {template("", "ClusterDeployment", "'${KIND}'"), render},
		"a typo inside":        {template("", "ClusterDeployment", "ClusterDeploymnet"), "nearly Hive's"},
		"a List in a Template": {"kind: Template\nobjects:\n- kind: List\n  items:\n  - " + lark, denied},
		"a SyncSet":            {"apiVersion: hive.openshift.io/v1\nkind: SyncSet\nspec:\n  resources:\n  - " + lark, denied},
		"a ManifestWork":       {"kind: ManifestWork\nspec: {workload: {manifests: [" + lark + "]}}", denied},
		"a Policy": {"kind: Policy\nspec: {policy-templates: [{objectDefinition: {kind: ConfigurationPolicy, " +
			"spec: {object-templates: [{objectDefinition: " + lark + "}]}}}]}", denied},
		"a Policy's template": {"kind: Policy\nspec: {x: " + larkWith("''", "'{{hub .x hub}}'") + "}", render},
		"Helm's values":       {"extraObjects:\n- " + lark, denied},
		"an Ansible task":     {"- k8s:\n    definition: " + lark, denied},
		"a ConfigMap":         {"kind: ConfigMap\ndata:\n  a.yaml: " + block, denied},
		"a Secret":            {"kind: Secret\ndata: {a: " + base64.StdEncoding.EncodeToString([]byte(lark)) + "}", denied},
		"a script":            {"kind: Task\nspec:\n  script: " + strings.Replace(block, "|", "|\n    cat <<END", 1), render},
		"a Helm template":     {"{{- if .Values.on }}\n" + heron + "{{- end }}\n", render},
		"a quoted value":      {larkWith("''", "'{{ .Values.region }}'"), render},
		"a variable":          {larkWith("''", "'${REGION}'"), render},
		"Terraform":           {"resource \"kubernetes_manifest\" \"a\" {\n kind = \"ClusterDeployment\"\n}", render},
		"a patch":             {kustomization + "patches: [{patch: p, target: {kind: Cluster.*}}]", patches},
		"a patch by name":     {kustomization + "patches: [{patch: p, target: {name: heron}}]", patches},
		"an inline patch":     {kustomization + "patches:\n- patch: " + block, render},
		"a SyncSet's patch":   {"kind: SyncSet\nspec: {patches: [{kind: ClusterDeployment, patch: x}]}", patches},
		"another resource":    {kustomization + "resources: [../base]", unread},
		"a remote resource":   {kustomization + "resources: ['https://example.com/a']", unread},

		"a directory of which one file is read": {kustomization + "resources: [../dir]", unread},
		"a patch that is not read":              {kustomization + "patches: [{path: ../p.yaml}]", unread},
		"replacements elsewhere":                {kustomization + "replacements: [{path: r.yaml}]", unread},
		"a generator":                           {kustomization + "generators: [../g]", unread},
		"a transformer": {"kind: PatchTransformer\ntarget: {kind: ClusterDeployment}\npatch: x",
			patches},
		"a typed List in a Template": {"kind: Template\nobjects:\n- kind: ClusterDeploymentList\n  items:\n  - " +
			larkWith("kind: ClusterDeployment,", ""), denied},
		"a List without items": {heron + "---\nkind: List\nobjects:\n- " + lark, `unknown key "objects"`},
		"a damaged file":       {"kind: [", "not valid YAML"},

		"a resource that is read":  {kustomization + "resources: [good.yaml]", alone},
		"a patch of another group": {kustomization + "patches: [{path: p, target: {group: apps, name: web}}]", alone},
		"another kind's template":  {"{{- if .Values.on }}\nkind: Service\n{{- end }}\n", alone},
		"another's repeated key":   {"a:\n  b: 1\n  b: 2\n", alone},
		"a patch of another kind":  {kustomization + "patches: [{path: p, target: {kind: Deployment}}]", alone},
		"a reference": {"kind: Secret\nmetadata: {ownerReferences: [{apiVersion: hive.openshift.io/v1, " +
			"kind: ClusterDeployment, name: heron}]}", alone},
		"a comment":              {"kind: Secret\n# kind: ClusterDeployment\n", alone},
		"an annotation's braces": {larkWith("''", "x", "name: lark", "name: lark, annotations: {a: '{{ b }}'}"), allowed},
	} {
		response, err := Validate(&pb.ValidateRequest{Files: []*pb.ManifestFile{
			{Name: "dir/good.yaml", Content: []byte(heron)}, {Name: "dir/other.yaml", Content: []byte(c.text)},
		}}, admission.Features{})
		var got []string
		for _, o := range response.GetObjects() {
			got = append(got, o.GetObject()+map[bool]string{false: "!"}[o.GetVerdict().GetAllowed()])
		}
		refusedAsWanted := !strings.HasPrefix(c.want, alone) && strings.Contains(fmt.Sprint(err), c.want)
		if strings.Join(got, " ") != c.want && !refusedAsWanted {
			t.Errorf("%s gives %q (%v), want %s", name, got, err, c.want)
		}
	}
}

func TestTheFilesThatAKustomizationNames(t *testing.T) {
	for keys, want := range map[string]string{
		"resources: [../base]":                                  "<nil>",
		"resources: [../base]\npatchesStrategicMerge: [p.yaml]": `overlay/p.yaml:1: ClusterDeployment "heron": it may patch`,
		"resources: [../base]\npatches: [{path: p.yaml}]":       "it may patch",
		"resources: [../base]\nreplacements: [{path: r.yaml}]":  "it may patch",
	} {
		request := &pb.ValidateRequest{}
		for name, text := range map[string]string{
			"base/kustomization.yaml": "resources: [heron.yaml]", "base/heron.yaml": heron, ".vscode/a.json": "{// a\n\t[",
			"overlay/kustomization.yaml": keys, "overlay/p.yaml": heron,
			"overlay/r.yaml": "- targets: [{select: {kind: ClusterDeployment}}]",
		} {
			request.Files = append(request.Files, &pb.ManifestFile{Name: name, Content: []byte(text)})
		}
		if _, err := Validate(request, admission.Features{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v", keys, err)
		}
	}
}

func TestAFindingHasItsLine(t *testing.T) {
	const text = "kind: ClusterDeployment\nspec:\n  installed: true\n  platform:\n    aws:\n      x: y\n      region: ''\n"
	response, err := Validate(&pb.ValidateRequest{Files: []*pb.ManifestFile{{Content: []byte(text)}}},
		admission.Features{})
	var got []string
	for _, f := range response.GetObjects()[0].GetVerdict().GetFindings() {
		got = append(got, fmt.Sprint(f.GetRule(), ":", f.GetLine()))
	}
	if fmt.Sprint(got) != "[aws-creds:5 aws-region:7]" {
		t.Errorf("the lines are %s (%v)", got, err)
	}
}
