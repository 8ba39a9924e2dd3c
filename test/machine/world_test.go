// Package machine tests the machines on the real engine and the fakes.
package machine

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

const (
	total = "total-client-ca"
	// Each class K has the objects K-signer, K-ca and K-leaf.
	twoClasses = `
clusters:
  - name: prod
    namespace: prod
    signerClasses:
      - {name: ops, signerSecret: ops-signer, bundleConfigMap: ops-ca, signerLifetime: 9h, leafLifetime: 3h,
         leaves: [{secret: ops-leaf, commonName: ops, groups: [admins]}]}
      - {name: sre, signerSecret: sre-signer, bundleConfigMap: sre-ca, leaves: [{secret: sre-leaf, commonName: sre}]}
    apiServers: {endpoints: ["https://a:6443","https://b:6443","https://c:6443"]}
`
)

// world is a harness that checks Purser's promises after every step.
type world struct {
	*servertest.Harness
	t       testing.TB
	config  string
	cluster *fake.Cluster
	entropy pki.Entropy
	// broke is told of a broken promise.
	broke func(format string, args ...any)

	records []*pb.Record
	// replayed is the log folded apart from the server.
	replayed map[string]fsm.Stream
	// revoked maps each key that is claimed revoked to the revocation that claims it.
	revoked map[string]string
	// crossed has the cross-certificates that a holder of an old leaf would send along.
	crossed trust.Certs
	// foreign are the CAs of others that the total bundle must keep.
	foreign trust.Certs
	// totalBefore is the total bundle as Purser's present step found it. stepping is false between steps.
	totalBefore string
	stepping    bool
	// signers has, for each signer Secret, the keys that it has held.
	signers map[string][]string
	// operator is nil under managed signing.
	operator *operator
	steps    int
	// moment orders what happens. It counts the records that have been read, also those that a restore has lost.
	moment int
	// batch is the moment at which the latest reading of the log began. No commit is in two batches.
	batch int
	// parsed saves parsing the same few texts at each step.
	parsed map[string]trust.Certs
	// strays has the CAs that a person has added to a replica's own CA file.
	strays map[*fake.Replica]trust.Certs
	// clusters has cluster, and any others.
	clusters []*fake.Cluster
	// onRecord sees each record once, when it has been replayed.
	onRecord func(*pb.Record)
	onStep   func()
}

// The kinds of signing.
const managed, delegated = "managed", "delegated"

var signings = []string{managed, delegated}

// permittedCAs are the CAs of others that each world's config lists.
var permittedCAs = sync.OnceValue(func() (cas trust.Certs) {
	entropy, now := fake.NewEntropy(1<<40), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range 8 {
		ca, _ := pki.NewCA(entropy, fmt.Sprint("foreign-", i+1), trust.ECDSAP256, now, 1000*time.Hour)
		cas = append(cas, ca.Cert)
	}
	return cas
})

// newWorld adds more to the config.
func newWorld(t testing.TB, signing string, seed uint64, more ...string) *world {
	t.Helper()
	permitted := permittedCAs()
	config := twoClasses + "    signing: " + signing + "\n    otherCAs: [" +
		words.Join(permitted, ", ", func(ca *trust.Cert) string { return strconv.Quote(ca.Fingerprint) }) + "]\n" +
		strings.Join(more, "\n")
	h, err := servertest.New(config, seed)
	if err != nil {
		t.Fatal(err)
	}
	w := &world{
		Harness: h, t: t, config: config, cluster: h.Cluster("prod"), entropy: fake.NewEntropy(^seed), broke: t.Fatalf,
		replayed: map[string]fsm.Stream{}, revoked: map[string]string{}, signers: map[string][]string{},
		parsed: map[string]trust.Certs{}, strays: map[*fake.Replica]trust.Certs{},
		onRecord: func(*pb.Record) {}, onStep: func() {}, clusters: []*fake.Cluster{h.Cluster("prod")},
	}
	if signing == delegated {
		w.startOperator()
	}
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) step(until time.Time) bool {
	w.totalBefore, w.stepping = w.cluster.Bundle(total), true
	var stepped bool
	if w.operator != nil {
		stepped = w.stepWithOperator(until)
	} else {
		stepped = w.Step(until)
	}
	w.checkWrite()
	w.stepping = false
	w.readLog()
	w.checkReplicas()
	for _, secret := range []string{"ops-signer", "sre-signer"} {
		if cert := w.cert(secret); cert != nil && !slices.Contains(w.signers[secret], cert.KeyID) {
			w.signers[secret] = append(w.signers[secret], cert.KeyID)
		}
	}
	w.onStep()
	return stepped
}

