package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	layoutHyperShift = "hypershift"
	signingManaged   = "managed"
	signingDelegated = "delegated"
	maxDuration      = 100 * 8760 * time.Hour
)

// Cluster is one guarded cluster.
type Cluster struct {
	Name   string
	Labels labels.Set
	// Kubeconfig is for the cluster that holds the Secrets and ConfigMaps. With no path, that is Purser's own cluster.
	Kubeconfig    File
	Namespace     string
	Classes       []trust.Spec
	APIServers    APIServers
	WatchRequests bool
	// Requests is empty where Purser is to look for HyperShift's operator.
	Requests Requests
}

// Requests says who serves a cluster's request objects.
type Requests string

// The values of the key requests.
const (
	ObserveRequests Requests = "observe"
	DriveRequests   Requests = "drive"
)

// APIServers says how to reach the guarded cluster.
type APIServers struct {
	// Kubeconfig is used if it has a path. Otherwise KubeconfigSecret is, if it is
	// set and exists, and otherwise the cluster's Kubeconfig.
	Kubeconfig       File
	KubeconfigSecret string
	// Addresses has the host:port of each replica. With none, the replicas are HyperShift's pods.
	Addresses []string
}

// clusterEntry is a cluster as it is written.
type clusterEntry struct {
	Cluster
	// shared has the settings that apply to all of the cluster's classes.
	shared                             trust.Spec
	classes                            []classEntry
	agentsAt                           []yamlread.Value
	layout, signing                    string
	sealKeys                           bool
	nameAt, layoutAt, classesAt, total yamlread.Value
	watchAt                            yamlread.Value
}

// newEntry returns an entry, and the keys that clusters and discover have in common.
func (p *parser) newEntry(v yamlread.Value) (*clusterEntry, yamlread.Keys) {
	e := &clusterEntry{total: v, sealKeys: true, Cluster: Cluster{Kubeconfig: File{at: v}}}
	e.shared = trust.Spec{TotalBundleConfigMap: "total-client-ca", LeafGracePeriod: 10 * time.Minute}
	return e, yamlread.Keys{
		"labels":               e.labels,
		"kubeconfig":           p.path(&e.Kubeconfig),
		"layout":               yamlread.At(&e.layoutAt, yamlread.Text(&e.layout, yamlread.OneOf(layoutHyperShift))),
		"signing":              yamlread.Text(&e.signing, yamlread.OneOf(signingManaged, signingDelegated)),
		"watchRequests":        yamlread.At(&e.watchAt, yamlread.Boolean(&e.WatchRequests)),
		"requests":             yamlread.Text(&e.Requests, yamlread.OneOf(ObserveRequests, DriveRequests)),
		"leafGracePeriod":      yamlread.Duration(&e.shared.LeafGracePeriod, 0, maxDuration),
		"otherCAs":             yamlread.Each(e.otherCA),
		"sealKey":              yamlread.Boolean(&e.sealKeys),
		"drillEvery":           yamlread.Duration(&e.shared.DrillEvery, time.Second, maxDuration),
		"signerClasses":        yamlread.At(&e.classesAt, yamlread.Each(e.class)),
		"totalBundleConfigMap": yamlread.At(&e.total, yamlread.Text(&e.shared.TotalBundleConfigMap, checkObjectName)),
		"apiServers": func(v yamlread.Value) error {
			return v.Mapping(yamlread.Keys{
				"kubeconfig": p.path(&e.APIServers.Kubeconfig),
				"endpoints":  yamlread.Texts(new([]string), e.addEndpoint),
				"publicURL":  yamlread.Text(&e.shared.Server, checkPublicURL),
			})
		},
	}
}

func (p *parser) cluster(v yamlread.Value) error {
	e, known := p.newEntry(v)
	known["name"] = yamlread.At(&e.nameAt, yamlread.Text(&e.Name, checkClusterName))
	known["agents"] = yamlread.Each(e.agent)
	known["namespace"] = yamlread.Text(&e.Namespace, checkLabelName)
	switch err := v.Mapping(known); {
	case err != nil:
		return err
	case e.Name == "":
		return v.Errorf("name is required")
	case e.Namespace == "":
		return v.Errorf("namespace is required: it holds the signers' Secrets and ConfigMaps")
	}
	if err := cmp.Or(p.claim(e.nameAt, claim{kind: "the name", name: e.Name}), e.complete(v)); err != nil {
		return err
	}
	p.config.Clusters = append(p.config.Clusters, e.Cluster)
	return p.claimNames(e, e.Name, e.Kubeconfig.Path+"\n"+e.Namespace)
}

