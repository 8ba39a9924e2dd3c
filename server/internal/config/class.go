package config

import (
	"strings"
	"time"
	"unicode"

	"github.com/purser/purser/fsm/trust"
)

const (
	// minLifetime leaves time to renew, since certificates count in whole seconds.
	minLifetime                = 5 * time.Second
	maxSubjectPart             = 256
	hyperShiftKubeconfigSecret = "service-network-admin-kubeconfig"
)

// classEntry is a signer class with the places that it was written at.
type classEntry struct {
	trust.Spec
	at       value
	leavesAt []value
}

func (e *clusterEntry) class(v value) error {
	c := classEntry{at: v, Spec: trust.Spec{KeyType: trust.ECDSAP256, SignerLifetime: 8760 * time.Hour, LeafLifetime: 720 * time.Hour}}
	err := v.mapping(keys{
		"name":            text(&c.Name, checkLabelName),
		"signerSecret":    text(&c.SignerSecret, checkObjectName),
		"bundleConfigMap": text(&c.BundleConfigMap, checkObjectName),
		"keyType":         text(&c.KeyType, oneOf(trust.ECDSAP256, trust.RSA2048)),
		"signerLifetime":  duration(&c.SignerLifetime, minLifetime, maxDuration),
		"leafLifetime":    duration(&c.LeafLifetime, minLifetime, maxDuration),
		"leaves":          each(c.leaf),
	})
	switch {
	case err != nil:
		return err
	case c.Name == "":
		return v.errorf("name is required")
	case c.SignerSecret == "":
		return v.errorf("signerSecret is required")
	case c.BundleConfigMap == "":
		return v.errorf("bundleConfigMap is required")
	}
	e.classes = append(e.classes, c)
	return nil
}

func (c *classEntry) leaf(v value) error {
	var leaf trust.LeafSpec
	err := v.mapping(keys{
		"secret":     text(&leaf.Secret, checkObjectName),
		"commonName": text(&leaf.CommonName, checkSubjectPart),
		"groups": each(func(v value) error {
			leaf.Groups = append(leaf.Groups, "")
			return text(&leaf.Groups[len(leaf.Groups)-1], checkSubjectPart)(v)
		}),
	})
	switch {
	case err != nil:
		return err
	case leaf.Secret == "":
		return v.errorf("secret is required")
	case leaf.CommonName == "":
		return v.errorf("commonName is required: it is the user's name in the cluster")
	}
	c.Leaves, c.leavesAt = append(c.Leaves, leaf), append(c.leavesAt, v)
	return nil
}

func checkSubjectPart(s string) string {
	if s == "" || len(s) > maxSubjectPart || strings.ContainsFunc(s, unicode.IsControl) {
		return "must be 1 to 256 bytes on one line"
	}
	return ""
}

// hyperShiftClasses has that platform's object names, subjects and lifetimes.
func hyperShiftClasses(at value) []classEntry {
	var classes []classEntry
	for _, owner := range []string{"customer", "sre"} {
		name := owner + "-break-glass"
		classes = append(classes, classEntry{at: at, leavesAt: []value{at}, Spec: trust.Spec{
			Name:            name,
			SignerSecret:    owner + "-system-admin-signer",
			BundleConfigMap: owner + "-system-admin-signer-ca",
			Leaves: []trust.LeafSpec{{
				Secret: owner + "-system-admin-client-cert-key", CommonName: "system:" + name + ":", RandomSuffix: true, Groups: []string{"system:masters"},
			}},
			KeyType:        trust.ECDSAP256,
			SignerLifetime: 7 * 24 * time.Hour,
			LeafLifetime:   36 * time.Hour,
		}})
	}
	return classes
}
