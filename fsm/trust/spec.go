package trust

import "time"

// KeyType is the kind of key that Purser mints.
type KeyType string

// The key types.
const (
	ECDSAP256 KeyType = "ecdsa-p256"
	RSA2048   KeyType = "rsa-2048"
)

// Spec is a class as configured.
type Spec struct {
	Cluster   string
	Name      string
	Namespace string
	// Server is the URL at which clients reach the cluster.
	Server string
	// HyperShift says that objects carry that platform's labels and annotations.
	HyperShift bool
	// Pods says that the replicas are the pods of a Deployment, which have no agents.
	Pods bool
	// Delegated says that the platform's operator mints and merges, not Purser.
	Delegated bool

	SignerSecret         string
	BundleConfigMap      string
	TotalBundleConfigMap string
	Leaves               []LeafSpec

	KeyType         KeyType
	SignerLifetime  time.Duration
	LeafLifetime    time.Duration
	LeafGracePeriod time.Duration
	// ClearKey leaves the signer's key unsealed between revocations, for other tools.
	ClearKey bool

	// OtherCAs has the fingerprints of others' CAs that may join the total bundle.
	OtherCAs []string
	Agents   []AgentSpec
	// DrillEvery is set on at most one class of a cluster.
	DrillEvery time.Duration
}

// AgentSpec ties an agent to its replica. A worker node's has no Address.
type AgentSpec struct {
	Name, Address string
	// Key verifies the agent's reports. It may be empty.
	Key string
}

// Is reports whether the agent has this name. a may be nil.
func (a *AgentSpec) Is(name string) bool { return a != nil && a.Name == name }

// OrderConfigMap holds the agents' order. Where Purser writes the total bundle, the two change in one write.
func (s Spec) OrderConfigMap() string {
	if s.Delegated {
		return s.TotalBundleConfigMap + OrderSuffix
	}
	return s.TotalBundleConfigMap
}

// HyperShiftMount is the ConfigMap that HyperShift's API servers mount. Its control plane operator builds that from
// the total bundle and other CAs.
const HyperShiftMount = "client-ca"

// MountedConfigMap lies between the total bundle and the replicas, if it exists. It is "" where there is none.
func (s Spec) MountedConfigMap() string {
	if !s.HyperShift || !s.Pods && !s.Delegated || s.TotalBundleConfigMap == HyperShiftMount {
		return ""
	}
	return HyperShiftMount
}

// SignsRequests reports whether the platform also issues the class's certificates for CertificateSigningRequests.
func (s Spec) SignsRequests() bool { return s.HyperShift && s.Delegated }

// ReportsConfigMap holds the agents' reports.
func (s Spec) ReportsConfigMap() string { return s.TotalBundleConfigMap + ReportsSuffix }

// These turn the name of the total bundle into those of the other ConfigMaps that agents use.
const (
	OrderSuffix   = "-order"
	ReportsSuffix = "-reports"
)

// ID is the class's id, CLUSTER/NAME.
func (s Spec) ID() string { return ClassID(s.Cluster, s.Name) }

// ClassID returns the id of a cluster's class.
func ClassID(cluster, name string) string { return cluster + "/" + name }

// LeafSpec is a client certificate that Purser keeps in a Secret.
type LeafSpec struct {
	Secret     string
	CommonName string
	// RandomSuffix makes CommonName a prefix, so that each issue is another user.
	RandomSuffix bool
	Groups       []string
}

// SignerNamePrefix starts the common name of each signer that Purser mints for the class. The time follows.
func (s Spec) SignerNamePrefix() string { return s.Namespace + "_" + s.SignerSecret + "@" }
