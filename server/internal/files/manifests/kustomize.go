package manifests

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// A kustomization may leave its kind out.
func isKustomization(file, kind, version string) bool {
	return strings.HasPrefix(version, "kustomize.config.k8s.io/") ||
		version == "" && (kind == "Kustomization" || strings.HasPrefix(filepath.Base(file), "kustomization."))
}

// checkResources refuses a kustomization that brings in what is not being read.
func (r *fileReader) checkResources(kustomization yamlread.Value) error {
	for _, key := range []string{"resources", "bases", "components", "helmCharts"} {
		list := kustomization.Field(key)
		if !list.IsList() {
			continue
		}
		err := list.List(func(v yamlread.Value) error {
			if r.given[filepath.Join(filepath.Dir(r.name), v.String())] && v.String() != "" {
				return nil
			}
			return v.Errorf("it is not among the files to check: name it too, or run kustomize build | purser validate -")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func withDirectories(files []*pb.ManifestFile) map[string]bool {
	paths := map[string]bool{}
	for _, file := range files {
		for path := filepath.Clean(file.GetName()); !paths[path]; path = filepath.Dir(path) {
			paths[path] = true
		}
	}
	return paths
}

// mayTarget reports whether a patch's selector may match a ClusterDeployment. Its kind is a regular expression.
func mayTarget(selector yamlread.Value) bool {
	if !selector.IsMapping() {
		return false
	}
	kind := selector.Field("kind").String()
	matches, err := regexp.MatchString("^(?:"+kind+")$", admission.Kind)
	return kind == "" || matches || err != nil
}
