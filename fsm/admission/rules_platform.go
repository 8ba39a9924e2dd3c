package admission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/words"
)

const (
	platformPath = "spec.platform"
	credentials  = "credentialsSecretRef.name"
	certificates = "certificatesSecretRef.name"

	aws            = platformPath + ".aws"
	vsphere        = platformPath + ".vsphere"
	infrastructure = vsphere + ".infrastructure"
	// assumeRole is always absent in a rule set that does not know the field. Other rules rely on that too.
	assumeRole = aws + ".credentialsAssumeRole"

	nameCredentials  = "name the Secret with the platform's credentials"
	nameCertificates = "name the Secret with the platform's CA certificates"
	nameRegion       = "name the region to install in"
)

// hivePaths turns a path into the one that Hive reports, which is not always that of the input.
var hivePaths = strings.NewReplacer(".openstack.", ".openStack.", ".storage_domain_id", ".ovirt_storage_domain_id")

// needs is the rule that a field of a platform is not empty, where that platform is set.
func needs(id, platform, field, remedy string) rule {
	parent := platformPath + "." + platform
	path := parent + "." + field
	reported, problem := hivePaths.Replace(path), "it is required"
	if reported != path {
		problem += ", as " + path
	}
	return flags(id, required, reported, problem, remedy).when(has(parent), empty(path))
}

var (
	awsCreds  = needs("aws-creds", "aws", credentials, nameCredentials).when(lacks(assumeRole))
	awsRegion = needs("aws-region", "aws", "region", nameRegion)

	azureCreds    = needs("azure-creds", "azure", credentials, nameCredentials)
	azureRegion   = needs("azure-region", "azure", "region", nameRegion)
	azureDNSGroup = needs("azure-dns-group", "azure", "baseDomainResourceGroupName",
		"name the resource group of the base domain's DNS zone")

	gcpCreds  = needs("gcp-creds", "gcp", credentials, nameCredentials)
	gcpRegion = needs("gcp-region", "gcp", "region", nameRegion)

	openstackCreds = needs("openstack-creds", "openstack", credentials, nameCredentials)
	openstackCerts = needs("openstack-certs", "openstack.certificatesSecretRef", "name",
		nameCertificates+", or leave the reference out")
	openstackCloud = needs("openstack-cloud", "openstack", "cloud", "name the cloud's entry in clouds.yaml")

	vsphereCreds         = needs("vsphere-creds", "vsphere", credentials, nameCredentials)
	vsphereCerts         = needs("vsphere-certs", "vsphere", certificates, nameCertificates)
	vsphereLegacyVCenter = needs("vsphere-vcenter", "vsphere", "vCenter", "name the vCenter's host")
	vsphereDatacenter    = needs("vsphere-datacenter", "vsphere", "datacenter", "name the datacenter")
	vsphereDatastore     = needs("vsphere-datastore", "vsphere", "defaultDatastore", "name the datastore for volumes")

	ovirtCreds   = needs("ovirt-creds", "ovirt", credentials, nameCredentials)
	ovirtCerts   = needs("ovirt-certs", "ovirt", certificates, nameCertificates)
	ovirtCluster = needs("ovirt-cluster", "ovirt", "ovirt_cluster_id", "give the id of the oVirt cluster")
	ovirtStorage = needs("ovirt-storage", "ovirt", "storage_domain_id", "give the id of the storage domain")

	ibmCreds  = needs("ibm-creds", "ibmcloud", credentials, nameCredentials)
	ibmRegion = needs("ibm-region", "ibmcloud", "region", nameRegion)

	nutanixCreds   = needs("nutanix-creds", "nutanix", credentials, nameCredentials)
	nutanixAddress = needs("nutanix-address", "nutanix", "prismCentral.address", "give Prism Central's address")
	nutanixPort    = needs("nutanix-port", "nutanix", "prismCentral.port", "give Prism Central's port")
)

var awsRoleConflict = flags("aws-role-conflict", required, assumeRole, "it is set beside credentialsSecretRef",
	"keep one of the two").when(has(assumeRole), filled(aws+"."+credentials))

var awsPrivateLink = rule{"aws-privatelink", func(r *review) {
	const path = aws + ".privateLink.enabled"
	switch {
	case !r.cd.is(path):
	case len(r.PrivateLinkRegions) == 0:
		r.flag(forbidden, path, "PrivateLink is not configured",
			"turn it off, or give Purser Hive's PrivateLink file (AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE)")
	case !slices.Contains(r.PrivateLinkRegions, r.cd.get(aws+".region")):
		r.flag(forbidden, path, "PrivateLink is not configured for the cluster's region",
			"turn it off, or install in "+choices(r.PrivateLinkRegions))
	}
}}

var vspherePassword = rule{"vsphere-password", func(r *review) {
	report := func(path string) {
		r.flag(forbidden, path, "a password may not be kept in the object",
			"take it out, and keep it in the Secret of "+vsphere+".credentialsSecretRef")
	}
	if !r.cd.empty(infrastructure + ".password") {
		report(infrastructure + ".password")
	}
	r.eachItem(infrastructure+".vcenters", "password", func(password string) bool { return password != "" }, report)
}}

func noVCenters(r *review) bool { return len(r.cd.at(infrastructure+".vcenters").list()) == 0 }

var vsphereVCenter = flags("vsphere-vcenter", required, infrastructure+".vcenters[0]", "there is no vCenter",
	"add one to the list").when(has(vsphere), empty(vsphere+".vCenter"), noVCenters)

// platforms returns the platforms that the rule set knows, and counts those that are set.
func (r *review) platforms() (known []*shape, set int) {
	known = r.spec().byName["platform"].fields
	for _, platform := range known {
		if r.cd.at(platformPath).child(platform.name) != nil {
			set++
		}
	}
	return known, set
}

var platformRequired = rule{"platform-required", func(r *review) {
	if known, set := r.platforms(); set == 0 {
		names := words.List(known, len(known), ", ", func(s *shape) string { return s.name })
		r.flag(required, platformPath, "no platform is set that "+r.name+" knows", "set one of "+names)
	}
}}

var platformOne = rule{"platform-one", func(r *review) {
	if _, set := r.platforms(); set > 1 {
		r.flag(invalid, platformPath, fmt.Sprintf("%d platforms are set", set), "keep one")
	}
}}

var dnsPlatform = flags("dns-platform", invalid, "spec.manageDNS", "Hive manages DNS only on aws, azure and gcp",
	"turn it off").when(managesDNS, lacks(aws), lacks(platformPath+".azure"), lacks(platformPath+".gcp"))
