package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/memory"
)

// audited is a server on the fakes, with the clusters c0 and c1, which can block, and c2, which cannot.
type audited struct {
	*servertest.Harness
	t      *testing.T
	signer *evidence.Signer
}

func newAudited(t *testing.T) *audited {
	config := "clusters:\n"
	for i := range 3 {
		config += fmt.Sprintf(`- {name: c%d, namespace: c%[1]d, labels: {env: prod},
   apiServers: {endpoints: ["https://a:6443", "https://b:6443"]},
   signerClasses: [{name: ops, signerSecret: signer, bundleConfigMap: ca, leaves: [{secret: leaf, commonName: admin}]}]}
`, i)
	}
	t.Chdir(t.TempDir())
	h, err := servertest.New(config, 1)
	signer, signerErr := evidence.CreateSigner("private")
	a := &audited{h, t, signer}
	a.must(nil, errors.Join(err, signerErr))
	a.write("key", []byte(signer.Key().String()))
	for i := range 3 {
		for _, r := range h.Cluster(fmt.Sprint("c", i)).Replicas() {
			r.StartAgent("")
			r.SetBlocking(i < 2)
		}
	}
	h.Run(time.Minute)
	return a
}

func (a *audited) must(_ any, err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a *audited) write(name string, data []byte) { a.must(nil, os.WriteFile(name, data, 0o600)) }

// leak saves a cluster's leaf as CLUSTER.crt.
func (a *audited) leak(cluster string) *pb.LeakedCredential {
	text := a.Cluster(cluster).Secret("leaf")["tls.crt"]
	a.write(cluster+".crt", text)
	certs, _ := pki.ParseBundle(string(text))
	return &pb.LeakedCredential{Kind: string(leak.Certificate), Certificate: certs[0].Proto()}
}

func (a *audited) contain(id string, leaked ...*pb.LeakedCredential) {
	a.must(a.Incidents().CreateIncident(a.t.Context(), &pb.CreateIncidentRequest{Id: id, Credentials: leaked}))
	a.Run(10 * time.Minute)
}

func (a *audited) campaign() {
	a.must(a.Campaigns().CreateCampaign(a.t.Context(),
		&pb.CreateCampaignRequest{Id: "x", Request: &pb.CampaignRequest{Selector: "env=prod", SignerClass: "ops"}}))
	a.Run(time.Minute)
}

func (a *audited) receipt(stream string) *pb.Receipt {
	a.t.Helper()
	return a.receiptOf(a.Records(0), stream)
}

func (a *audited) receiptOf(records []*pb.Record, stream string) *pb.Receipt {
	a.t.Helper()
	var at time.Time
	journal, err := store.OpenJournal(a.t.Context(), memory.New("test"), func() time.Time { return at },
		nil, func([]*pb.Record) error { return nil })
	a.must(nil, err)
	last := map[string]uint64{}
	for _, r := range records {
		at, last[r.GetStream()] = r.GetTime().AsTime(), r.GetSeq()
		a.must(nil, journal.Append(a.t.Context(), r))
	}
	var file bytes.Buffer
	head, err := a.signer.Checkpoint(journal.Tree())
	a.must(nil, err)
	a.must(nil, a.signer.WriteReceipt(a.t.Context(), &file, journal, head, stream,
		func(part string) (uint64, error) { return last[part], nil }))
	receipt := &pb.Receipt{}
	a.must(nil, protojson.Unmarshal(file.Bytes(), receipt))
	return receipt
}

