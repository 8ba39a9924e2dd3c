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

// Observation is one look at a class. It comes from live reads, and from the answers to the machine's own writes since.
type Observation struct {
	Spec Spec
	// NamespaceUID is empty when the namespace is missing or being deleted.
	NamespaceUID     string
	NamespaceCreated time.Time
	Signer           KeyPair
	Bundle           Bundle
	Total            Bundle
	// Leaves follows the order of Spec.Leaves.
	Leaves     []KeyPair
	Probes     []KeyPair
	APIServers APIServers

	// SignerDraft and WitnessDraft exist only in this process's memory.
	SignerDraft  *Cert
	WitnessDraft *Cert

	// Siblings are the logged states of the cluster's other classes.
	Siblings []*pb.Class
	// RequestsProblem says why the cluster's request objects are not being served.
	RequestsProblem string
	// AccessFindings says what is wrong with Purser's own access to the cluster.
	AccessFindings []*pb.Finding
	// RestoreSeq is the record of the log's last restore, or 0.
	RestoreSeq uint64
	// Last is the outcome of the effect that the last step ran, if any.
	Last fsm.Outcome
}

// KeyPair is the public part of a Secret with tls.crt and tls.key.
type KeyPair struct {
	Secret string
	// Cert is the first certificate, if one can be read.
	Cert *Cert
	// Chain has the certificates that follow it.
	Chain Certs
	// Problem says why a Secret that has data cannot be used.
	Problem string
	// Version is the resourceVersion.
	Version string
	// Asked says that a request for a new certificate is pending.
	Asked bool
}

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
	// HoldsSigner says that the signer Secret lives in the guarded cluster.
	HoldsSigner bool
}

// ProbeOf returns the kept probe that ca issued, or nil.
func (o Observation) ProbeOf(ca *Cert) *KeyPair {
	name := ProbeSecret(o.Spec, ca)
	i := slices.IndexFunc(o.Probes, func(p KeyPair) bool {
		// Any other certificate could get a 401 while its signer is still trusted.
		return p.Secret == name && p.Usable() && p.Cert.ForClients() &&
			p.Cert.NotBefore.Equal(ca.NotBefore) && p.Cert.NotAfter.Equal(ca.NotAfter) && p.Cert.IssuedBy(ca)
	})
	if i < 0 {
		return nil
	}
	return &o.Probes[i]
}

// ProbeSecretPrefix starts the name of each probe's Secret.
const ProbeSecretPrefix = "purser-probe-"

// ProbeSecret names the Secret that keeps the probe of ca.
func ProbeSecret(spec Spec, ca *Cert) string {
	return ProbeSecretPrefix + spec.Name + "-" + ca.Fingerprint[:16]
}

// Held returns the certificates in the signer Secret and the class bundle.
func (o Observation) Held() Certs {
	var held Certs
	if o.Signer.Cert != nil {
		held = append(held, o.Signer.Cert)
	}
	return append(held, o.Bundle.Certs...).Distinct()
}

// maxRoundAge keeps a process that was suspended from acting on old answers.
const maxRoundAge = time.Minute

// Answers returns what the replicas said to want, if that is what just ran and
// the replicas are still the same. Otherwise it returns nil.
func (o Observation) Answers(want Probe, now time.Time) *Answers {
	ran, _ := o.Last.Effect.(Probe)
	answers, _ := o.Last.Result.(*Answers)
	if answers == nil || !ran.same(want) || now.Sub(answers.Round.GetStartTime().AsTime()) > maxRoundAge {
		return nil
	}
	return answers
}
