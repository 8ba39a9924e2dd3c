package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

var blockSpine = []fsm.State{block.Requested, block.Published, block.Enforced, block.Blocked}

func blockList(v *visit) (*page, error) {
	response, err := v.blocks.ListBlocks(v.ctx,
		&pb.ListBlocksRequest{State: v.value("state"), PageToken: v.value("page"), PageSize: rowsPerPage})
	p := v.listPage(block.Machine, "Blocks", "A block denies one user or credential, with no change to any CA.")
	p.offer(v.has(operator), button{Text: "Block a user", Href: "/new/block"})
	p.add(v.listCard(blockTable(response.GetBlocks()), response.GetNextPageToken(), "Nobody has been blocked yet."))
	return p, err
}

func blockTable(all []*pb.Block) *table {
	return tableOf(all, []string{"Block", "State", "Cluster", "Denies", "Until", "By", "Reason"},
		func(b *pb.Block) []cell {
			return []cell{
				linkTo("block", b.GetId()), waitingCell(b.GetState(), b.GetWait()), linkTo("cluster", b.GetCluster()),
				text(block.Name(b.GetTarget())), untilCell(b), actorCell(b.GetRequester()), text(b.GetReason()),
			}
		})
}

func untilCell(b *pb.Block) cell {
	return cmp.Or(timeCell(b.GetTarget().GetUntil()), text("it is lifted"))
}

func (v *visit) block(id string) (*pb.Block, error) {
	return v.blocks.GetBlock(v.ctx, &pb.GetBlockRequest{Id: id})
}

func blockPage(v *visit) (*page, error) {
	b, err := v.block(v.id())
	records, recordsErr := v.records(block.Machine.Stream(v.id()))
	if err := cmp.Or(err, recordsErr); err != nil {
		return nil, err
	}
	p := objectPage(block.Machine, b.GetId(), b.GetState(), headline.Block(b))
	if b.GetMessage() != "" && !block.Ended(b) {
		p.Lead += " It has started over: " + b.GetMessage()
	}
	if len(b.GetOpenNodes()) > 0 && !block.Ended(b) {
		p.Tone = warning
	}
	p.offer(v.has(admin) && !block.Ended(b), actionButton("Lift", "lift-block", b.GetId(), destructive))
	v.offerReceipt(p, block.Machine, b.GetId())
	request := requestCard(b, b.GetReason())
	request.field("Cluster", linkTo("cluster", b.GetCluster()))
	request.field("Denies", text(block.Name(b.GetTarget())))
	request.field("Until", untilCell(b))
	request.field("Incident", linkTo("incident", b.GetIncident()))
	nodes := &card{Title: "Nodes"}
	nodes.field("New admin.conf users", texts(b.GetNewAdmins())...)
	nodes.field("Kubelets restarted", texts(b.GetRestartedNodes())...)
	p.add(waitCard(b.GetWait()), verdictsCard(b), sessionsCard(b.GetSessions()), blockRisks(b), nodes,
		timelineCard(records))
	p.addSide(machineCard(block.Machine, blockSpine, records), request)
	return p, nil
}

var verdicts = map[pb.ReplicaVerdict_Verdict]*badge{
	pb.ReplicaVerdict_VERDICT_UNSPECIFIED:     {"No answer", warning},
	pb.ReplicaVerdict_VERDICT_DENIED:          {"Denied", good},
	pb.ReplicaVerdict_VERDICT_DENIED_ON_ERROR: {"Denied, since the agent did not answer", warning},
	pb.ReplicaVerdict_VERDICT_NOT_DENIED:      {"Not denied", bad},
}

func verdictsCard(b *pb.Block) *card {
	return &card{Title: "Each replica's answers", Note: "From " + stamp(b.GetEnforceTime()) + ".",
		Table: tableOf(b.GetProof().GetVerdicts(), []string{"Replica", "Answer"}, func(each *pb.ReplicaVerdict) []cell {
			answer := cell{Badge: verdicts[each.GetVerdict()], Hint: each.GetDetail()}
			if block.Ended(b) {
				answer = cell{Badge: &badge{"Denied then", quiet}, Hint: "the block is " + b.GetState() + " now"}
			}
			return []cell{code(trust.ReplicaName(each.GetReplica())), answer}
		})}
}

