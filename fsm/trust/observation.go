package trust

import (
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Reasons for waits that the class and revocation machines share.
const (
	ReasonClusterGone         = "ClusterGone"
	ReasonWaitingForAvailable = "WaitingForAvailable"
	reasonWaitingForOperator  = "WaitingForOperator"
)

// AwaitOperator decides to wait until the platform has done something.
func AwaitOperator(task string) *fsm.Decision {
	return fsm.Await(reasonWaitingForOperator, "waiting for the platform's operator to "+task)
}

// Observation is a snapshot of a class. It comes from live reads, and from the responses to the machine's own writes.
type Observation struct {
	Spec Spec
	// NamespaceUID is empty when the namespace is missing or being deleted.
	NamespaceUID     string
	NamespaceCreated time.Time
	NamespaceEnding  bool
	Signer           KeyPair
	Bundle           Bundle
	Total            Bundle
	// Mounted is Spec.MountedConfigMap, and Prompts is what the kubelets were last asked to deliver.
	Mounted Bundle
	Prompts Prompts
	// Leaves follows the order of Spec.Leaves.
	Leaves []KeyPair
	// Probes has the probes of the held signers and those that Needs asked for, and from time to time all probes.
	Probes     []KeyPair
	APIServers APIServers
	// DelegatedAuth is as it was last read, and DelegatedAuthDue is when to read it again. Both may be zero.
	DelegatedAuth    DelegatedAuth
	DelegatedAuthDue time.Time
	// SettledAt is when the last CleanDelegatedAuth has settled.
	SettledAt time.Time
	// Cleaned has the CAs that it removed, unless someone else has written the total bundle since.
	Cleaned Certs

	// SignerDraft and WitnessDraft exist only in this process's memory.
	SignerDraft  *Cert
	WitnessDraft *Cert

	// Siblings are the logged states of the cluster's other classes, and SiblingSpecs their configs.
	// Former are the classes that have left the config.
	Siblings, Former []*pb.Class
	SiblingSpecs     []Spec
	Orders           Orders
	Agents           []Agent
	Blocks           Blocks
	OwnCA            OwnCA
	// RequestsProblem says why the cluster's request objects are not being served.
	RequestsProblem string
	// AccessFindings says what is wrong with Purser's own access to the cluster.
	AccessFindings []*pb.Finding
	// RestoreSeq is the record of the log's last restore, or 0.
	RestoreSeq uint64
	fsm.Feedback
}

// Needs is what a machine wants read, beside the class's own objects.
type Needs struct {
	// Probes has the fingerprints of signers.
	Probes []string
	// DelegatedAuth asks for the ConfigMap DelegatedAuthName to be read whenever that is due.
	DelegatedAuth bool
	// Since asks for the bundles' histories from these versions on.
	Since Versions
}

// Versions has a resourceVersion of each bundle. Mounted may be empty.
type Versions struct {
	Bundle, Total, Mounted string
	// MountedLate says that the mounted bundle was yet to lose the keys in question.
	MountedLate bool
}

// NoNamespace says why NamespaceUID is empty.
func (o Observation) NoNamespace() string {
	if o.NamespaceEnding {
		return "namespace " + o.Spec.Namespace + " is being deleted"
	}
	return "namespace " + o.Spec.Namespace + " does not exist"
}

// KeyPair is the public part of a Secret with tls.crt and tls.key.
type KeyPair struct {
	Secret string
	// Cert is the first certificate, if one can be read.
	Cert *Cert
	// Chain has the CA certificates in the Secret, under any key.
	Chain Certs
	// Problem says why a Secret that has data cannot be used.
	Problem string
	// Version is the resourceVersion.
	Version string
	// Asked says that a request for a new certificate is pending.
	Asked bool
	Seal  Seal
}

// Seal is how a Secret holds its private key.
type Seal int

// The kinds of seal.
const (
	Clear Seal = iota
	Sealed
	// SealedByRetiredKey is a seal from before purser replace-key.
	SealedByRetiredKey
)

// Ask returns the effect that asks the platform for a new certificate.
func (k KeyPair) Ask() AskRegeneration { return AskRegeneration{Secret: k.Secret, Version: k.Version} }

// Empty reports whether the Secret is missing or has no data.
func (k KeyPair) Empty() bool { return k.Cert == nil && k.Problem == "" }

// Usable reports whether the Secret holds a certificate with its key.
func (k KeyPair) Usable() bool { return k.Cert != nil && k.Problem == "" }

// Bundle is a ConfigMap of CA certificates.
type Bundle struct {
	ConfigMap string
	// Version is the resourceVersion. It is empty when the ConfigMap is missing.
	Version string
	Certs   Certs
	// Damaged counts the certificate blocks that cannot be parsed.
	Damaged int
	// History has each version in a row, as far back as that is known, and ends with Version.
	History []Revision
}

// Revision is one version of a bundle, with the key ids that it held.
type Revision struct {
	Version string
	Keys    []string
}

// Regained reports whether the bundle has, or may have, held a selected key at any time after a version. A replica may
// still load such a version, though Purser never read it. With leaving, the keys were on their way out at that version,
// and count only once they have all been gone.
func (b Bundle) Regained(version string, selects func(keyID string) bool, leaving bool) bool {
	if b.Version == version {
		return false
	}
	i := slices.IndexFunc(b.History, func(r Revision) bool { return r.Version == version })
	return i < 0 || slices.ContainsFunc(b.History[i+1:], func(r Revision) bool {
		holds := slices.ContainsFunc(r.Keys, selects)
		leaving = leaving && holds
		return holds && !leaving
	})
}

// APIServers is what is known of the guarded cluster without asking it.
type APIServers struct {
	Replicas *pb.ReplicaSet
	// Problem says why the replicas cannot be probed now.
	Problem string
	// Refusal says why Purser will not use the kubeconfig that it was given.
	Refusal string
	// ClientCerts are those of Purser's own kubeconfigs, with their chains.
	ClientCerts Certs
	// ServerCAs are what Purser checks the replicas' serving certificates against.
	ServerCAs Certs
	// ServerName is the name that they are checked for, where that is not their host.
	ServerName string
	// Unverified says that the kubeconfig turns that check off.
	Unverified bool
	// HoldsSigner says that the class's Secrets are in the guarded cluster, or may be. Doubt says why Purser cannot
	// tell, and Unreached that this is only because the guarded cluster has not answered yet.
	HoldsSigner, Unreached bool
	Doubt                  string
	// HostsPurser says that Purser's own pod runs in the guarded cluster.
	HostsPurser bool
}

// Held returns the certificates in the signer Secret and the class bundle.
func (o Observation) Held() Certs {
	var held Certs
	if o.Signer.Cert != nil {
		held = append(held, o.Signer.Cert)
	}
	return append(held, o.Bundle.Certs...).Distinct()
}

// Regained is Bundle.Regained for each bundle that may reach a replica. A platform merges all of the class bundle.
func (o Observation) Regained(since Versions, selects func(keyID string) bool, leaving bool) bool {
	return o.Total.Regained(since.Total, selects, leaving) ||
		since.Mounted != "" && o.Mounted.Regained(since.Mounted, selects, since.MountedLate) ||
		o.Spec.Delegated && o.Bundle.Regained(since.Bundle, selects, false)
}

// Certificates returns all that the class's objects hold.
func (o Observation) Certificates() Certs {
	all := slices.Concat(o.Signer.Chain, o.Bundle.Certs, o.Total.Certs)
	for _, leaf := range o.Leaves {
		all = append(all, leaf.Chain...)
	}
	return all
}
