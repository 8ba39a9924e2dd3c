package watches

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Each check of an apiServers.kubeconfig opens a connection, so checks are rate-limited across clusters.
const (
	guestCheckEvery    = 5 * time.Second
	guestChecksASecond = 2
)

// access is what is wrong with Purser's own access to one cluster.
type access struct {
	management, guest *kube.Kubeconfig
	log               zerolog.Logger
	changed           func()

	mu sync.Mutex
	// These are nil while access works, and on a replica that is not the leader.
	watch, refusal *pb.Finding
}

func (a *access) findings() []*pb.Finding { return append(a.ofCalls(), a.ofFiles()...) }

func (a *access) ofCalls() []*pb.Finding {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc([]*pb.Finding{a.watch, a.refusal}, func(f *pb.Finding) bool { return f == nil })
}

func (a *access) ofFiles() []*pb.Finding {
	if a.guest == a.management {
		return a.management.Findings()
	}
	return append(a.management.Findings(), a.guest.Findings()...)
}

// amend updates the findings of a class that cannot log them itself, because a
// revocation holds the class or its cluster is unreadable. class may be nil.
func (a *access) amend(class *pb.Class) *pb.Class {
	held, reason := class.GetHolder() != "", class.GetWait().GetReason()
	if !held && reason != fsm.ReasonCallFailed && reason != trust.ReasonClusterGone {
		return class
	}
	class = proto.CloneOf(class)
	class.Findings = slices.DeleteFunc(class.Findings, func(f *pb.Finding) bool {
		return slices.Contains([]string{kube.ReasonExpiring, kube.ReasonExpired, kube.ReasonUnusable}, f.GetReason())
	})
	for _, f := range a.ofCalls() {
		if held && !kube.HasFinding(class, f.GetReason()) { // a waiting class already shows the cause
			class.Findings = append(class.Findings, f)
		}
	}
	class.Findings = append(class.Findings, a.ofFiles()...)
	return class
}

func (a *access) setWatch(err error) {
	const meaning = "Purser cannot watch the cluster's Secrets and ConfigMaps, so it may miss a change"
	a.set(&a.watch, kube.ReasonWatchFailing, meaning, err)
}

func (a *access) set(finding **pb.Finding, reason, meaning string, err error) {
	var next *pb.Finding
	if err != nil {
		next = &pb.Finding{Reason: reason, Message: meaning + ": " + err.Error()}
	}
	a.mu.Lock()
	same := next.GetMessage() == (*finding).GetMessage()
	*finding = next
	a.mu.Unlock()
	switch {
	case same:
		return
	case err != nil:
		a.log.Warn().Str("reason", reason).Msg(next.GetMessage())
	default:
		a.log.Info().Str("was", reason).Msg("access to the cluster works again")
	}
	a.changed()
}

// forget clears the findings when this replica stops leading.
func (a *access) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watch, a.refusal = nil, nil
}

// checkGuest polls apiServers.kubeconfig until ctx ends. Otherwise a failure would show only during a revocation.
func (a *access) checkGuest(ctx context.Context, servers *kube.APIServers, pace *rate.Limiter) {
	const meaning = "apiServers.kubeconfig does not work, so a revocation may be incomplete"
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if pace.Wait(ctx) != nil {
			return
		}
		if known, err := servers.CheckAccess(ctx); known {
			a.set(&a.refusal, kube.ReasonAPIServersRefuse, meaning, err)
		}
	}, guestCheckEvery)
}
