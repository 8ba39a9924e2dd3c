package admission

import (
	"slices"
	"strings"
)

// This file has the rules on how a new cluster is installed, and on its deletion.

const (
	installed    = "spec.installed"
	provisioning = "spec.provisioning"
	installRef   = "spec.clusterInstallRef"
	poolRef      = "spec.clusterPoolRef"

	manifestsConfigMap = provisioning + ".manifestsConfigMapRef"
	manifestsSecret    = provisioning + ".manifestsSecretRef"

	recoveryLabel        = Group + "/disable-creation-webhook-for-dr"
	protectionAnnotation = Group + "/protected-delete"
)

func notInstalled(r *review) bool { return !r.cd.is(installed) }

var installRefConflict = rule{"install-ref-conflict", func(r *review) {
	if r.cd.has(provisioning) && r.cd.has(installRef) {
		r.flag(forbidden, provisioning, "it is set beside "+installRef, "keep one of the two")
	}
}}.only(notInstalled)

var provisioningRequired = rule{"provisioning-required", func(r *review) {
	if !r.cd.has(provisioning) && !r.cd.has(installRef) {
		r.flag(required, provisioning, "nothing says how to install the cluster", "add it or, to adopt a cluster that runs, set "+installed)
	}
}}.only(notInstalled)

var installConfig = rule{"install-config", func(r *review) {
	if path := provisioning + ".installConfigSecretRef.name"; r.cd.has(provisioning) && r.cd.empty(path) {
		r.flag(required, path, "it is required", "name the Secret with install-config.yaml")
	}
}}.only(notInstalled)

var sshKey = rule{"ssh-key", func(r *review) {
	if ref := provisioning + ".sshPrivateKeySecretRef"; r.cd.has(ref) && r.cd.at(ref).empty("name") {
		r.flag(required, ref+".name", "it is required", "name the Secret with the SSH key, or leave the reference out")
	}
}}

var ibmManifests = rule{"ibm-manifests", func(r *review) {
	if r.cd.has(platformPath+".ibmcloud") && r.cd.has(provisioning) && !r.cd.has(manifestsConfigMap) && !r.cd.has(manifestsSecret) {
		r.flag(required, provisioning, "IBM Cloud needs manifests with its credentials", "set manifestsSecretRef or manifestsConfigMapRef")
	}
}}

var manifestsConflict = rule{"manifests-conflict", func(r *review) {
	if r.cd.has(manifestsConfigMap) && r.cd.has(manifestsSecret) {
		r.flag(invalid, manifestsConfigMap, "it is set beside manifestsSecretRef", "keep one of the two")
	}
}}

var installRefSupported = rule{"install-ref-supported", func(r *review) {
	switch ref := r.cd.at(installRef); {
	case ref == nil:
	case len(r.ClusterInstalls) == 0:
		r.flag(forbidden, installRef, "no implementation of the contract clusterinstall is configured",
			"use "+provisioning+", or give Purser Hive's file of contracts (SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE)")
	case !slices.Contains(r.ClusterInstalls, Implementation{ref.get("group"), ref.get("version"), ref.get("kind")}):
		var names []string
		for _, known := range r.ClusterInstalls {
			names = append(names, strings.Join([]string{known.Group, known.Version, known.Kind}, "/"))
		}
		r.flag(notSupported, installRef+".kind", "its group, version and kind are those of no configured implementation", "use "+choices(names))
	}
}}

func truthy(v *value) bool {
	return slices.Contains([]string{"1", "t", "T", "true", "True", "TRUE"}, v.scalar())
}

func notRecovering(r *review) bool { return !truthy(r.cd.at("metadata.labels").child(recoveryLabel)) }

var poolClaimed = rule{"pool-claimed", func(r *review) {
	if !r.cd.empty(poolRef + ".claimName") {
		r.flag(invalid, poolRef+".claimName", "a new cluster cannot be claimed already", "leave it out, and claim the cluster with a ClusterClaim")
	}
}}

var protectedDelete = rule{"protected-delete", func(r *review) {
	if truthy(r.cd.at("metadata.annotations").child(protectionAnnotation)) {
		r.flag(invalid, "metadata.annotations."+protectionAnnotation, "the cluster is protected from deletion", "if it should go, remove the annotation first")
	}
}}
