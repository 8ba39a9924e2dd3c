package admission

import "slices"

// These lists are the specification. Each runs from top to bottom.

var ingressRules = []rule{ingressDefault, ingressWildcard, ingressDomain, ingressCert}

var firstCreateRules = slices.Concat(
	[]rule{lengthRule("name-length", "metadata.name"), lengthRule("cluster-name-length", "spec.clusterName")},
	ingressRules, []rule{bundleName, bundleSecret, dnsDomain})

var mutableInBoth = []string{
	"spec.certificateBundles", "spec.clusterMetadata", "spec.controlPlaneConfig", "spec.ingress", "spec.installed",
	"spec.preserveOnDelete", "spec.clusterPoolRef", "spec.powerState", "spec.hibernateAfter",
}

var hive2020 = &RuleSet{
	name:    "hive-2020",
	shape:   shapeOf("common", "more-hive-2020", "spec-hive-2020"),
	mutable: mutableInBoth,
	create: slices.Concat(firstCreateRules, []rule{
		provisioningRequired, installConfig,
		awsCreds, awsRegion,
		azureCreds, azureRegion, azureDNSGroup,
		gcpCreds, gcpRegion,
		openstackCreds, openstackCloud,
		vsphereCreds, vsphereCerts, vsphereLegacyVCenter, vsphereDatacenter, vsphereDatastore,
		ovirtCreds, ovirtCerts, ovirtCluster, ovirtStorage,
		platformRequired, platformOne,
		dnsPlatform, sshKey, poolClaimed,
	}),
	update: slices.Concat([]rule{immutable}, ingressRules, []rule{
		ingressCleared, metadataRequired, metadataImmutable, installedOneWay,
		poolNamespace, poolName, poolClaim, poolAdd, poolRemove,
	}),
	delete: []rule{protectedDelete},
}

var platformRules2026 = []rule{
	awsCreds, awsRoleConflict, awsRegion,
	azureCreds, azureRegion,
	gcpCreds, gcpRegion,
	openstackCreds, openstackCerts, openstackCloud,
	vspherePassword, vsphereCreds, vsphereCerts, vsphereVCenter,
	ibmCreds, ibmRegion,
	nutanixCreds, nutanixAddress, nutanixPort,
	platformRequired, platformOne,
	azureDNSGroup.when(managesDNS),
}

var hive2026 = &RuleSet{
	name:     "hive-2026",
	shape:    shapeOf("common", "more-hive-2026", "spec-hive-2026"),
	semantic: true,
	mutable: slices.Concat(mutableInBoth, []string{
		"spec.installAttemptsLimit", "spec.platform.agentBareMetal.agentSelector",
		"spec.platform.aws.privateLink.additionalAllowedPrincipals", "spec.platform.gcp.discardLocalSsdOnHibernate",
	}),
	deleteNeedsObject: true,
	create: slices.Concat(firstCreateRules,
		[]rule{installRefConflict, provisioningRequired, installConfig}, platformRules2026,
		[]rule{dnsPlatform, awsPrivateLink, sshKey, ibmManifests, manifestsConflict, installRefSupported},
		[]rule{poolClaimed.when(not(recovering))}),
	update: slices.Concat([]rule{vsphereConvert, immutable}, ingressRules, []rule{
		ingressCleared, metadataRequired, metadataImmutable, installedOneWay,
		poolNamespace, poolName, poolCustomization, poolClaim, poolAdd, poolRemove,
	}),
	delete: []rule{protectedDelete},
}
