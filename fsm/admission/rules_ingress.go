package admission

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file has the rules on names, domains and certificates. Each gives a 400.

const (
	ingressPath = "spec.ingress"
	bundlesPath = "spec.certificateBundles"
	maxName     = 63
)

func lengthRule(id, path string) rule {
	return rule{id, func(r *review) {
		if length := len(r.cd.get(path)); length > maxName {
			r.refuse(path, fmt.Sprintf("it has %d bytes, and may have %d", length, maxName), "shorten it")
		}
	}}
}

var ingressDefault = rule{"ingress-default", func(r *review) {
	all := r.cd.at(ingressPath).list()
	if len(all) > 0 && !slices.ContainsFunc(all, func(v value) bool { return v.get("name") == "default" }) {
		r.refuse(ingressPath, "no entry is named default", "add one, or rename one")
	}
}}

// eachItem reports the path of a field in each item of a list in which that field is wrong.
func (r *review) eachItem(list, field string, wrong func(string) bool, report func(path string)) {
	for i, item := range r.cd.at(list).list() {
		if wrong(item.get(field)) {
			report(fmt.Sprintf("%s[%d].%s", list, i, field))
		}
	}
}

var ingressWildcard = rule{"ingress-wildcard", func(r *review) {
	r.eachItem(ingressPath, "domain", func(name string) bool { return strings.HasPrefix(name, "*") }, func(path string) {
		r.refuse(path, "it starts with *", "leave the wildcard out, since the router adds it")
	})
}}

// underCluster matches the two names literally, where Hive puts them into a regular expression.
// As in Hive, any one character may join them, so that what Hive has admitted stays valid.
func underCluster(domain, cluster, base string) bool {
	rest, ok := strings.CutSuffix(strings.ToLower(domain), strings.ToLower(base))
	joint, size := utf8.DecodeLastRuneInString(rest)
	return ok && joint != '\n' && strings.HasSuffix(rest[:len(rest)-size], "."+strings.ToLower(cluster))
}

var ingressDomain = rule{"ingress-domain", func(r *review) {
	cluster, base := r.cd.get("spec.clusterName"), r.cd.get("spec.baseDomain")
	outside := func(domain string) bool { return !underCluster(domain, cluster, base) }
	r.eachItem(ingressPath, "domain", outside, func(path string) {
		r.refuse(path, "it is not under the cluster's domain", "make it end in .<spec.clusterName>.<spec.baseDomain>")
	})
}}

var ingressCert = rule{"ingress-cert", func(r *review) {
	bundles := map[string]bool{"": true}
	for _, bundle := range r.cd.at(bundlesPath).list() {
		bundles[bundle.get("name")] = true
	}
	r.eachItem(ingressPath, "servingCertificate", func(name string) bool { return !bundles[name] }, func(path string) {
		r.refuse(path, "it names no certificate bundle", "add one of that name to "+bundlesPath+", or correct the name")
	})
}}

var ingressCleared = rule{"ingress-cleared", func(r *review) {
	if len(r.old.at(ingressPath).list()) > 0 && len(r.cd.at(ingressPath).list()) == 0 {
		r.refuse(ingressPath, "it had entries, and has none", "keep at least the entry named default")
	}
}}

const bundleSecretField = "certificateSecretRef.name"

func isEmpty(text string) bool { return text == "" }

// bundleName stops at a bundle that breaks bundleSecret, so that the first broken bundle is the one reported.
var bundleName = rule{"bundle-name", func(r *review) {
	for i, bundle := range r.cd.at(bundlesPath).list() {
		if bundle.empty("name") {
			r.refuse(fmt.Sprintf("%s[%d].name", bundlesPath, i), "it is empty", "name the bundle")
		} else if bundle.empty(bundleSecretField) {
			return
		}
	}
}}

var bundleSecret = rule{"bundle-secret", func(r *review) {
	r.eachItem(bundlesPath, bundleSecretField, isEmpty, func(path string) {
		r.refuse(path, "it is empty", "name a Secret, also for a certificate that is to be generated")
	})
}}

var managesDNS = filled("spec.manageDNS")

var dnsDomain = rule{"dns-domain", func(r *review) {
	domain := r.cd.get("spec.baseDomain")
	_, parent, dotted := strings.Cut(domain, ".")
	switch {
	case len(r.ManagedDomains) == 0:
		r.refuse("spec.baseDomain", "no managed domain is configured",
			"turn spec.manageDNS off, or give Purser Hive's file of managed domains (MANAGED_DOMAINS_FILE)")
	case !dotted || !slices.Contains(r.ManagedDomains, parent) || slices.Contains(r.ManagedDomains, domain):
		r.refuse("spec.baseDomain", "with spec.manageDNS, it must be one label under a managed domain, and not one itself",
			"choose one under "+choices(r.ManagedDomains))
	}
}}.when(managesDNS)

// choices lists what the configuration allows.
func choices(all []string) string {
	const shown = 10
	if len(all) > shown {
		return strings.Join(all[:shown], ", ") + " and others"
	}
	return strings.Join(all, ", ")
}