func (w *world) run(d time.Duration) {
	const maxSteps, maxAtOnce = 20_000, 1000
	until, at, revoked := w.Now().Add(d), w.Now(), len(w.revoked)
	for steps, atOnce := 0, 0; w.step(until); steps, atOnce = steps+1, atOnce+1 {
		if w.Now().After(at) || len(w.revoked) > revoked { // a queue of revocations takes no time on the fakes
			at, revoked, atOnce = w.Now(), len(w.revoked), 0
		}
		if steps > maxSteps || atOnce > maxAtOnce {
			w.broke("the engine does not come to rest")
			return
		}
	}
}

func (w *world) readLog() {
	w.batch = w.moment
	for _, r := range w.Records(uint64(len(w.records))) {
		w.moment++
		w.records = append(w.records, proto.CloneOf(r))
		stream, err := catalog.All().Advance(w.replayed[r.GetStream()], r)
		if err != nil {
			w.broke("record %d does not replay: %v", r.GetSeq(), err)
		}
		w.replayed[r.GetStream()] = stream
		if done, ok := stream.Snapshot.(*pb.Revocation); ok && done.GetState() == "Revoked" {
			for _, target := range done.GetTargets() {
				w.revoked[target.GetCertificate().GetKeyId()] = done.GetId()
			}
		}
		if r.GetEvent() == "prove-refusal" {
			for _, key := range r.GetClass().GetKeyIds() {
				w.revoked[key] = fmt.Sprint("of record ", r.GetSeq())
			}
		}
		w.onRecord(r)
	}
}

// checkReplicas looks at what the replicas trust, not at what they were asked.
func (w *world) checkReplicas() {
	for _, cluster := range w.clusters {
		for _, replica := range cluster.Replicas() {
			for _, ca := range replica.Trusted() {
				if id, revoked := w.revoked[ca.KeyID]; revoked {
					w.broke("revocation %s is Revoked, but replica %s accepts its target %s", id, replica.Address(), ca)
				}
			}
			for _, cross := range w.crossed {
				if id, revoked := w.revoked[cross.KeyID]; revoked && replica.Trusted().SignerOf(cross) != nil {
					w.broke("revocation %s is Revoked, but replica %s accepts its target %s by a cross-certificate", id,
						replica.Address(), cross)
				}
			}
			for _, ca := range replica.Coming() {
				if id, revoked := w.revoked[ca.KeyID]; revoked {
					w.broke("revocation %s is Revoked, but a bundle with its target %s is on its way to replica %s", id, ca,
						replica.Address())
				}
			}
		}
	}
}

// interrupt runs what others do in the middle of a step, so that their writes do not count as that step's.
func (w *world) interrupt(others func()) {
	w.checkWrite()
	stepping := w.stepping
	w.stepping = false
	others()
	w.totalBefore, w.stepping = w.cluster.Bundle(total), stepping
}

// checkWrite judges what Purser has made of the total bundle.
func (w *world) checkWrite() {
	if !w.stepping || w.operator != nil || w.cluster.Bundle(total) == w.totalBefore {
		return
	}
	before, after := parse(w.totalBefore), parse(w.cluster.Bundle(total))
	for _, ca := range w.foreign {
		if !after.Has(ca.Fingerprint) {
			w.broke("the total bundle lost %s", ca)
		}
	}
	for _, ca := range after {
		dead := class.Dead(w.Class("prod", "ops"), ca.KeyID) || class.Dead(w.Class("prod", "sre"), ca.KeyID)
		if dead && !before.Has(ca.Fingerprint) {
			w.broke("the pruned signer %s was merged", ca)
		}
	}
	if len(after) == 0 {
		w.broke("the total bundle was written empty")
	}
}

