package admission

import "slices"

const clusterMetadata = "spec.clusterMetadata"

func (r *review) spec() *shape { return r.shape().byName["spec"] }

func (r *review) compare(s *shape, before, after *value, exempt ...string) *comparison {
	c := &comparison{semantic: r.semantic, exempt: exempt}
	c.compare(s, before, after)
	return c
}

// changesSpec also warns of what Hive accepts silently. No rule runs on an update that leaves the spec
// unchanged, so that an invalid stored object can still drop its finalizer.
func (r *review) changesSpec() bool {
	c := r.compare(r.spec(), r.old.child("spec"), r.cd.child("spec"))
	for _, path := range c.unknown {
		r.warn(path + ": it changes, and " + r.name + " does not know this field, so no rule has checked that")
	}
	for _, field := range []string{"name", bundleSecretField} {
		r.eachItem(bundlesPath, field, isEmpty, func(path string) {
			r.warn(path + ": it is empty, so the bundle cannot work; a create would be denied")
		})
	}
	r.verdict.ChangedPaths = c.changed
	return len(c.changed) > 0
}

// convertsVSphere reports an update from vSphere's flat fields to its infrastructure block.
func convertsVSphere(r *review) bool {
	return r.old.has(vsphere) && !r.old.has(infrastructure) && r.cd.has(infrastructure)
}

// vsphereConvert checks a converted platform as it would a new one.
var vsphereConvert = rule{"vsphere-convert", func(r *review) { r.run(platformRules2026) }}.when(convertsVSphere)

var immutable = rule{"immutable", func(r *review) {
	exempt := r.mutable
	if convertsVSphere(r) {
		exempt = append(slices.Clip(exempt), vsphere)
	}
	for _, path := range r.compare(r.spec(), r.old.child("spec"), r.cd.child("spec"), exempt...).changed {
		r.refuse(path, "it cannot change once the ClusterDeployment exists", "put it back as it was, or make a new cluster")
	}
}}

var metadataRequired = flags("metadata-required", required, clusterMetadata, "an installed cluster needs it",
	"add the cluster's ids, and the Secret of its kubeconfig").when(filled(installed), lacks(clusterMetadata))

// metadataImmutable lets an installed cluster that has no metadata gain it, which Hive does not.
var metadataImmutable = rule{"metadata-immutable", func(r *review) {
	if !r.old.is(installed) || !r.cd.is(installed) || !r.old.has(clusterMetadata) || !r.cd.has(clusterMetadata) {
		return
	}
	if changed := r.changedMetadata(); len(changed) > 0 {
		r.flag(invalid, clusterMetadata, "it cannot change once the cluster is installed", "put back "+choices(changed))
	}
}}

func (r *review) changedMetadata() []string {
	s, before, after := r.spec().byName["clusterMetadata"], r.old.at(clusterMetadata), r.cd.at(clusterMetadata)
	return r.compare(s, withLateMetadata(s, before, after), after).changed
}

// withLateMetadata copies in what Hive may learn after the install. It can be set or changed, and never removed.
func withLateMetadata(s *shape, before, after *value) *value {
	if !before.has("platform") && after.has("platform") {
		before = before.with(s, "platform", after.at("platform"))
	}
	for _, path := range []string{
		"platform.aws.hostedZoneRole", "platform.azure.resourceGroupName", "platform.gcp.networkProjectID",
	} {
		if after.has(path) {
			before = before.with(s, path, after.at(path))
		}
	}
	if ref := "metadataJSONSecretRef"; !after.at(ref).empty("name") {
		before = before.with(s, ref, after.at(ref))
	}
	return before
}

var installedOneWay = flags("installed-one-way", invalid, installed, "an installed cluster stays installed",
	"set it to true again").when(wasFilled(installed), empty(installed))

// poolField is the rule that a field of the pool reference does not change.
func poolField(id, field, reported string) rule {
	changes := func(r *review) bool {
		before, after := r.old.at(poolRef), r.cd.at(poolRef)
		return len(r.compare(before.shape.byName[field], before.child(field), after.child(field)).changed) > 0
	}
	return flags(id, invalid, poolRef+"."+reported, "it cannot change", "put "+poolRef+"."+field+" back as it was").
		when(had(poolRef), has(poolRef), changes)
}

var (
	poolNamespace     = poolField("pool-namespace", "namespace", "namespace")
	poolName          = poolField("pool-name", "poolName", "poolName")
	poolCustomization = poolField("pool-customization", "clusterDeploymentCustomization", "customizationRef")
	poolClaim         = poolField("pool-claim", "claimName", "claimName").when(wasFilled(claimName))
)

var poolAdd = flags("pool-add", invalid, poolRef, "a cluster cannot join a pool", "leave it out").
	when(not(had(poolRef)), has(poolRef))

var poolRemove = flags("pool-remove", invalid, poolRef, "a cluster cannot leave its pool", "put it back as it was").
	when(had(poolRef), lacks(poolRef))
