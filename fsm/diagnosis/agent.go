package diagnosis

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *checks) agent(of Class, replica *pb.Replica, ping string, now time.Time) {
	o, subject := of.Observation, "replica "+trust.ReplicaName(replica)
	a, spec := o.AgentOf(replica), o.Spec.AgentAt(replica)
	switch {
	case a == nil && spec != nil:
		c.add(Failed, subject, fmt.Sprintf("agent %s has sent no report that Purser can verify: run purser node install "+
			"on its node, or run it with the agent.yaml that purser init wrote, "+
			"and see the agent's log for an expired token or a missing right", spec.Name))
	case a == nil:
		c.add(Warning, subject, fmt.Sprintf("no agent reports for %s, so whatever delivers the bundle may deliver "+
			"a planted CA too, and only purser doctor --drill shows that it works", trust.ReplicaName(replica)))
	case !strings.Contains(a.GetPing(), ping) && a.GetCredentialExpiry() != nil &&
		now.After(a.GetCredentialExpiry().AsTime()):
		c.add(Failed, subject, class.DescribeExpiry(a, now))
	case !strings.Contains(a.GetPing(), ping):
		c.add(Failed, subject, fmt.Sprintf("agent %s does not answer: start it (systemctl start purser-agent) or, "+
			"if it runs, see its log for an expired token or a missing right (deploy/agent-rbac.yaml)", a.GetName()))
	case a.GetCannotWrite():
		c.add(Failed, subject, fmt.Sprintf("agent %s cannot deliver a change: %s", a.GetName(), a.GetError()))
	case o.Ignores(a) != "":
		c.add(Failed, subject, o.Ignores(a))
	case a.GetOrder() > 0 && a.GetOrder() >= o.Orders.Current.GetCounter() && a.GetError() == "" &&
		o.Total.Certs.Has(of.State.GetSigner().GetFingerprint()) &&
		slices.Contains(of.Preview.GetLackingSigner(), replica.GetAddress()):
		c.add(Failed, subject, fmt.Sprintf("the replica does not use the agent's file: agent %s has written the signer "+
			"to %s, so make that the API server's --client-ca-file, as purser node install does", a.GetName(), a.GetOut()))
	default:
		c.liveAgent(subject, a)
	}
}

func (c *checks) liveAgent(subject string, a *trust.Agent) {
	text := "agent " + a.GetName() + " answers"
	if a.GetCannotEndSessions() == "" {
		text += ", and can end sessions"
	}
	if expiry := a.GetCredentialExpiry(); expiry != nil {
		text += "; its credential expires at " + expiry.AsTime().Format(time.RFC3339)
	}
	c.add(OK, subject, text)
	if a.GetOrder() == 0 {
		c.add(Warning, subject, fmt.Sprintf("agent %s has had no order yet: see purser class list", a.GetName()))
	}
	if !a.Authenticated {
		c.add(Warning, subject, fmt.Sprintf("the reports of agent %s are not authenticated, so they are only hints: "+
			"set it up with purser init, in a directory that has this server's signing.key, and purser node install",
			a.GetName()))
	}
}
