package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/keyutil"

	"github.com/purser/purser/test/lab"
)

// signingRequest is a CertificateSigningRequest with its key.
type signingRequest struct {
	*hosted
	name string
	key  []byte
}

func (h *hosted) signingRequests() dynamic.ResourceInterface {
	return h.Lab.Dynamic.Resource(certificatesv1.SchemeGroupVersion.WithResource("certificatesigningrequests"))
}

func (h *hosted) askForCertificate(name, class string) signingRequest {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	h.must(err)
	r := signingRequest{hosted: h, name: h.Namespace + "-" + name}
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:" + class + ":" + name}}
	der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
	h.must(err)
	r.key, err = keyutil.MarshalPrivateKeyToPEM(key)
	text := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	h.must(errors.Join(err, h.Lab.Apply(h.ctx, fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest,
  metadata: {name: %s}, spec: {signerName: hypershift.openshift.io/%s.%s, usages: [client auth], request: %q}}`,
		r.name, h.Namespace, class, text))))
	return r
}

func (h *hosted) addApproval(name string) {
	const group = "certificates.hypershift.openshift.io"
	h.defineKind(group, "v1alpha1", "CertificateSigningRequestApproval", "certificatesigningrequestapprovals")
	h.must(h.Lab.Apply(h.ctx, fmt.Sprintf(
		"{apiVersion: %s/v1alpha1, kind: CertificateSigningRequestApproval, metadata: {name: %s, namespace: %s}}",
		group, name, h.Namespace)))
}

func (r signingRequest) approve() {
	const approval = `{"status": {"conditions": [{"type": "Approved", "status": "True", "reason": "ByHand"}]}}`
	_, err := r.signingRequests().Patch(r.ctx, r.name, types.MergePatchType, []byte(approval), metav1.PatchOptions{},
		"approval")
	r.must(err)
}

// state is the request's first condition, Waiting, or Deleted.
func (r signingRequest) state() (state string, issued lab.Pair) {
	object, err := r.signingRequests().Get(r.ctx, r.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "Deleted", issued
	}
	r.must(err)
	var csr certificatesv1.CertificateSigningRequest
	r.must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &csr))
	if len(csr.Status.Conditions) == 0 {
		return "Waiting", issued
	}
	return string(csr.Status.Conditions[0].Type), lab.Pair{Cert: csr.Status.Certificate, Key: r.key}
}

func (r signingRequest) is(want string) {
	r.t.Helper()
	if state, issued := r.state(); state != want || issued.Cert != nil {
		r.t.Errorf("%s is %s with the certificate %q, want %s with none", r.name, state, issued.Cert, want)
	}
}

func (r signingRequest) awaitCertificate() (issued lab.Pair) {
	r.t.Helper()
	r.eventually(func() error {
		if _, issued = r.state(); issued.Cert == nil {
			return errors.New(r.name + " has no certificate")
		}
		return nil
	})
	return issued
}

func TestAWaitingSigningRequestGetsNoCertificate(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "-signing")
	h.serve(hostedConfig)
	served := h.askForCertificate("served", customer)
	h.addApproval(served.name)
	leaked := served.awaitCertificate()
	h.must(h.answers(accepted, leaked, h.pods()...))
	pending, others := h.askForCertificate("pending", customer), h.askForCertificate("others", "sre-break-glass")
	h.revoke(0, "routine", customer, "--routine", "--wait")
	pending.is("Waiting")

	h.stopOperator()
	approved := h.askForCertificate("approved", customer)
	approved.approve()
	for _, name := range []string{pending.name, others.name, "unused"} {
		h.addApproval(name)
	}
	h.awaitSaid("revoke --cluster prod --dry-run --class "+customer, "would deny or delete the waiting", pending.name)
	h.revoke(0, "r1", customer)
	h.awaitHeld("r1", "waiting for the platform's operator to put a new signer")
	h.startOperator(0, "-signing")
	result := h.out(0, "revocation wait r1")
	h.contains(result, pending.name+" was waiting, and got no certificate", approved.name+" was waiting",
		served.name+" has a certificate of an old signer",
		fmt.Sprintf("CertificateSigningRequestApproval %s, %s, unused approves the next", pending.name, served.name))
	h.lacks(result, others.name)
	pending.is("Denied")
	approved.is("Deleted")
	h.must(h.answers(refused, leaked, h.pods()...))
	h.must(h.answers(accepted, others.awaitCertificate(), h.pods()...))
	h.regenerated(2)
}

func TestASigningRequestThatPurserCannotClose(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "-signing")
	h.grant("verbs: [approve]", "verbs: [none]")
	h.serve(hostedConfig)
	leaked, waiting := h.pair(customerLeaf), h.askForCertificate("waiting", customer)
	h.revoke(0, "r1", customer)
	h.awaitHeld("r1", waiting.name+" could still get a certificate of the new signer: deny it")
	h.eventually(func() error { return h.answers(refused, leaked, h.pods()...) })

	// It slips through while Purser is down, so the new signer goes too, also if its client has deleted it since.
	slip := func(id string, waiting signingRequest, tidy bool) {
		h.Server.Kill()
		h.addApproval(waiting.name)
		slipped := waiting.awaitCertificate()
		if tidy {
			h.must(h.signingRequests().Delete(h.ctx, waiting.name, metav1.DeleteOptions{}))
		}
		h.must(errors.Join(h.answers(accepted, slipped, h.pods()...), h.Serve(h.ctx)))
		h.out(0, "revocation wait "+id)
		h.must(h.answers(refused, slipped, h.pods()...))
	}
	slip("r1", waiting, false)
	waiting = h.askForCertificate("tidy", customer)
	h.revoke(0, "tidy", customer)
	h.awaitHeld("tidy", waiting.name+" could still get a certificate")
	slip("tidy", waiting, true)

	h.grant("verbs: [list, delete]", "verbs: [none]")
	h.awaitSaid("doctor", "Purser cannot list them")
	h.contains(h.revoke(0, "r2", customer, "--wait").Stdout, "Purser cannot list them")
	h.regenerated(5)
}

func TestASigningRequestThatSlipsPastHyperShiftIsInTheFirstLine(t *testing.T) {
	t.Parallel()
	h := besideHyperShift(t, "-signing")
	h.serve(hostedConfig)
	h.Server.Kill()
	waiting, uid := h.askForCertificate("waiting", customer), h.request("leak", customer)
	h.awaitCondition("leak", revoked, "True")
	h.addApproval(waiting.name)
	slipped := waiting.awaitCertificate()
	h.renewSigner() // the signer in between stays trusted
	h.must(h.Serve(h.ctx))
	result := h.awaitRevoked(uid)
	h.contains(firstLine(result), waiting.name+" is older than the revocation", "purser revoke")
	h.contains(result, waiting.name+" has a certificate of a new signer, which works")
	h.must(h.answers(accepted, slipped, h.pods()...))
	h.regenerated(2)
}

func TestASigningRequestWithAFinalizerIsWaitedFor(t *testing.T) {
	t.Parallel()
	h := servingHosted(t)
	held := h.askForCertificate("held", customer)
	setFinalizers := func(list string) {
		_, err := h.signingRequests().Patch(h.ctx, held.name, types.MergePatchType,
			[]byte(`{"metadata": {"finalizers": `+list+`}}`), metav1.PatchOptions{})
		h.must(err)
	}
	setFinalizers(`["example.com/keep"]`)
	held.approve()
	h.revoke(0, "r1", customer)
	h.awaitHeld("r1", "a finalizer keeps it")
	setFinalizers("null")
	h.out(0, "revocation wait r1")
}
