package admission

import (
	"slices"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
)

// This file names the likely cause of a denied update that nobody meant to make.

const (
	hintInstalledFalse = "Likely cause: a GitOps tool applies installed: false again, after Hive has set it to true. " +
		"Take spec.installed out of the manifest. In Argo CD, also list it in ignoreDifferences, " +
		"with the sync option RespectIgnoreDifferences=true"
	hintFilledByHive = "Likely cause: the client has dropped a field that Hive filled in, as kubectl replace and " +
		"a client with older Hive types do. Send a patch, or use kubectl apply --server-side without that field"
	hintDropped = "Likely cause, unless you removed it: the client has dropped the field, as kubectl replace and " +
		"a client with older Hive types do. Send a patch, or update the client"
)

// filledByHive has the blocks that Hive's controllers write into a stored object.
var filledByHive = []string{installed, clusterMetadata, poolRef, infrastructure}

func (r *review) addHints() {
	for _, f := range r.verdict.GetFindings() {
		f.Hint = r.hint(f)
	}
}

func (r *review) hint(f *pb.AdmissionFinding) string {
	path := f.GetPath()
	paths := []string{path}
	switch f.GetRule() {
	case installedOneWay.id:
		if r.cd.has(installed) {
			return hintInstalledFalse
		}
	case metadataImmutable.id:
		paths = r.changedMetadata()
	}
	dropped := func(path string) bool { return r.old.has(path) && !r.cd.has(path) }
	switch {
	case !slices.ContainsFunc(paths, dropped):
		return ""
	case slices.ContainsFunc(filledByHive, func(block string) bool { return strings.HasPrefix(path+".", block+".") }):
		return hintFilledByHive
	}
	return hintDropped
}
