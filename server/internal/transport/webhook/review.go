package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
)

// envelope has what Purser reads of an AdmissionReview. Its two versions differ only in name.
type envelope struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Request    *request `json:"request"`
}

type request struct {
	UID       types.UID                   `json:"uid"`
	Kind      metav1.GroupVersionKind     `json:"kind"`
	Resource  metav1.GroupVersionResource `json:"resource"`
	Name      string                      `json:"name"`
	Namespace string                      `json:"namespace"`
	Operation string                      `json:"operation"`
	UserInfo  struct {
		Username string `json:"username"`
	} `json:"userInfo"`
	Object    span `json:"object"`
	OldObject span `json:"oldObject"`
	DryRun    bool `json:"dryRun"`
}

// span is a value's position in the body, which avoids a copy.
type span struct{ start, end int64 }

func (s *span) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	value, err := d.ReadValue()
	s.start, s.end = d.InputOffset()-int64(len(value)), d.InputOffset()
	return err
}

func (s span) in(body []byte) []byte { return body[s.start:s.end] }

type reply struct {
	APIVersion string                        `json:"apiVersion"`
	Kind       string                        `json:"kind"`
	Response   admissionv1.AdmissionResponse `json:"response"`
}

var (
	lenient            = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	clusterDeployments = metav1.GroupVersionResource{
		Group: admission.Group, Version: admission.Version, Resource: admission.Resource,
	}
)

// answer returns an error only for a body that is not a review. The error quotes nothing from the body.
func (h *Webhook) answer(ctx context.Context, body []byte) ([]byte, error) {
	var in envelope
	switch err := json.Unmarshal(body, &in, lenient); {
	case errors.As(err, new(*jsontext.SyntacticError)):
		return nil, errors.New("the body is not JSON")
	case err != nil || in.Kind != "AdmissionReview" ||
		in.APIVersion != "admission.k8s.io/v1" && in.APIVersion != "admission.k8s.io/v1beta1":
		return nil, errors.New("the body must be an AdmissionReview of admission.k8s.io/v1 or v1beta1")
	case in.Request == nil:
		return nil, errors.New("the AdmissionReview has no request")
	}
	r := in.Request
	out := reply{APIVersion: in.APIVersion, Kind: in.Kind}
	out.Response.UID, out.Response.Allowed = r.UID, true
	if r.Resource == clusterDeployments {
		review := admission.Request{Operation: r.Operation, Object: r.Object.in(body), OldObject: r.OldObject.in(body)}
		answer := h.judge(review)
		if out.Response.Warnings = answer.GetWarnings(); h.RecordOnly {
			out.Response.Warnings = append(asWarnings(answer.GetFindings()), answer.GetWarnings()...)
		} else {
			out.Response.Allowed, out.Response.Result = answer.GetAllowed(), status(r, answer.Verdict)
		}
		if h.Count != nil {
			h.Count(r.Operation, answer.GetAllowed())
		}
		h.record(ctx, r, answer)
	}
	return json.Marshal(&out, lenient)
}

// asWarnings stays within what an API server passes on untruncated.
func asWarnings(findings []*pb.AdmissionFinding) (warnings []string) {
	const most = 5
	for _, f := range findings[:min(len(findings), most)] {
		warnings = append(warnings, "Purser would deny this: "+admission.Explain(f))
	}
	if len(findings) > most {
		warnings = append(warnings, fmt.Sprintf("Purser has %d more findings: see purser validate", len(findings)-most))
	}
	return warnings
}

func status(r *request, v *pb.Verdict) *metav1.Status {
	if v.GetAllowed() {
		return nil
	}
	s := &metav1.Status{Status: metav1.StatusFailure, Code: v.GetCode(), Reason: metav1.StatusReasonBadRequest}
	var lines []string
	var causes []metav1.StatusCause
	for _, f := range v.GetFindings() {
		lines = append(lines, admission.Explain(f))
		cause := metav1.StatusCause{Type: metav1.CauseType(f.GetCause()), Field: f.GetPath(), Message: admission.Advise(f)}
		causes = append(causes, cause)
	}
	if s.Message = strings.Join(lines, ". "); v.GetCode() == http.StatusUnprocessableEntity {
		s.Reason = metav1.StatusReasonInvalid
		s.Details = &metav1.StatusDetails{Group: r.Kind.Group, Kind: r.Kind.Kind, Name: r.Name, Causes: causes}
	}
	return s
}

func (h *Webhook) record(ctx context.Context, r *request, answer admission.Answer) {
	unchanged := answer.GetAllowed() && r.Operation == admission.Update && len(answer.GetChangedPaths()) == 0
	if r.DryRun || h.Recorder == nil || unchanged {
		return
	}
	// For a generated name, and in the deletion of a collection, only the object has the name.
	id := part(cmp.Or(r.Namespace, answer.Namespace), validation.IsDNS1123Label) + "/" +
		part(cmp.Or(r.Name, answer.Name), validation.IsDNS1123Subdomain)
	if record := h.Rules.Record(id, r.Operation, answer.Verdict); record != nil {
		user := strings.ToValidUTF8(fmt.Sprintf("%.256s", r.UserInfo.Username), "\uFFFD")
		record.Actor = &pb.Actor{Kind: pb.Actor_KIND_KUBERNETES_USER, Name: user, Unverified: !h.Verified}
		record.GetAdmission().OnlyWarned = h.RecordOnly && !answer.GetAllowed()
		h.Recorder.Record(ctx, record)
	}
}

// part returns name, or "_" for a name that no API server would send.
func part(name string, problems func(string) []string) string {
	if len(problems(name)) > 0 {
		return "_"
	}
	return name
}
