package trust

import (
	"bytes"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Each write below creates its object, or carries the resourceVersion that was read, so it fails if the object has
// changed since. Probe, ScanSecrets and Rehearse only read, but are effects and not queries: they can take seconds, so
// they end the step, and the machine judges their result on a new observation.

// DraftSigner mints a signer in memory, so that its key id can be logged
// before it is written. It appears as Observation.SignerDraft.
type DraftSigner struct{}

func (DraftSigner) String() string { return "mint a signer" }

// WriteSigner puts the drafted signer into its Secret.
type WriteSigner struct {
	Secret string
	// Clear leaves the key unsealed, for another tool.
	Clear bool
}

func (e WriteSigner) String() string { return "write Secret " + e.Secret }

// DraftWitness mints a CA, signs one probe and discards the CA's key. It appears as Observation.WitnessDraft.
type DraftWitness struct{}

func (DraftWitness) String() string { return "mint a witness" }

// WriteProbe mints the probe of the observed signer.
type WriteProbe struct{ Secret string }

func (e WriteProbe) String() string { return "write Secret " + e.Secret }

// MoveProbe copies a probe from a Secret of type kubernetes.io/tls, where other controllers take it for a leaf.
type MoveProbe struct{ From, To string }

func (e MoveProbe) String() string { return "write Secret " + e.To }

// DeleteProbe removes a probe's Secret.
type DeleteProbe struct{ Secret string }

func (e DeleteProbe) String() string { return "delete Secret " + e.Secret }

// Reseal writes the key of a signer or a probe again, sealed under Purser's present key or else in the clear.
type Reseal struct {
	Secret string
	Clear  bool
}

func (e Reseal) String() string { return "write Secret " + e.Secret }

// IssueLeaf mints a leaf, with a new key, under the observed signer.
type IssueLeaf struct{ Leaf LeafSpec }

func (e IssueLeaf) String() string { return "write Secret " + e.Leaf.Secret }

// AskRegeneration annotates one version of a Secret, so that the platform's operator replaces its certificate.
type AskRegeneration struct{ Secret, Version string }

func (e AskRegeneration) String() string { return "annotate Secret " + e.Secret }

// EditBundle changes a bundle in one write, and keeps the rest of its text.
type EditBundle struct {
	ConfigMap   string
	Add         Certs
	Drop        Certs
	DropDamaged bool
	// Order, if set, is signed and written with the bundle.
	Order *pb.Order
}

func (e EditBundle) String() string { return "write ConfigMap " + e.ConfigMap }

// Edit returns the edit that gives the bundle all of want and nothing that unwanted selects.
func (b Bundle) Edit(want Certs, unwanted func(*Cert) bool) EditBundle {
	return EditBundle{
		ConfigMap: b.ConfigMap,
		Add:       want.Where(func(c *Cert) bool { return !b.Certs.Has(c.Fingerprint) }),
		Drop:      b.Certs.Where(unwanted),
	}
}

// Changes reports whether the edit does anything.
func (e EditBundle) Changes() bool { return len(e.Add) > 0 || len(e.Drop) > 0 || e.DropDamaged }

// RereadTotal is a query that takes a second snapshot. Its result is the total bundle, as a Bundle.
type RereadTotal struct{}

func (RereadTotal) String() string { return "read the total bundle again" }

// Query implements fsm.Query.
func (RereadTotal) Query() {}

// Result marks Bundle as a query's result.
func (Bundle) Result() {}

// ScanSecrets reads the namespace's Secrets and ConfigMaps. Its result is *Scan.
type ScanSecrets struct {
	// The scan finds the leaves of Signers, and the links of the keys in Lineage.
	Signers Certs
	Lineage Lineage
}

func (ScanSecrets) String() string { return "list the Secrets" }

// Scan is the result of ScanSecrets.
type Scan struct {
	Holdings Holdings
	Links    Certs
	// PurserKey names a Secret that holds Purser's own signing key, or is empty.
	PurserKey string
}

// Result marks Scan as an effect's result.
func (*Scan) Result() {}

// Rehearse tries each write of a revocation as a server-side dry run, and scans. Its result is *Rehearsal.
type Rehearse struct {
	Scan ScanSecrets
	// Hasty gives up on a scan that fails or is slow.
	Hasty bool
}

func (Rehearse) String() string { return "try the revocation's writes as a dry run" }

// Rehearsal is the result of Rehearse.
type Rehearsal struct {
	Scan
	// Immutable names the objects that cannot be changed, and Refused has each other write that would fail.
	Immutable, Refused []string
}

// Holdings is the places in Secrets that hold leaves, apart from Purser's probes.
type Holdings []Holding

// Holding is the certificates under one key of one Secret, bare or in a kubeconfig.
type Holding struct {
	Secret string
	Key    string
	Certs  Certs
	// Askable says that it is the tls.crt of a Secret with the platform's issuer
	// annotation, and that no run of requests for a new one has just failed.
	Askable bool
	// Version and Asked are as in KeyPair.
	Version string
	Asked   bool
}

// Probe asks each replica about the probes of some CAs. Its result is *Answers.
type Probe struct {
	Replicas *pb.ReplicaSet
	// Accept is asked first, so that a 401 below comes from a bundle at least as
	// new as the one that answered this. It may be nil.
	Accept *Cert
	// Refuse is asked next. Where Accept is set, asking stops early at a replica that gives something other than a 401.
	Refuse Certs
	// Links go along with each probe whose CA they lead from, as a thief would send them.
	Links Certs
	// Identify tells the processes apart, and Inspect reads the guarded cluster. Where Accept is
	// set, they may be left out of a round whose answers are not as wanted.
	Identify, Inspect bool
	// Rehearse makes an inspection try the write of CleanDelegatedAuth as a dry run.
	Rehearse bool
	// Patient allows slow replicas more time. The first round of a step does
	// not, so that a dead replica is reported, or passed over, at once.
	Patient bool
}

func (e Probe) String() string {
	return "probe " + words.Count(len(e.Replicas.GetReplicas()), "replica")
}

func (e Probe) same(other Probe) bool {
	sameCert := func(a, b *Cert) bool { return a == b || a != nil && b != nil && a.Fingerprint == b.Fingerprint }
	return proto.Equal(e.Replicas, other.Replicas) && e.Identify == other.Identify && e.Inspect == other.Inspect &&
		slices.EqualFunc(e.Links, other.Links, sameCert) &&
		sameCert(e.Accept, other.Accept) && slices.EqualFunc(e.Refuse, other.Refuse, sameCert)
}

// Answers is the result of Probe. Its verdicts are ACCEPTED or UNKNOWN: whether
// a 401 is a refusal is for the revocation machine to judge.
type Answers struct {
	Round      *pb.Round
	Handshakes []Handshake
	// Inspection is nil where it was not asked for, or was left out.
	Inspection *Inspection
}

// Result marks Answers as an effect's result.
func (*Answers) Result() {}

// Serving returns the certificate chains that the replicas served with.
func (a *Answers) Serving() Certs {
	var serving Certs
	for _, h := range a.Handshakes {
		serving = append(serving, h.Serving...)
	}
	return serving
}

// Handshake is what a replica shows of itself when it is connected to.
type Handshake struct {
	Replica *pb.Replica
	Serving Certs
	// ClientCAs has the subject of each CA that it takes client certificates from, in DER.
	ClientCAs [][]byte
	// Clock is its own time, if it has told.
	Clock time.Time
}

// Names counts the client CAs with this subject.
func (h Handshake) Names(subject []byte) (n int) {
	for _, name := range h.ClientCAs {
		if bytes.Equal(name, subject) {
			n++
		}
	}
	return n
}

// Inspection is what the guarded cluster says of itself.
type Inspection struct {
	Via           *pb.Replica
	Listings      []Listing
	DelegatedAuth DelegatedAuth
}
