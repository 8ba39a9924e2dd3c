package admission

import "slices"

const clusterMetadata = "spec.clusterMetadata"

func (r *review) spec() *shape { return r.shape().byName["spec"] }

func (r *review) compare(s *shape, before, after *value, exempt ...string) *comparison {
	return (&comparison{semantic: r.semantic, exempt: exempt}).compare(s, before, after)
}

// changesSpec also warns of what Hive takes in silence. An update with an equal spec meets no
// rule, so that a stored object that is invalid can still drop its finalizer.
func (r *review) changesSpec() bool {
	c := r.compare(r.spec(), r.old.child("spec"), r.cd.child("spec"))
	for _, path := range c.unknown {
		r.warn(path + ": it changes, and " + r.name + " does not know this field, so no rule has checked that")
	}
	for _, field := range []string{"name", bundleSecretField} {
		r.eachItem(bundlesPath, field, isEmpty, func(path string) { r.warn(path + ": it is empty, so the bundle cannot work; a create would be denied") })
	}
	r.verdict.ChangedPaths = c.changed
	return len(c.changed) > 0
}

// convertsVSphere reports an update from vSphere's flat fields to its infrastructure block.
func convertsVSphere(r *review) bool {
	return r.old.has(vsphere) && !r.old.has(infrastructure) && r.cd.has(infrastructure)
}

// vsphereConvert checks such a platform as a new one.
func vsphereConvert(platformRules []rule) rule {
	return rule{"vsphere-convert", func(r *review) { r.run(platformRules) }}.only(convertsVSphere)
}

var immutable = rule{"immutable", func(r *review) {
	exempt := r.mutable
	if convertsVSphere(r) {
		exempt = append(slices.Clip(exempt), vsphere)
	}
	for _, path := range r.compare(r.spec(), r.old.child("spec"), r.cd.child("spec"), exempt...).changed {
		r.refuse(path, "it cannot change once the ClusterDeployment exists", "put it back as it was, or make a new cluster")
	}
}}

var metadataRequired = rule{"metadata-required", func(r *review) {
	if r.cd.is(installed) && !r.cd.has(clusterMetadata) {
		r.flag(required, clusterMetadata, "an installed cluster needs it", "add the cluster's ids, and the Secret of its kubeconfig")
	}
}}

// metadataImmutable lets an installed cluster that has no metadata gain it, which Hive does not.
var metadataImmutable = rule{"metadata-immutable", func(r *review) {
	s, before, after := r.spec().byName["clusterMetadata"], r.old.at(clusterMetadata), r.cd.at(clusterMetadata)
	if !r.old.is(installed) || !r.cd.is(installed) || before == nil || after == nil {
		return
	}
	if changed := r.compare(s, withLateMetadata(s, before, after), after).changed; len(changed) > 0 {
		r.flag(invalid, clusterMetadata, "it cannot change once the cluster is installed", "put back "+choices(changed))
	}
}}

// withLateMetadata copies in what Hive may learn after the install. It can be set or changed, and never removed.
func withLateMetadata(s *shape, before, after *value) *value {
	if !before.has("platform") && after.has("platform") {
		before = before.with(s, "platform", after.at("platform"))
	}
	for _, path := range []string{"platform.aws.hostedZoneRole", "platform.azure.resourceGroupName", "platform.gcp.networkProjectID"} {
		if after.has(path) {
			before = before.with(s, path, after.at(path))
		}
	}
	if ref := "metadataJSONSecretRef"; !after.at(ref).empty("name") {
		before = before.with(s, ref, after.at(ref))
	}
	return before
}

var installedOneWay = rule{"installed-one-way", func(r *review) {
	if r.old.is(installed) && !r.cd.is(installed) {
		r.flag(invalid, installed, "an installed cluster stays installed", "set it to true again")
	}
}}

// poolField is the rule that a field of the pool reference stays as it is.
func poolField(id, field, reported string) rule {
	return rule{id, func(r *review) {
		before, after := r.old.at(poolRef), r.cd.at(poolRef)
		if before != nil && after != nil && len(r.compare(before.shape.byName[field], before.child(field), after.child(field)).changed) > 0 {
			r.flag(invalid, poolRef+"."+reported, "it cannot change", "put "+poolRef+"."+field+" back as it was")
		}
	}}
}

var (
	poolNamespace     = poolField("pool-namespace", "namespace", "namespace")
	poolName          = poolField("pool-name", "poolName", "poolName")
	poolCustomization = poolField("pool-customization", "clusterDeploymentCustomization", "customizationRef")
	poolClaim         = poolField("pool-claim", "claimName", "claimName").only(func(r *review) bool { return !r.old.empty(poolRef + ".claimName") })
)

var poolAdd = rule{"pool-add", func(r *review) {
	if !r.old.has(poolRef) && r.cd.has(poolRef) {
		r.flag(invalid, poolRef, "a cluster cannot join a pool", "leave it out")
	}
}}

var poolRemove = rule{"pool-remove", func(r *review) {
	if r.old.has(poolRef) && !r.cd.has(poolRef) {
		r.flag(invalid, poolRef, "a cluster cannot leave its pool", "put it back as it was")
	}
}}
