package manifests

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// kustomized is what the kustomizations among some files say about those files.
type kustomized struct {
	// given has each file, and each directory whose kustomization is among them.
	given map[string]bool
	// patches has the files that change other objects, and are no objects themselves.
	patches map[string]bool
}

// reference is a path in a kustomization.
type reference struct {
	yamlread.Value
	patch bool
}

func namedKustomization(file string) bool {
	return slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "Kustomization"}, filepath.Base(file))
}

// A kustomization may leave its kind out.
func isKustomization(file, version string) bool {
	return strings.HasPrefix(version, "kustomize.config.k8s.io/") || version == "" && namedKustomization(file)
}

func surveyKustomizations(files []*pb.ManifestFile) kustomized {
	k := kustomized{given: map[string]bool{}, patches: map[string]bool{}}
	for _, file := range files {
		name := filepath.Clean(file.GetName())
		if k.given[name] = true; !namedKustomization(name) || len(file.GetContent()) > Limit.Size {
			continue
		}
		k.given[filepath.Dir(name)] = true
		// A broken file is reported when it is read.
		_ = yamlread.Documents(name, file.GetContent(), func(v yamlread.Value) error {
			for _, r := range references(v) {
				k.patches[r.from(name)] = k.patches[r.from(name)] || r.patch
			}
			return nil
		})
	}
	return k
}

func (r reference) from(file string) string { return filepath.Join(filepath.Dir(file), r.String()) }

// references returns all that may add or change a ClusterDeployment, apart from what is written inline.
func references(kustomization yamlread.Value) (found []reference) {
	collect := func(patch bool, keys ...string) {
		for _, key := range keys {
			if list := kustomization.Field(key); list.IsList() {
				_ = list.List(func(v yamlread.Value) error { // a broken list is reported when it is searched
					if patch && v.IsMapping() && (!v.Field("target").Given() || mayTarget(v.Field("target"))) {
						v = v.Field("path")
					}
					if v.Given() && (!patch || !v.IsMapping()) && !strings.Contains(v.String(), "\n") {
						found = append(found, reference{v, patch})
					}
					return nil
				})
			}
		}
	}
	collect(false, "resources", "bases", "components", "generators", "helmCharts")
	collect(true, "patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "transformers")
	return found
}

// checkReferences refuses a kustomization that brings in what is not being read.
func (r *fileReader) checkReferences(kustomization yamlread.Value) error {
	for _, each := range references(kustomization) {
		if each.String() == "" || !r.given[each.from(r.name)] {
			return r.refuse(each.Value,
				"it is not among the files to check: name it too, or run kustomize build | purser validate -")
		}
	}
	return nil
}

// mayTarget reports whether a patch's selector may match a ClusterDeployment. Its fields are regular expressions.
func mayTarget(selector yamlread.Value) bool {
	allows := func(field, value string) bool {
		pattern := selector.Field(field).String()
		matches, err := regexp.MatchString("^(?:"+pattern+")$", value)
		return pattern == "" || matches || err != nil
	}
	return selector.IsMapping() && allows("kind", admission.Kind) && allows("group", admission.Group)
}