func blockRisks(b *pb.Block) *card {
	if block.Ended(b) {
		return nil
	}
	c := &card{Title: "Risks that remain", Tone: warning}
	for _, open := range b.GetOpenNodes() {
		c.Lines = append(c.Lines, "A kubelet is still open: "+open)
	}
	if b.GetIncident() == "" {
		c.Lines = append(c.Lines, "A block leaves alone the keys that its holder could read, and a kubelet lets the holder "+
			"in for up to 5 minutes more. Containing the leaked file deals with both.")
	}
	c.Lines = append(c.Lines, whatStays)
	return c
}

func blockForm(v *visit) (*page, error) {
	p := &page{Title: "Block a user", Section: "/block", Still: true, Command: "purser block create --help",
		Lead: "This denies a user on every replica. For a leaked file, contain the leak instead: that also ends what its " +
			"holder could read."}
	p.add(&card{Form: &form{Href: "/do/block", Submit: "Show the dry run", Style: primary, Inputs: append(v.scopeInputs(),
		input{Name: "user", Label: "User", Value: v.value("user"), Required: true, Hint: "The name, as Kubernetes has it."},
	)}})
	return p, v.requireRole(operator)
}

func (v *visit) createBlocks(dryRun bool) ([]*pb.Block, error) {
	response, err := v.blocks.CreateBlocks(v.ctx, &pb.CreateBlocksRequest{
		Id: v.requestID(), Cluster: v.value("cluster"), Selector: v.value("selector"), User: v.value("user"),
		Credential: v.value("credential"), Reason: v.reason(), ValidateOnly: dryRun,
	})
	return response.GetBlocks(), err
}

var blockAction = action{role: operator,
	prepare: func(v *visit) (*plan, error) {
		blocks, err := v.createBlocks(true)
		if err != nil {
			return nil, err
		}
		return &plan{
			title: "Block " + block.Name(blocks[0].GetTarget()), submit: "Block it", subject: "/block",
			lead: "Every client's connections are closed, one replica at a time, and clients reconnect. Only an admin can " +
				"lift a block.",
			command: commandLine("block create", "cluster", v.value("cluster"), "selector", v.value("selector"),
				"user", v.value("user"), "credential", v.value("credential")),
			cards:  []*card{{Title: "What would happen", Lines: namesOf(blocks, headline.BlockPreview)}},
			futile: !slices.ContainsFunc(blocks, func(b *pb.Block) bool { return !fsm.In(b, block.Rejected) }),
			inputs: []input{seenInput(namesOf(blocks, (*pb.Block).GetCluster))},
		}, nil
	},
	run: func(v *visit) (string, error) {
		if v.value("selector") == "" {
			_, err := v.createBlocks(false)
			return pathOf("block", v.requestID()), err
		}
		blocks, err := v.createBlocks(true)
		if err = cmp.Or(err, v.checkSeen(namesOf(blocks, (*pb.Block).GetCluster))); err == nil {
			_, err = v.createBlocks(false)
		}
		return "/block", err
	},
}

var liftBlockAction = action{role: admin,
	prepare: func(v *visit) (*plan, error) {
		b, err := v.block(v.value("id"))
		return &plan{
			title: "Lift block " + b.GetId(), submit: "Lift the block", subject: pathOf("block", b.GetId()),
			lead: fmt.Sprintf("Whoever holds %s gets back into %s. Lift a user's block only once each leaked "+
				"credential of that "+
				"user has expired, or has a block of its own.", block.Name(b.GetTarget()), b.GetCluster()),
			command: "purser block lift " + b.GetId(), cards: []*card{requestCard(b, b.GetReason())},
		}, err
	},
	run: func(v *visit) (string, error) {
		b, err := v.blocks.LiftBlock(v.ctx, &pb.LiftBlockRequest{Id: v.value("id"), Reason: v.reason()})
		return pathOf("block", b.GetId()), err
	},
}
