package fake

import (
	"cmp"
	"net"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// agent stands between the total bundle and a replica. It takes orders by the real agent's rules.
type agent struct {
	cannotEndSessions string
	replica           *Replica
	follower          orders.Follower
	// order is the follower's. report is the last that the agent has written, and reportText is that as signed.
	order      *pb.Order
	report     *pb.AgentReport
	reportText string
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
		latest := r.cluster.published[r.loaded-1]
		latest.order = cmp.Or(latest.order, r.cluster.ConfigMap(r.cluster.total + trust.OrderSuffix)[orders.Key])
		r.agent.deliver(latest)
	}
	r.agent.writeReport()
}

// SignReports has the replica's agent sign its reports, and pass each through amend first.
func (r *Replica) SignReports(signer note.Signer, amend func(*pb.AgentReport)) {
	r.agent.signer, r.agent.amend, r.agent.report = signer, amend, nil
	r.agent.writeReport()
}

// RunAgent lets the replica's agent catch up and report, and returns the order that it follows, or nil.
func (r *Replica) RunAgent() *pb.Order {
	r.load()
	r.agent.writeReport()
	return r.agent.order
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
		PurserKey: a.follower.Key, Cluster: a.follower.Cluster, Order: a.order.GetCounter(),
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
		a.order = a.follower.Order()
	}
	if a.replica.cas = a.replica.cluster.parse(a.follower.CAs); a.follower.FollowsBundle() {
		a.replica.cas = p.cas
	}
	if ids := a.follower.Requests(a.id()); len(ids) > 0 && a.cannotEndSessions == "" {
		a.replica.endSessions()
		a.follower.NoteEnded(ids)
	}
}

func (a *agent) writeReport() {
	c, name := a.replica.cluster, a.replica.cluster.total+trust.ReportsSuffix
	if a.replica.frozen || c.uid == "" {
		return
	}
	report := a.newReport()
	id := orders.AgentID(report.GetName(), report.GetApiServerPort())
	if !proto.Equal(report, a.report) {
		a.report = proto.CloneOf(report)
		a.reportText, _ = orders.SignReport(report, a.signer)
	} else if reports := c.configMaps[name]; reports != nil && reports.Data[id] != "" {
		return
	}
	data := c.ConfigMap(name)
	data[id] = a.reportText
	c.SetConfigMap(name, data)
}
