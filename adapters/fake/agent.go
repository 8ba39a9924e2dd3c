package fake

import (
	"net"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// agent stands between the total bundle and a replica. It takes orders by the real agent's rules.
type agent struct {
	cannotEndSessions string
	replica           *Replica
	follower          orders.Follower
	report            string
	// blocks says that the replica uses the agent's authorization file.
	blocks bool
	// signer and amend may be nil.
	signer note.Signer
	amend  func(*pb.AgentReport)
}

// StartAgent gives the replica an agent, whose reports are not authenticated. cannotEndSessions may be empty.
func (r *Replica) StartAgent(cannotEndSessions string) {
	r.load()
	r.agent = &agent{cannotEndSessions: cannotEndSessions, replica: r}
	if r.loaded > 0 {
		r.agent.deliver(r.cluster.published[r.loaded-1])
	}
	r.agent.writeReport()
}

// SignReports has the replica's agent sign its reports, and pass each through amend first.
func (r *Replica) SignReports(signer note.Signer, amend func(*pb.AgentReport)) {
	r.agent.signer, r.agent.amend = signer, amend
	r.agent.writeReport()
}

// RunAgent lets the replica's agent catch up and report, and returns the order that it follows, or nil.
func (r *Replica) RunAgent() *pb.Order {
	r.load()
	r.agent.writeReport()
	return r.agent.follower.Order()
}

// runAgents lets each agent catch up. Nothing runs in the background, so Purser's own calls do that.
func (c *Cluster) runAgents() {
	for _, r := range c.replicas {
		if r.agent != nil {
			r.load()
			r.agent.writeReport()
		}
	}
}

func (a *agent) newReport() *pb.AgentReport {
	_, port, _ := net.SplitHostPort(a.replica.address) // the config has checked it
	number, _ := strconv.ParseUint(port, 10, 16)
	report := &pb.AgentReport{
		Name: a.replica.host(), Hosts: []string{a.replica.host()}, ApiServerPort: uint32(number),
		Time:      timestamppb.New(a.replica.cluster.env.Now().Truncate(time.Hour)),
		PurserKey: a.follower.Key, Cluster: a.follower.Cluster, Order: a.follower.Order().GetCounter(),
		CannotEndSessions: a.cannotEndSessions, EndedSessions: a.follower.Ended,
	}
	if a.blocks {
		report.AuthzOut = "authorization.yaml"
	}
	if a.amend != nil {
		a.amend(report)
	}
	return report
}

func (a *agent) id() string {
	report := a.newReport()
	return orders.AgentID(report.GetName(), report.GetApiServerPort())
}

func (a *agent) deliver(p publication) {
	if p.order != "" {
		_ = a.follower.Offer(p.order, p.cas) // an order that is ignored changes nothing
	}
	if a.replica.cas, _ = pki.ParseBundle(a.follower.CAs); a.follower.FollowsBundle() {
		a.replica.cas = p.cas
	}
	if ids := a.follower.Requests(a.id()); len(ids) > 0 && a.cannotEndSessions == "" {
		a.replica.endSessions()
		a.follower.NoteEnded(ids)
	}
}

func (a *agent) writeReport() {
	c, name := a.replica.cluster, a.replica.cluster.total+trust.ReportsSuffix
	text, _ := orders.SignReport(a.newReport(), a.signer)
	data := c.ConfigMap(name)
	if _, present := data[a.id()]; !a.replica.frozen && c.uid != "" && (text != a.report || !present) {
		data[a.id()], a.report = text, text
		c.SetConfigMap(name, data)
	}
}
