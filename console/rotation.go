package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

var rotationSpine = []fsm.State{
	rotation.Requested, rotation.Started, rotation.Reissuing, rotation.Dropping, rotation.Dropped, rotation.Switching,
	rotation.Rotated,
}

func rotationList(v *visit) (*page, error) {
	response, err := v.rotations.ListRotations(v.ctx,
		&pb.ListRotationsRequest{State: v.value("state"), PageToken: v.value("page"), PageSize: rowsPerPage})
	p := v.listPage(rotation.Machine, "Rotations",
		"A rotation replaces a kubeadm cluster's own CA, with the workloads running.")
	header := []string{"Rotation", "State", "Cluster", "Requested", "By", "Reason"}
	p.add(v.listCard(tableOf(response.GetRotations(), header, func(r *pb.Rotation) []cell {
		return []cell{
			linkTo("rotation", r.GetId()), waitingCell(r.GetState(), r.GetWait()), linkTo("cluster", r.GetCluster()),
			timeCell(r.GetCreateTime()), actorCell(r.GetRequester()), text(r.GetReason()),
		}
	}), response.GetNextPageToken(), "No CA has been replaced yet. An admin starts a rotation on its cluster's page."))
	return p, err
}

func (v *visit) rotation(id string) (*pb.Rotation, error) {
	return v.rotations.GetRotation(v.ctx, &pb.GetRotationRequest{Id: id})
}

func rotationPage(v *visit) (*page, error) {
	r, err := v.rotation(v.id())
	records, recordsErr := v.records(rotation.Machine.Stream(v.id()))
	if err := cmp.Or(err, recordsErr); err != nil {
		return nil, err
	}
	p := objectPage(rotation.Machine, r.GetId(), r.GetState(), headline.Rotation(r))
	if fsm.In(r, rotation.Rotated) && len(rotation.Caveats(r)) > 0 {
		p.Tone = warning
	}
	open := v.has(admin) && !rotation.Ended(r)
	p.offer(open && !rotation.Committed(r) && !fsm.In(r, rotation.Cancelling),
		actionButton("Cancel", "cancel-rotation", r.GetId(), ""))
	p.offer(open && r.GetPlan() != nil, actionButton("Skip a dead node", "skip-node", r.GetId(), destructive))
	v.offerReceipt(p, rotation.Machine, r.GetId())
	request := requestCard(r, r.GetReason())
	request.field("Cluster", linkTo("cluster", r.GetCluster()))
	request.field("Incident", linkTo("incident", r.GetIncident()))
	for _, class := range slices.Sorted(maps.Keys(r.GetRevocations())) {
		request.field("Class "+class, linkTo("revocation", r.GetRevocations()[class]))
	}
	breaks := &card{Title: "What stops working", Lines: r.GetPlan().GetBreaks()}
	if fsm.In(r, rotation.Rotated) {
		breaks.Note = "Each control plane node has a new admin.conf and super-admin.conf in /etc/kubernetes."
	}
	p.add(waitCard(r.GetWait()), nodesCard(r), serverAnswersCard(r), sessionsCard(r.GetSessions()),
		risksCard(r.GetRisks()),
		breaks, timelineCard(records))
	p.addSide(machineCard(rotation.Machine, rotationSpine, records), request)
	return p, nil
}

func nodesCard(r *pb.Rotation) *card {
	return &card{Title: "Nodes", Table: tableOf(r.GetPlan().GetNodes(), []string{"Node", "Control plane", "Progress"},
		func(n *pb.RotationNode) []cell {
			return texts([]string{n.GetName(), map[bool]string{true: "yes", false: "no"}[n.GetControlPlane()],
				rotation.Progress(n)})
		})}
}

