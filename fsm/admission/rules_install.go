package admission

import "slices"

// This file has the rules on how a new cluster is installed, and on its deletion.

const (
	installed    = "spec.installed"
	provisioning = "spec.provisioning"
	installRef   = "spec.clusterInstallRef"
	poolRef      = "spec.clusterPoolRef"
	claimName    = poolRef + ".claimName"

	manifestsConfigMap = provisioning + ".manifestsConfigMapRef"
	manifestsSecret    = provisioning + ".manifestsSecretRef"
	installConfigName  = provisioning + ".installConfigSecretRef.name"
	sshKeyRef          = provisioning + ".sshPrivateKeySecretRef"

	recoveryLabel        = Group + "/disable-creation-webhook-for-dr"
	protectionAnnotation = Group + "/protected-delete"
)

var installRefConflict = flags("install-ref-conflict", forbidden, provisioning, "it is set beside "+installRef,
	"keep one of the two").when(empty(installed), has(provisioning), has(installRef))

var provisioningRequired = flags("provisioning-required", required, provisioning,
	"nothing says how to install the cluster", "add it or, to adopt a cluster that runs, set "+installed).
	when(empty(installed), lacks(provisioning), lacks(installRef))

var installConfig = flags("install-config", required, installConfigName, "it is required",
	"name the Secret with install-config.yaml").when(empty(installed), has(provisioning), empty(installConfigName))

var sshKey = flags("ssh-key", required, sshKeyRef+".name", "it is required",
	"name the Secret with the SSH key, or leave the reference out").when(has(sshKeyRef), empty(sshKeyRef+".name"))

var ibmManifests = flags("ibm-manifests", required, provisioning, "IBM Cloud needs manifests with its credentials",
	"set manifestsSecretRef or manifestsConfigMapRef").
	when(has(platformPath+".ibmcloud"), has(provisioning), lacks(manifestsConfigMap), lacks(manifestsSecret))

var manifestsConflict = flags("manifests-conflict", invalid, manifestsConfigMap, "it is set beside manifestsSecretRef",
	"keep one of the two").when(has(manifestsConfigMap), has(manifestsSecret))

var installRefSupported = rule{"install-ref-supported", func(r *review) {
	switch ref := r.cd.at(installRef); {
	case ref == nil:
	case len(r.ClusterInstalls) == 0:
		r.flag(forbidden, installRef, "no implementation of the contract clusterinstall is configured",
			"use "+provisioning+", or give Purser Hive's file of contracts (SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE)")
	case !slices.Contains(r.ClusterInstalls, Implementation{ref.get("group"), ref.get("version"), ref.get("kind")}):
		var names []string
		for _, known := range r.ClusterInstalls {
			names = append(names, known.Group+"/"+known.Version+"/"+known.Kind)
		}
		r.flag(notSupported, installRef+".kind", "its group, version and kind are those of no configured implementation",
			"use "+choices(names))
	}
}}

func truthy(v *value) bool {
	return slices.Contains([]string{"1", "t", "T", "true", "True", "TRUE"}, v.scalar())
}

func recovering(r *review) bool { return truthy(r.cd.at("metadata.labels").child(recoveryLabel)) }

func protected(r *review) bool {
	return truthy(r.cd.at("metadata.annotations").child(protectionAnnotation))
}

var poolClaimed = flags("pool-claimed", invalid, claimName, "a new cluster cannot be claimed already",
	"leave it out, and claim the cluster with a ClusterClaim").when(filled(claimName))

var protectedDelete = flags("protected-delete", invalid, "metadata.annotations."+protectionAnnotation,
	"the cluster is protected from deletion", "if it should go, remove the annotation first").when(protected)