// complete checks what is required, and fills in the layout and the defaults.
func (e *clusterEntry) complete(v yamlread.Value) error {
	switch {
	case e.layout != "" && e.classesAt.Given():
		return e.classesAt.Errorf("the layout has classes of its own: give layout or signerClasses, not both")
	case e.layout != "" && e.signing == "":
		return v.Errorf("signing is required with a layout: " +
			"set it to delegated if the platform's operator mints the signers, and to managed if Purser does")
	case e.layout == "" && len(e.classes) == 0:
		return v.Errorf("it has no signer class: list signerClasses, or set layout: hypershift")
	case e.layout == "" && len(e.APIServers.Addresses) == 0:
		return v.Errorf("apiServers.endpoints is required: list the URL of each API server replica")
	case e.Requests != "" && e.watchAt.Given() && !e.WatchRequests:
		return e.watchAt.Errorf("requests: %s needs the request objects to be watched: take out one of the two", e.Requests)
	}
	e.WatchRequests = e.WatchRequests || e.Requests != ""
	if e.layout == layoutHyperShift {
		e.classes, e.shared.HyperShift = hyperShiftClasses(e.layoutAt), true
		if e.APIServers.Kubeconfig.Path == "" {
			e.APIServers.KubeconfigSecret = hyperShiftKubeconfigSecret
		}
	}
	if e.shared.Server == "" && len(e.APIServers.Addresses) > 0 {
		e.shared.Server = "https://" + e.APIServers.Addresses[0]
	}
	e.Classes = make([]trust.Spec, 0, len(e.classes))
	for i, class := range e.classes {
		spec := class.Spec
		spec.OtherCAs, spec.Agents, spec.Pods = e.shared.OtherCAs, e.shared.Agents, len(e.APIServers.Addresses) == 0
		spec.ClearKey = spec.ClearKey || !e.sealKeys
		if i == 0 { // one drill covers the cluster
			spec.DrillEvery = e.shared.DrillEvery
		}
		spec.Cluster, spec.Namespace, spec.HyperShift = e.Name, e.Namespace, e.shared.HyperShift
		spec.TotalBundleConfigMap, spec.LeafGracePeriod = e.shared.TotalBundleConfigMap, e.shared.LeafGracePeriod
		spec.Server, spec.Delegated = e.shared.Server, e.signing == signingDelegated
		e.Classes = append(e.Classes, spec)
	}
	return e.checkAgents()
}

// claimNames refuses two uses of one object, since they would undo each other's writes.
func (p *parser) claimNames(e *clusterEntry, cluster, namespace string) error {
	err := p.claim(e.total, claim{namespace, "ConfigMap", e.shared.TotalBundleConfigMap})
	for _, suffix := range []string{trust.OrderSuffix, trust.ReportsSuffix} {
		err = cmp.Or(err, p.claim(e.total, claim{namespace, "ConfigMap", e.shared.TotalBundleConfigMap + suffix}))
	}
	for _, c := range e.classes {
		err = cmp.Or(err,
			p.claim(c.at, claim{cluster, "the name", c.Name}),
			p.claim(c.at, claim{namespace, "Secret", c.SignerSecret}),
			p.claim(c.at, claim{namespace, "ConfigMap", c.BundleConfigMap}))
		for i, leaf := range c.Leaves {
			err = cmp.Or(err, p.claim(c.leavesAt[i], claim{namespace, "Secret", leaf.Secret}))
		}
	}
	return err
}

func (e *clusterEntry) labels(v yamlread.Value) error {
	e.Labels = labels.Set{}
	return v.Entries(func(key string, keyAt, item yamlread.Value) error {
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			return keyAt.Errorf("%.60q is not a label's key: %s", key, problems[0])
		}
		e.Labels[key] = item.String()
		return yamlread.Text(new(string), checkLabelValue)(item)
	})
}

func checkLabelValue(s string) string { return strings.Join(validation.IsValidLabelValue(s), "; ") }

// parseEndpoint returns the host:port of a replica's URL.
func parseEndpoint(s string) (string, error) {
	u, ok := httpsURL(s)
	if !ok || strings.Trim(u.Path, "/") != "" {
		return "", errors.New("must be the URL of one replica, such as https://10.0.0.1:6443, with no user or path")
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(strings.TrimLeft(u.Port(), "0"), "443")), nil
}

const maxEndpoints = 1000

// addEndpoint adds a replica's address, or returns what is wrong with its URL.
func (e *clusterEntry) addEndpoint(s string) string {
	address, err := parseEndpoint(s)
	if err != nil {
		return err.Error()
	}
	if len(e.APIServers.Addresses) == maxEndpoints {
		return fmt.Sprintf("a cluster has at most %d endpoints: list only its own API server replicas", maxEndpoints)
	}
	if slices.Contains(e.APIServers.Addresses, address) {
		return fmt.Sprintf("%s is listed twice: list each replica once", address)
	}
	e.APIServers.Addresses = append(e.APIServers.Addresses, address)
	return ""
}

func httpsURL(s string) (*url.URL, bool) {
	u, err := url.Parse(s)
	if err != nil || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, false
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	return u, err == nil && port > 0 && u.Scheme == "https" && u.Hostname() != ""
}

func checkPublicURL(s string) string {
	if _, ok := httpsURL(s); !ok {
		return "must be a URL such as https://api.example.com:6443, with no user"
	}
	return ""
}

const clusterName = `^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`

var (
	checkClusterName = yamlread.Matching(clusterName,
		"1 to 128 letters, digits, '.', '_' or '-', and start with a letter or digit")
	checkLabelName = yamlread.Matching(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`,
		"1 to 63 lower-case letters, digits or '-', and not start or end with '-'")
)

func checkObjectName(s string) string {
	switch {
	case len(validation.IsDNS1123Subdomain(s)) > 0:
		return fmt.Sprintf("%.60q is not a Kubernetes name: use up to 253 lower-case letters, digits, '-' or '.'", s)
	case strings.HasPrefix(s, trust.ProbeSecretPrefix):
		return fmt.Sprintf("names that start with %s are kept for Purser's probes: choose another", trust.ProbeSecretPrefix)
	}
	return ""
}