func serverAnswersCard(r *pb.Rotation) *card {
	t := &table{Header: []string{"Server", "Asked by", "HTTP status for the old CA", "For the new CA"}}
	add := func(by string, answers []*pb.ServerAnswer) {
		for _, a := range answers {
			t.Rows = append(t.Rows, []cell{code(a.GetServer()), text(by), count(a.GetOldStatus()), count(a.GetNewStatus())})
		}
	}
	add("Purser", r.GetProof().GetAnswers())
	for _, n := range r.GetPlan().GetNodes() {
		add("the agent on "+n.GetName(), n.GetAfter())
	}
	return &card{Title: "Each server's answers",
		Note: "401 is a refusal. 403 accepts the certificate, whose user has no rights.", Table: t}
}

const rotationBreaks = "Every certificate of the old CA stops working, and so does each copy of admin.conf and " +
	"super-admin.conf."

var rotateAction = action{role: admin,
	prepare: func(v *visit) (*plan, error) {
		r, err := v.rotations.CreateRotation(v.ctx, &pb.CreateRotationRequest{Cluster: v.value("id"), ValidateOnly: true})
		p := &plan{
			title: "Replace the own CA of cluster " + r.GetCluster(), submit: "Replace the CA",
			subject: pathOf("cluster", r.GetCluster()),
			lead:    rotationBreaks + " No API server and no workload restarts.",
			command: commandLine("rotation start", "cluster", r.GetCluster()), futile: fsm.In(r, rotation.Rejected),
			cards: []*card{{Title: "What would stop working", Tone: warning, Lines: r.GetPlan().GetBreaks()}},
		}
		if p.futile {
			p.lead = "It would be rejected: " + r.GetMessage() + "."
		}
		for _, n := range r.GetPlan().GetNodes() {
			c := &card{Title: "Node " + n.GetName()}
			c.field("Writes", texts(n.GetFiles())...)
			c.field("Restarts", text(strings.Join(n.GetRestarts(), ", ")))
			p.cards = append(p.cards, c)
		}
		return p, err
	},
	run: func(v *visit) (string, error) {
		r, err := v.rotations.CreateRotation(v.ctx,
			&pb.CreateRotationRequest{Id: v.requestID(), Cluster: v.value("id"), Reason: v.reason()})
		return pathOf("rotation", r.GetId()), err
	},
}

var cancelRotationAction = action{role: admin,
	prepare: func(v *visit) (*plan, error) {
		r, err := v.rotation(v.value("id"))
		return &plan{
			title: "Cancel rotation " + r.GetId(), submit: "Cancel the rotation", subject: pathOf("rotation", r.GetId()),
			lead:    "Each node puts its files back, and the old CA goes on working.",
			command: "purser rotation cancel " + r.GetId(), cards: []*card{nodesCard(r)},
		}, err
	},
	run: func(v *visit) (string, error) {
		r, err := v.rotations.CancelRotation(v.ctx, &pb.CancelRotationRequest{Id: v.value("id"), Reason: v.reason()})
		return pathOf("rotation", r.GetId()), err
	},
}

var skipNodeAction = action{role: admin,
	prepare: func(v *visit) (*plan, error) {
		r, err := v.rotation(v.value("id"))
		return &plan{
			title: "Skip a node in rotation " + r.GetId(), submit: "Go on without the node",
			subject: pathOf("rotation", r.GetId()),
			lead: "The node's kubelet may still accept the old CA, so keep the machine off until its agent runs. " +
				"A control plane node must also leave etcd, the cluster and Purser's config.",
			command: "purser rotation skip " + r.GetId() + " --node NAME", cards: []*card{waitCard(r.GetWait()), nodesCard(r)},
			inputs: []input{{Name: "node", Label: "Node", Value: v.value("node"), Required: true}},
		}, err
	},
	run: func(v *visit) (string, error) {
		r, err := v.rotations.SkipNode(v.ctx,
			&pb.SkipNodeRequest{Id: v.value("id"), Node: v.value("node"), Reason: v.reason()})
		return pathOf("rotation", r.GetId()), err
	},
}
