package config

import (
	"strings"
	"time"
	"unicode"

	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	// minLifetime leaves time to renew, since certificates count in whole seconds.
	minLifetime                = 5 * time.Second
	maxSubjectPart             = 256
	hyperShiftKubeconfigSecret = "service-network-admin-kubeconfig"
)

// classEntry is a signer class with its positions in the file.
type classEntry struct {
	trust.Spec
	at       yamlread.Value
	leavesAt []yamlread.Value
}

func (e *clusterEntry) class(v yamlread.Value) error {
	c, sealKey := classEntry{at: v}, true
	c.KeyType, c.SignerLifetime, c.LeafLifetime = trust.ECDSAP256, 8760*time.Hour, 720*time.Hour
	err := v.Mapping(yamlread.Keys{
		"name":            yamlread.Text(&c.Name, checkLabelName),
		"signerSecret":    yamlread.Text(&c.SignerSecret, checkObjectName),
		"bundleConfigMap": yamlread.Text(&c.BundleConfigMap, checkObjectName),
		"keyType":         yamlread.Text(&c.KeyType, yamlread.OneOf(trust.ECDSAP256, trust.RSA2048)),
		"signerLifetime":  yamlread.Duration(&c.SignerLifetime, minLifetime, maxDuration),
		"leafLifetime":    yamlread.Duration(&c.LeafLifetime, minLifetime, maxDuration),
		"leaves":          yamlread.Each(c.leaf),
		"sealKey":         yamlread.Boolean(&sealKey),
	})
	switch c.ClearKey = !sealKey; {
	case err != nil:
		return err
	case c.Name == "":
		return v.Errorf("name is required")
	case c.SignerSecret == "":
		return v.Errorf("signerSecret is required")
	case c.BundleConfigMap == "":
		return v.Errorf("bundleConfigMap is required")
	}
	e.classes = append(e.classes, c)
	return nil
}

func (c *classEntry) leaf(v yamlread.Value) error {
	var leaf trust.LeafSpec
	err := v.Mapping(yamlread.Keys{
		"secret":     yamlread.Text(&leaf.Secret, checkObjectName),
		"commonName": yamlread.Text(&leaf.CommonName, checkSubjectPart),
		"groups":     yamlread.Texts(&leaf.Groups, checkSubjectPart),
	})
	switch {
	case err != nil:
		return err
	case leaf.Secret == "":
		return v.Errorf("secret is required")
	case leaf.CommonName == "":
		return v.Errorf("commonName is required: it is the user's name in the cluster")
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

// hyperShiftSpecs are HyperShift's two classes, with its object names, subjects and lifetimes.
var hyperShiftSpecs = []trust.Spec{hyperShiftSpec("customer"), hyperShiftSpec("sre")}

func hyperShiftSpec(owner string) trust.Spec {
	name := owner + "-break-glass"
	return trust.Spec{
		Name:            name,
		SignerSecret:    owner + "-system-admin-signer",
		BundleConfigMap: owner + "-system-admin-signer-ca",
		Leaves: []trust.LeafSpec{{
			Secret:     owner + "-system-admin-client-cert-key",
			CommonName: "system:" + name + ":", RandomSuffix: true, Groups: []string{"system:masters"},
		}},
		KeyType:        trust.ECDSAP256,
		SignerLifetime: 7 * 24 * time.Hour,
		LeafLifetime:   36 * time.Hour,
	}
}

func hyperShiftClasses(at yamlread.Value) (classes []classEntry) {
	for _, spec := range hyperShiftSpecs {
		classes = append(classes, classEntry{Spec: spec, at: at, leavesAt: []yamlread.Value{at}})
	}
	return classes
}
