package config

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/server/internal/files/yamlread"
)

// Discover makes a cluster of each namespace that matches a selector.
type Discover struct {
	Selector string
	// Pattern has no name and no namespace.
	Pattern Cluster
}

func (p *parser) discover(v yamlread.Value) error {
	var selector string
	e, known := p.newEntry(v)
	known["namespaceSelector"] = yamlread.Text(&selector, selecting("it would match every namespace: name a label"))
	if err := v.Mapping(known); err != nil {
		return err
	}
	if selector == "" {
		return v.Errorf("namespaceSelector is required, such as hypershift.openshift.io/hosted-control-plane=true")
	}
	if err := e.complete(v); err != nil {
		return err
	}
	p.config.Discover = append(p.config.Discover, Discover{Selector: selector, Pattern: e.Cluster})
	scope := fmt.Sprint("discover ", len(p.config.Discover))
	return p.claimNames(e, scope, scope)
}

// selecting returns a check for a label selector. ifEmpty is the message for a selector that names no label.
func selecting(ifEmpty string) func(string) string {
	return func(s string) string {
		switch selector, err := labels.Parse(s); {
		case err != nil:
			return fmt.Sprintf("it is not a label selector: %.200v", err)
		case selector.Empty():
			return ifEmpty
		}
		return ""
	}
}

// ForNamespace returns the cluster that a pattern gives a namespace. The pattern's labels override the namespace's.
func (c Cluster) ForNamespace(name string, set labels.Set) Cluster {
	c.Name, c.Namespace, c.Labels, c.Classes = name, name, labels.Merge(set, c.Labels), slices.Clone(c.Classes)
	for i := range c.Classes {
		c.Classes[i].Cluster, c.Classes[i].Namespace = name, name
	}
	return c
}
