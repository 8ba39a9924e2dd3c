package signing

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// ControlPlane is the other objects of a hosted control plane. No call here may hold up a revocation's first steps,
// so the effects below put a failure into their results.
type ControlPlane interface {
	// GetPausedUntil returns empty strings if the namespace has no HostedControlPlane.
	GetPausedUntil(ctx context.Context) (name, pausedUntil string, err error)
	// AnnotatePod changes nothing if the pod's UID has changed.
	AnnotatePod(ctx context.Context, pod *pb.Replica, key, value string, dryRun ...string) error
	// EachSigningRequest visits those of the whole cluster.
	EachSigningRequest(ctx context.Context, visit func(*certificatesv1.CertificateSigningRequest)) error
	ListSigningApprovals(ctx context.Context) (names []string, err error)
	// These two change nothing if the request has changed.
	DenySigningRequest(ctx context.Context, request trust.SigningRequest, message string) error
	DeleteSigningRequest(ctx context.Context, request trust.SigningRequest) error
}

const (
	// mountedKey is where trust.HyperShiftMount holds its bundle.
	mountedKey = "ca.crt"
	// annotationPrompt is set on a pod. Its value means nothing, but each new one makes the kubelet sync the pod.
	annotationPrompt = "purser/client-ca-version"
	// A kubelet may get a prompt before it has heard of the new bundle, so prompts are repeated, with backoff.
	firstPromptGap, maxPromptGap = time.Second, time.Minute
	controlPlaneTimeout          = 3 * time.Second
)

// prompts is what this process has asked of the kubelets.
type prompts struct {
	trust.Prompts
	gap time.Duration
}

func problemOf(err error) string {
	if err == nil {
		return ""
	}
	return redact.Message(err.Error())
}

func (s *Snapshot) promptKubelets(ctx context.Context, e trust.PromptKubelets) trust.Prompts {
	ctx, cancel := context.WithTimeout(ctx, controlPlaneTimeout)
	defer cancel()
	c, version, now := s.class, s.Delivered().Version, s.class.env.Now()
	var dryRun []string
	if e.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	err := c.env.each(len(e.Pods), func(i int) error {
		value := version + " at " + now.UTC().Format(time.RFC3339)
		err := c.objects.AnnotatePod(ctx, e.Pods[i], annotationPrompt, value, dryRun...)
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return nil // its successor mounts the current bundle
		}
		return err
	})
	next := prompts{Prompts: trust.Prompts{Version: version, Problem: problemOf(err)}, gap: firstPromptGap}
	if version == c.prompts.Version {
		next.gap = min(2*c.prompts.gap, maxPromptGap)
	}
	if next.Next = now.Add(next.gap); !e.DryRun {
		c.prompts, s.Prompts = next, next.Prompts
	}
	return next.Prompts
}

// readPause reads pausedUntil as HyperShift does: true, or a time that has not come yet.
func (c *Class) readPause(ctx context.Context) *trust.Pause {
	ctx, cancel := context.WithTimeout(ctx, controlPlaneTimeout)
	defer cancel()
	name, until, err := c.objects.GetPausedUntil(ctx)
	pause := &trust.Pause{Name: name, Problem: problemOf(err)}
	always, _ := strconv.ParseBool(until)
	if end, _ := time.Parse(time.RFC3339, until); always || end.After(c.env.Now()) {
		pause.Until = until
	}
	return pause
}

func (c *Class) listSigningRequests(ctx context.Context) *trust.SigningRequests {
	ctx, cancel := context.WithTimeout(ctx, controlPlaneTimeout)
	defer cancel()
	list, others := &trust.SigningRequests{}, map[string]bool{}
	signerName := fmt.Sprintf("hypershift.openshift.io/%s.%s", c.spec.Namespace, c.spec.Name)
	requestsErr := c.objects.EachSigningRequest(ctx, func(csr *certificatesv1.CertificateSigningRequest) {
		if csr.Spec.SignerName != signerName {
			others[csr.Name] = true
		} else if request, open := signingRequest(csr); open {
			list.Requests = append(list.Requests, request)
		} else {
			list.Ended = append(list.Ended, csr.Name)
		}
	})
	approvals, approvalsErr := c.objects.ListSigningApprovals(ctx)
	list.Approvals = slices.DeleteFunc(approvals, func(name string) bool { return others[name] })
	for _, err := range []error{requestsErr, approvalsErr} {
		denied, err := denial(err)
		list.Denied, list.Problem = cmp.Or(list.Denied, denied), cmp.Or(list.Problem, problemOf(err))
	}
	return list
}

func signingRequest(csr *certificatesv1.CertificateSigningRequest) (request trust.SigningRequest, open bool) {
	has := func(kind certificatesv1.RequestConditionType) bool {
		return slices.ContainsFunc(csr.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool {
			return c.Type == kind
		})
	}
	request = trust.SigningRequest{
		Name: csr.Name, UID: string(csr.UID), Version: csr.ResourceVersion, Created: csr.CreationTimestamp.Time,
		Approved: has(certificatesv1.CertificateApproved),
	}
	if issued := pki.FindCerts(csr.Status.Certificate); len(issued) > 0 {
		request.Issued = issued[0]
	}
	ended := has(certificatesv1.CertificateDenied) || has(certificatesv1.CertificateFailed)
	return request, request.Issued != nil || !ended
}

func (c *Class) closeSigningRequests(ctx context.Context, e trust.CloseSigningRequests) *trust.Closing {
	ctx, cancel := context.WithTimeout(ctx, controlPlaneTimeout)
	defer cancel()
	message := fmt.Sprintf("It was waiting during revocation %s, so its key may have leaked. "+
		"Ask again with a new key, once that revocation has ended.", e.Revocation)
	closed := make([]string, len(e.Requests))
	err := c.env.each(len(e.Requests), func(i int) (err error) {
		if request := e.Requests[i]; request.Approved {
			err = c.objects.DeleteSigningRequest(ctx, request)
		} else {
			err = c.objects.DenySigningRequest(ctx, request, message)
		}
		if err == nil {
			closed[i] = e.Requests[i].Name
		}
		return err
	})
	return &trust.Closing{Closed: closed, Problem: problemOf(err)}
}