// verify runs the command, and checks its exit status and what it prints.
func (a *audited) verify(receipt *pb.Receipt, flags string, exit int, says ...string) {
	a.t.Helper()
	data, err := evidence.AppendJSON(nil, receipt)
	a.must(nil, err)
	a.write("receipt", data)
	out, err := os.Create("out")
	a.must(nil, err)
	root, stdout := newRoot(), os.Stdout
	root.SetArgs(strings.Fields("audit verify receipt --key key " + flags))
	os.Stdout = out
	result := root.ExecuteContext(a.t.Context())
	os.Stdout = stdout
	printed, err := os.ReadFile("out")
	a.must(nil, errors.Join(err, out.Close()))
	failed, _ := errors.AsType[failure](result)
	text := string(printed) + failed.message
	if failed.exit != exit || (result == nil) != (exit == 0) {
		a.t.Errorf("the exit status is %d (%v), and not %d:\n%s", failed.exit, result, exit, text)
	}
	for _, want := range says {
		if !strings.Contains(text, want) {
			a.t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestAnIncidentsReceiptSaysWhatWasProven(t *testing.T) {
	a := newAudited(t)
	a.leak("c1")
	a.contain("i", a.leak("c0"), a.leak("c2"))
	receipt := a.receipt("incident/i")
	a.verify(receipt, "", 0, "Incident i is Contained", "in c0 is Blocked", "denied at 2030-01-01",
		"of c2/ops is Revoked", "a:6443, b:6443 refused the old signers")
	a.verify(receipt, "--cert c2.crt", 0, "which revocation i.2 revoked")
	a.verify(receipt, "--cert c0.crt", 0, "is one of the credentials that incident i has contained")
	a.verify(receipt, "--cert c1.crt", 1, "It may still work")

	receipt.Parts = receipt.GetParts()[1:]
	a.verify(receipt, "--cert c0.crt", 1, "lacks its part block/i.1", "It may still work")
}

// The log is of contain --rotate-ca for a super-admin.conf, on the kubeadm cluster of the machine tests.
func TestAnIncidentsReceiptHasItsRotationAndWhatThatStarted(t *testing.T) {
	packed, err := os.ReadFile("testdata/rotated-incident.jsonl.gz")
	a := newAudited(t)
	a.must(nil, err)
	export, err := gzip.NewReader(bytes.NewReader(packed))
	a.must(nil, err)
	var records []*pb.Record
	a.must(evidence.Verify(export, evidence.Options{Visit: func(r *pb.Record, _ store.Entry, after fsm.Stream) error {
		if i, ok := after.Snapshot.(*pb.Incident); ok {
			a.write("leaked.crt", i.GetCredentials()[0].GetCertificate().GetDer())
		}
		records = append(records, proto.CloneOf(r))
		return nil
	}}))
	a.verify(a.receiptOf(records, "incident/i"), "--cert leaked.crt", 0, "Incident i is Contained", "is Rotated",
		"old CA 401 refused", "i.1.sessions", "i.1.ops of prod/ops is Revoked", "i.1.sre of prod/sre is Revoked",
		"which rotation i.1 replaced")
	parts := []string{"rotation/i.1", "block/i.1.sessions", "revocation/i.1.ops", "revocation/i.1.sre"}
	for i, part := range parts {
		receipt := a.receiptOf(records, "incident/i")
		receipt.Parts = slices.Delete(receipt.GetParts(), i, i+1)
		a.verify(receipt, "", 1, "lacks its part "+part)
	}
	switching := slices.IndexFunc(records, func(r *pb.Record) bool { return r.GetToState() == "Switching" })
	a.verify(a.receiptOf(records[:switching+1], "incident/i"), "--cert leaked.crt", 1,
		"incident i is Open", "This part is not proven", "It may still work")
}

func TestAReceiptsPartsAreReadInAnyOrder(t *testing.T) {
	a := newAudited(t)
	a.campaign()
	text, err := evidence.AppendJSON(nil, a.receipt("campaign/x"))
	var values map[string]json.RawMessage
	a.must(nil, errors.Join(err, json.Unmarshal(text, &values)))
	for _, order := range []string{"checkpoint parts records statement", "parts statement records checkpoint"} {
		var members []string
		for key := range strings.FieldsSeq(order) {
			members = append(members, fmt.Sprintf("%q: %s", key, values[key]))
		}
		file := "{" + strings.Join(members, ",") + "}"
		whole, err := evidence.Verify(strings.NewReader(file), evidence.Options{Key: a.signer.Key()})
		if err != nil || whole.Receipt != "campaign/x" || len(whole.Parts()) != 3 {
			t.Fatalf("%s: %v", order, err)
		}
		// As for replay --until: that one stream has gone past the point stops no other.
		until := whole.Streams["campaign/x"].LastSeq - 1
		earlier, err := evidence.Verify(strings.NewReader(file),
			evidence.Options{Past: func(r *pb.Record) bool { return r.GetSeq() > until }})
		if err != nil || earlier.Streams["campaign/x"].State() != "Running" ||
			earlier.Streams["revocation/x.c0"].State() != "Revoked" {
			t.Errorf("%s: the past is wrong (%v)", order, err)
		}
	}
}

func TestAChangedPartIsNoProof(t *testing.T) {
	a := newAudited(t)
	a.campaign()
	earlier := a.receipt("campaign/x")
	a.must(a.Blocks().CreateBlocks(t.Context(), &pb.CreateBlocksRequest{Id: "b", Cluster: "c0", User: "eve"}))
	a.Run(time.Minute)
	a.verify(a.receipt("campaign/x"), "", 0, "proven revoked on 3 of 3", "Revocation x.c2 of c2/ops is Revoked")
	other := a.receipt("block/b")
	for says, change := range map[string]func(parts []*pb.ReceiptPart) []*pb.ReceiptPart{
		"lacks its part revocation/x.c0": func([]*pb.ReceiptPart) []*pb.ReceiptPart { return nil },
		"lacks its part revocation/x.c2": func(parts []*pb.ReceiptPart) []*pb.ReceiptPart { return parts[:2] },
		"parts[1]: the receipt has revocation/x.c0 twice": func(parts []*pb.ReceiptPart) []*pb.ReceiptPart {
			return []*pb.ReceiptPart{parts[0], parts[0], parts[2]}
		},
		"so the end was cut off": func(parts []*pb.ReceiptPart) []*pb.ReceiptPart {
			parts[1].Records = parts[1].GetRecords()[:3]
			return parts
		},
		"the records end at version 0": func(parts []*pb.ReceiptPart) []*pb.ReceiptPart {
			parts[1].Records = nil
			return parts
		},
		"not about a stream at this checkpoint": func(parts []*pb.ReceiptPart) []*pb.ReceiptPart {
			return slices.Replace(parts, 1, 2, earlier.GetParts()[1])
		},
		`belongs to stream "revocation/x.c0"`: func(parts []*pb.ReceiptPart) []*pb.ReceiptPart {
			parts[1].Records = parts[0].GetRecords()
			return parts
		},
		"block/b is no part of campaign/x": func(parts []*pb.ReceiptPart) []*pb.ReceiptPart {
			return append(parts, &pb.ReceiptPart{Records: other.GetRecords(), Statement: other.GetStatement()})
		},
	} {
		receipt := a.receipt("campaign/x")
		receipt.Parts = change(receipt.GetParts())
		a.verify(receipt, "", 1, says)
	}
}

func TestACampaignsReceiptFollowsARevocationThatTookOver(t *testing.T) {
	a := newAudited(t)
	a.leak("c0")
	replica := a.Cluster("c1").Replicas()[0]
	replica.SetFrozen(true)
	a.campaign()
	a.verify(a.receipt("campaign/x"), "--cert c0.crt", 1, "campaign x is Running", "may still work")

	a.must(a.Revocations().CreateRevocation(t.Context(),
		&pb.CreateRevocationRequest{Id: "urgent", Cluster: "c1", SignerClass: "ops", Emergency: true}))
	a.Run(time.Second)
	replica.SetFrozen(false)
	a.Run(time.Hour)
	receipt := a.receipt("campaign/x")
	a.verify(receipt, "--cert c0.crt", 0, "x.c1 of c1/ops is Superseded", "urgent of c1/ops is Revoked")
	a.verify(a.receipt("revocation/x.c1"), "", 1, "revocation x.c1 is Superseded")
	receipt.Parts = slices.DeleteFunc(receipt.GetParts(),
		func(part *pb.ReceiptPart) bool { return strings.Contains(part.GetStatement(), "urgent") })
	a.verify(receipt, "", 1, "lacks its part revocation/urgent")
}

// An incident reopens only in a later commit, which needs a leader.
func TestALiftedBlockIsNoProofBeforeItsIncidentReopens(t *testing.T) {
	a := newAudited(t)
	leaked := a.leak("c0")
	a.contain("i", leaked)
	a.contain("again", leaked)
	a.verify(a.receipt("incident/again"), "--cert c0.crt", 0, "Incident i is Contained", "in c0 is Blocked")

	a.must(a.Blocks().LiftBlock(t.Context(), &pb.LiftBlockRequest{Id: "i.1"}))
	for _, stream := range []string{"incident/i", "incident/again"} {
		a.verify(a.receipt(stream), "--cert c0.crt", 1, "block/i.1 is not proven", "It may still work")
	}
	a.verify(a.receipt("block/i.1"), "", 1, "block i.1 is Lifted")
}

func TestALapsedBlockIsNoProof(t *testing.T) {
	a := newAudited(t)
	a.contain("i", a.leak("c0"))
	a.verify(a.receipt("block/i.1"), "", 0, "in c0 is Blocked", "denied at 2030-01-01")
	a.Cluster("c0").Replicas()[0].SetBlocking(false)
	for until := a.Now().Add(time.Hour); a.State("block/i.1").GetState() == "Blocked"; {
		if !a.Step(until) {
			t.Fatal("the block has not lapsed")
		}
	}
	a.verify(a.receipt("incident/i"), "", 1, "block/i.1 is not proven")
	a.verify(a.receipt("block/i.1"), "", 1, "It has started over")
}

func TestAnIncidentStaysProvenOnceItsCredentialHasExpired(t *testing.T) {
	a := newAudited(t)
	a.contain("i", a.leak("c0"))
	b, _ := a.State("block/i.1").(*pb.Block)
	a.Jump(b.GetTarget().GetUntil().AsTime().Sub(a.Now()) + time.Hour)
	a.Run(time.Minute)
	a.verify(a.receipt("incident/i"), "", 0, "is Expired", "denied at 2030-01-01", "no longer needed")
}
