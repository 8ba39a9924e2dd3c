package admission

import (
	"fmt"
	"slices"
	"strings"
)

const (
	platformPath = "spec.platform"
	credentials  = "credentialsSecretRef.name"
	certificates = "certificatesSecretRef.name"

	aws            = platformPath + ".aws"
	vsphere        = platformPath + ".vsphere"
	infrastructure = vsphere + ".infrastructure"

	nameCredentials  = "name the Secret with the platform's credentials"
	nameCertificates = "name the Secret with the platform's CA certificates"
	nameRegion       = "name the region to install in"
)

// hivePaths turns a path into the one that Hive reports, which is not always that of the input.
var hivePaths = strings.NewReplacer(".openstack.", ".openStack.", ".ovirt.storage_domain_id", ".ovirt.ovirt_storage_domain_id")

// needs is the rule that a field of a platform is not empty, where that platform is set.
func needs(id, platform, field, remedy string) rule {
	parent := platformPath + "." + platform
	path := parent + "." + field
	reported, problem := hivePaths.Replace(path), "it is required"
	if reported != path {
		problem += ", as " + path
	}
	return rule{id, func(r *review) {
		if r.cd.has(parent) && r.cd.empty(path) {
			r.flag(required, reported, problem, remedy)
		}
	}}
}

var (
	awsCreds  = needs("aws-creds", "aws", credentials, nameCredentials).only(func(r *review) bool { return !assumesRole(r) })
	awsRegion = needs("aws-region", "aws", "region", nameRegion)

	azureCreds    = needs("azure-creds", "azure", credentials, nameCredentials)
	azureRegion   = needs("azure-region", "azure", "region", nameRegion)
	azureDNSGroup = needs("azure-dns-group", "azure", "baseDomainResourceGroupName", "name the resource group of the base domain's DNS zone")

	gcpCreds  = needs("gcp-creds", "gcp", credentials, nameCredentials)
	gcpRegion = needs("gcp-region", "gcp", "region", nameRegion)

	openstackCreds = needs("openstack-creds", "openstack", credentials, nameCredentials)
	openstackCerts = needs("openstack-certs", "openstack.certificatesSecretRef", "name", nameCertificates+", or leave the reference out")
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

// assumesRole is never true in a set that does not know the field. Other rules rest on that too.
func assumesRole(r *review) bool { return r.cd.has(aws + ".credentialsAssumeRole") }

var awsRoleConflict = rule{"aws-role-conflict", func(r *review) {
	if assumesRole(r) && !r.cd.empty(aws+"."+credentials) {
		r.flag(required, aws+".credentialsAssumeRole", "it is set beside credentialsSecretRef", "keep one of the two")
	}
}}

var awsPrivateLink = rule{"aws-privatelink", func(r *review) {
	const path = aws + ".privateLink.enabled"
	switch {
	case !r.cd.is(path):
	case len(r.PrivateLinkRegions) == 0:
		r.flag(forbidden, path, "PrivateLink is not configured", "turn it off, or give Purser Hive's PrivateLink file (AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE)")
	case !slices.Contains(r.PrivateLinkRegions, r.cd.get(aws+".region")):
		r.flag(forbidden, path, "PrivateLink is not configured for the cluster's region", "turn it off, or install in "+choices(r.PrivateLinkRegions))
	}
}}

var vspherePassword = rule{"vsphere-password", func(r *review) {
	report := func(path string) {
		r.flag(forbidden, path, "a password may not be kept in the object", "take it out, and keep it in the Secret of "+vsphere+".credentialsSecretRef")
	}
	if !r.cd.empty(infrastructure + ".password") {
		report(infrastructure + ".password")
	}
	r.eachItem(infrastructure+".vcenters", "password", func(password string) bool { return password != "" }, report)
}}

var vsphereVCenter = rule{"vsphere-vcenter", func(r *review) {
	if r.cd.has(vsphere) && r.cd.empty(vsphere+".vCenter") && len(r.cd.at(infrastructure+".vcenters").list()) == 0 {
		r.flag(required, infrastructure+".vcenters[0]", "there is no vCenter", "add one to the list")
	}
}}

// platforms returns how many are set, of those that the rule set knows.
func (r *review) platforms() (set int) {
	for _, known := range r.knownPlatforms() {
		if r.cd.at(platformPath).child(known.name) != nil {
			set++
		}
	}
	return set
}

func (r *review) knownPlatforms() []*shape { return r.spec().byName["platform"].fields }

var platformRequired = rule{"platform-required", func(r *review) {
	if r.platforms() > 0 {
		return
	}
	var names []string
	for _, known := range r.knownPlatforms() {
		names = append(names, known.name)
	}
	r.flag(required, platformPath, "no platform is set that "+r.name+" knows", "set one of "+strings.Join(names, ", "))
}}

var platformOne = rule{"platform-one", func(r *review) {
	if set := r.platforms(); set > 1 {
		r.flag(invalid, platformPath, fmt.Sprintf("%d platforms are set", set), "keep one")
	}
}}

var dnsPlatform = rule{"dns-platform", func(r *review) {
	if managesDNS(r) && !r.cd.has(aws) && !r.cd.has(platformPath+".azure") && !r.cd.has(platformPath+".gcp") {
		r.flag(invalid, "spec.manageDNS", "Hive manages DNS only on aws, azure and gcp", "turn it off")
	}
}}
