package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file tells Purser how the agent is doing.

const (
	renewEvery = time.Hour
	// rewriteAfter slows a fight with whoever overwrites the report, and the retries of a write that is refused.
	rewriteAfter = time.Second
	maxHosts     = 64
)

type reporter struct {
	// last is the latest report, and text its signed form.
	last *pb.AgentReport
	text string
	// stored and ping are as the ConfigMap was last seen.
	stored, ping string
	all          map[string]string
	triedAt      time.Time
	err          error
}

func (r *reporter) see(reports *corev1.ConfigMap, id string) {
	r.stored, r.ping, r.all = reports.Data[id], reports.Data[orders.PingKey], reports.Data
	r.ping = strings.ToValidUTF8(r.ping[:min(len(r.ping), 256)], "")
}

func (a *Agent) loadSigner() error {
	if a.NodeKeyFile == "" {
		return nil
	}
	text, err := input.Credential.ReadFile(a.NodeKeyFile)
	if err != nil {
		return fmt.Errorf("cannot read the node's key: %w", err)
	}
	if a.signer, err = note.NewSigner(strings.Trim(string(text), "\uFEFF \t\r\n")); err != nil {
		return fmt.Errorf("%s is not a node's key: copy it again from the directory that purser init wrote", a.NodeKeyFile)
	}
	return nil
}

func (a *Agent) newReport() *pb.AgentReport {
	report := &pb.AgentReport{
		Name: a.Name, ApiServerPort: uint32(a.APIServerPort), Hosts: hosts(a.Name), Out: strings.ToValidUTF8(a.Out, "?"),
		PurserKey: a.state.Key, Cluster: a.state.Cluster, Order: a.state.Order().GetCounter(),
		EndedSessions: a.state.Ended, Ping: a.reporter.ping, CannotWrite: a.problems[taskWrite] != "",
		// A failed read is left out: Purser sees the bundle itself, and a report shows that the API server answers.
		Error: redact.Message(cmp.Or(a.problems[taskWrite], a.problems[taskAuthz], a.problems[taskAdmin],
			a.problems[taskOwnCA], a.problems[taskOrder], a.problems[taskHand])),
		AuthzOut: strings.ToValidUTF8(a.AuthzOut, "?"), Authorizers: strings.ToValidUTF8(a.Authorizers, "?"),
		User: a.user, Admin: a.admin, RestartedKubelets: a.state.Restarted,
		Survey: a.rotator.survey, Rotation: a.rotator.report,
	}
	if a.Worker {
		report.Hosts = nil
	}
	if a.cannotReplace != nil {
		report.CannotReplaceAdmin = redact.Message(a.cannotReplace.Error())
	}
	if a.Kubeadm {
		report.CannotRestartKubelet = new(redact.Message(a.problems[taskKubelet]))
	}
	if report.CannotEndSessions = redact.Message(a.problems[taskSessions]); a.cannotEnd != nil {
		report.CannotEndSessions = redact.Message(a.cannotEnd.Error())
	}
	if a.Credential != nil && !a.Credential.Expiry().IsZero() {
		report.CredentialExpiry = fsm.Timestamp(a.Credential.Expiry())
		report.CredentialExpiring = slices.ContainsFunc(a.Credential.Findings(), func(f *pb.Finding) bool {
			return f.GetReason() == kube.ReasonExpiring
		})
	}
	return report
}

// hosts leaves out link-local addresses, which come and go with the node's pods.
func hosts(name string) []string {
	hostname, _ := os.Hostname()
	all := []string{name, strings.ToLower(strings.ToValidUTF8(hostname, "")), "localhost"}
	addresses, _ := net.InterfaceAddrs() // without them, only the names find the replica
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && !prefix.Addr().IsLinkLocalUnicast() {
			all = append(all, prefix.Addr().String())
		}
	}
	// kube-proxy may add an address for each Service, and those come after the node's own.
	return slices.Compact(slices.Sorted(slices.Values(all[:min(len(all), maxHosts)])))
}

// report writes the report if it has changed, is due, or is not in the ConfigMap.
func (a *Agent) report(ctx context.Context) (err error) {
	r, report := &a.reporter, a.newReport()
	report.Time = r.last.GetTime()
	if !proto.Equal(report, r.last) || time.Since(report.GetTime().AsTime()).Abs() > renewEvery {
		report.Time = timestamppb.Now()
		if r.text, err = orders.SignReport(report, a.signer); err != nil {
			return err
		}
		r.last, r.triedAt = report, time.Time{}
	}
	pause := rewriteAfter
	if apierrors.IsForbidden(r.err) {
		pause = recheckEvery
	}
	if r.stored == r.text || time.Since(r.triedAt) < pause {
		return r.err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	write := func() error { return a.Source.ApplyConfigMapKey(ctx, a.ConfigMap+trust.ReportsSuffix, a.id(), r.text) }
	if r.err = write(); r.err != nil && !errors.As(r.err, new(apierrors.APIStatus)) {
		r.err = write() // the agent may just have closed its own connection
	}
	if r.triedAt = time.Now(); r.err == nil {
		r.stored = r.text
	}
	return r.err
}