// checkReplay compares the server's states with the log's own.
func (w *world) checkReplay() {
	w.readLog()
	for name := range w.replayed {
		w.checkStream(name, w.State(name))
	}
}

func (w *world) checkStream(name string, live fsm.Snapshot) {
	if replayed := w.replayed[name].Snapshot; !proto.Equal(replayed, live) {
		w.broke("%s differs (-replayed +live):\n%s", name, cmp.Diff(replayed, live, protocmp.Transform()))
	}
}

func (w *world) revoke(id, class string, emergency bool) error {
	_, err := w.Revocations().CreateRevocation(context.Background(),
		&pb.CreateRevocationRequest{Id: id, Cluster: "prod", SignerClass: class, Emergency: emergency})
	return err
}

func (w *world) force(id string) error {
	_, err := w.Revocations().ForceRevocation(context.Background(), &pb.ForceRevocationRequest{Id: id, Reason: "no time"})
	return err
}

func (w *world) cancel(id string) error {
	_, err := w.Revocations().CancelRevocation(context.Background(), &pb.CancelRevocationRequest{Id: id})
	return err
}

func parse(text string) trust.Certs {
	certs, _ := pki.ParseBundle(text)
	return certs
}

func (w *world) parseOnce(text []byte) trust.Certs {
	certs, known := w.parsed[string(text)]
	if !known {
		certs = parse(string(text))
		w.parsed[string(text)] = certs
	}
	return certs
}

// leafIn returns the first certificate, or nil.
func (w *world) leafIn(text []byte) *trust.Cert {
	if certs := w.parseOnce(text); len(certs) > 0 {
		return certs[0]
	}
	return nil
}

func (w *world) cert(secret string) *trust.Cert { return w.leafIn(w.cluster.Secret(secret)["tls.crt"]) }

func (w *world) newCA(name string) pki.Pair {
	ca, err := pki.NewCA(w.entropy, name, trust.ECDSAP256, w.Now(), 1000*time.Hour)
	w.must(err)
	return ca
}

// crossSign gives a signer's key a certificate from another CA.
func (w *world) crossSign(signer *trust.Cert, by pki.Pair) *trust.Cert {
	template := *signer.Certificate
	template.AuthorityKeyId, template.SignatureAlgorithm = nil, x509.UnknownSignatureAlgorithm
	der, err := x509.CreateCertificate(w.entropy, &template, by.Cert.Certificate, signer.PublicKey, by.TLS().PrivateKey)
	w.must(err)
	cross, err := trust.ParseCert(der)
	w.must(err)
	w.crossed = append(w.crossed, cross)
	return cross
}

func (w *world) addToBundle(name string, ca *trust.Cert) {
	w.cluster.SetBundle(name, w.cluster.Bundle(name)+string(pki.EncodeCert(ca)))
}

func (w *world) addForeignCA() *trust.Cert {
	ca := permittedCAs()[len(w.foreign)]
	w.foreign = append(w.foreign, ca)
	w.addToBundle(total, ca)
	if w.operator != nil {
		w.operator.Others = w.foreign
	}
	return ca
}

func (w *world) setPair(secret string, pair pki.Pair) {
	cert, key, err := pair.PEM()
	w.must(err)
	w.cluster.SetSecret(secret, map[string][]byte{"tls.crt": cert, "tls.key": key})
}

// dropSigner deletes a class's signer and its probe.
func (w *world) dropSigner(class string) {
	if signer := w.cert(class + "-signer"); signer != nil {
		w.cluster.SetSecret(trust.ProbeSecret(trust.Spec{Name: class}, signer.Fingerprint), nil)
		w.cluster.SetSecret(class+"-signer", nil)
	}
}
