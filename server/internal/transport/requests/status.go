package requests

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	conditionValid   = "SignerClassValid"
	conditionRevoked = "PreviousCertificatesRevoked"
)

func complete(s kube.RequestStatus) bool {
	return meta.IsStatusConditionTrue(s.Conditions, conditionRevoked)
}

// seconds truncates a time to the precision of a Kubernetes object.
func seconds(t *timestamppb.Timestamp) metav1.Time {
	return metav1.NewTime(time.Unix(t.GetSeconds(), 0))
}

// status returns the object's status for r. Conditions of other types are kept.
func status(object kube.Request, r *pb.Revocation) (s kube.RequestStatus) {
	if r.GetStartTime() != nil {
		s.RevocationTimestamp = new(seconds(r.GetStartTime()))
	}
	unproven := func(t *pb.Target) bool { return t.GetProbeSecret() != "" && t.GetRevokedBy() == "" }
	if i := slices.IndexFunc(r.GetTargets(), unproven); i >= 0 {
		s.PreviousSigner = &corev1.LocalObjectReference{Name: r.GetTargets()[i].GetProbeSecret()}
	}
	for _, c := range r.GetConditions() {
		condition := metav1.Condition{
			Type: c.GetType(), Status: metav1.ConditionStatus(c.GetStatus()), Reason: c.GetReason(), Message: c.GetMessage(),
			LastTransitionTime: seconds(c.GetLastTransitionTime()), ObservedGeneration: object.Generation,
		}
		switch queued := r.GetState() == string(revocation.Requested); {
		case queued && c.GetType() == conditionValid:
			continue // scripts would take False for a refusal
		case queued && c.GetType() == conditionRevoked:
			condition.Message = r.GetWait().GetMessage()
		case c.GetType() == conditionRevoked && r.GetId() != string(object.UID):
			condition.Message = cmp.Or(condition.Message, "this follows the emergency revocation "+r.GetId()+", which took over")
		}
		s.Conditions = append(s.Conditions, condition)
	}
	for _, other := range object.Status.Conditions {
		if !slices.ContainsFunc(r.GetConditions(), func(c *pb.Condition) bool { return c.GetType() == other.Type }) {
			s.Conditions = append(s.Conditions, other)
		}
	}
	return s
}

// eventOf returns the Event for a record that changes the state, with HyperShift's reasons.
func eventOf(r *pb.Record) (event kube.RequestEvent, ok bool) {
	from, to := fsm.State(r.GetFromState()), fsm.State(r.GetToState())
	event = kube.RequestEvent{Key: fmt.Sprintf("%012d", r.GetSeq()), Time: r.GetTime().AsTime(), Message: string(to)}
	if detail := catalog.Describe(r); detail != "" {
		event.Message += ": " + detail
	}
	switch {
	case from == to || from == fsm.None:
		return event, false
	case from == revocation.Requested && to == revocation.Started:
		event.Reason = "CertificateRevocationStarted"
	case to == revocation.Revoked:
		event.Reason = "CertificateRevocationComplete"
	case revocation.Machine.Final(to) && to != revocation.Superseded:
		event.Reason, event.Warning = "CertificateRevocationInvalid", true
	default:
		event.Reason = "CertificateRevocationProgressing"
	}
	return event, true
}
