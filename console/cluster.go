package console

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/diagnosis"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func clusterPage(v *visit) (*page, error) {
	c, err := v.clusters.GetCluster(v.ctx, &pb.GetClusterRequest{Id: v.id()})
	if err != nil {
		return nil, err
	}
	id := c.GetId()
	classes, classErr := v.classes.ListClasses(v.ctx, &pb.ListClassesRequest{Cluster: id, PageSize: maxPageSize})
	blockQuery := &pb.ListBlocksRequest{Cluster: id, Open: true, PageSize: maxPageSize}
	blocks, blockErr := listAll(v, v.blocks.ListBlocks, blockQuery, &blockQuery.PageToken,
		(*pb.ListBlocksResponse).GetBlocks)
	issued, issuedErr := v.credentialsCard(&pb.ListCredentialsRequest{Cluster: id}, blocks)
	revocations, err := v.revocations.ListRevocations(v.ctx, &pb.ListRevocationsRequest{Cluster: id, PageSize: maxItems})
	if err := cmp.Or(classErr, blockErr, issuedErr, err); err != nil {
		return nil, err
	}
	p := &page{Kind: "Cluster", Title: id, Section: "/fleet", State: badgeOf(c.GetState()),
		Lead: strings.Join(labelsOf(c), ", "), Command: commandLine("class list", "cluster", id)}
	p.offer(v.has(operator), button{Text: "Check it now", Href: pathOf("cluster", id) + "/doctor"})
	p.offer(v.has(operator), actionButton("Drill", "drill", id, ""))
	p.offer(v.has(operator), button{Text: "Block a user", Href: address("/new/block", "cluster", id)})
	p.offer(v.has(admin), actionButton("Replace its own CA", "rotate", id, destructive))
	problems, denied := checksCard("Problems", c.GetProblems()), &card{Title: "Blocks", Empty: "Nobody is blocked."}
	problems.Tone, denied.Table = warning, blockTable(slicePage(v, denied, "blocks", blocks))
	p.add(problems, v.classesCard(classes.GetClasses()), replicasCard(c), denied, issued, &card{
		Title: "Latest revocations", Table: revocationTable(revocations.GetRevocations()), Empty: "There has been none.",
		Links: []button{{Text: "The history of its classes", Href: address("/history", "stream", "class/"+id+"/")}},
	})
	return p, nil
}

func checksCard(title string, checks []*pb.Check) *card {
	return &card{Title: title, Table: tableOf(checks, []string{"Status", "Subject", "Finding"}, func(c *pb.Check) []cell {
		return []cell{stateCell(c.GetStatus()), text(c.GetSubject()), text(sentence(c.GetMessage()))}
	})}
}

func (v *visit) classesCard(classes []*pb.Class) *card {
	header := []string{"Class", "State", "Signer", "Signer expires", "Last drill", "Action"}
	return &card{Title: "Signer classes", Table: tableOf(classes, header, func(c *pb.Class) []cell {
		state, drill, revoke := waitingCell(c.GetState(), c.GetWait()), timeCell(c.GetLastDrill().GetEndTime()), cell{}
		if holder := c.GetHolder(); holder != "" {
			state.Text, state.Href = holder, pathOf("revocation", holder)
		}
		switch {
		case c.GetDrill() != nil:
			drill = stateCell("Running")
		case c.GetLastDrill().GetFailure() != "":
			drill.Badge = badgeOf("Failed")
		case c.GetLastDrill() != nil:
			drill.Badge = &badge{"Passed", good}
		}
		if v.has(operator) {
			revoke = cell{Text: "Revoke", Href: address("/new/revocation", "cluster", c.GetCluster(), "class", c.GetName())}
		}
		signer := c.GetSigner()
		return []cell{text(c.GetName()), state, code(trust.Short(signer.GetKeyId())), timeCell(signer.GetNotAfter()), drill,
			revoke}
	})}
}

func replicasCard(c *pb.Cluster) *card {
	replicas := &card{Title: "API server replicas", Empty: "No replica is known."}
	if c.GetReadTime() != nil {
		replicas.Note = "Read " + relative(c.GetReadTime()) + ". An agent renews an unchanged report once an hour."
	}
	header := []string{"Replica", "Agent", "Last report", "Report is signed", "Can end sessions", "Can block"}
	replicas.Table = tableOf(c.GetReplicas(), header, func(r *pb.ReplicaStatus) []cell {
		name := code(trust.ReplicaName(r.GetReplica()))
		if r.GetAgent() == "" {
			return []cell{name, text("none"), {}, {}, {}, {}}
		}
		return []cell{name, text(r.GetAgent()), timeCell(r.GetReportTime()), yesNo(r.GetAuthenticated()),
			yesNo(r.GetCanEndSessions()), yesNo(r.GetCanBlock())}
	})
	return replicas
}

// credentialsCard marks the credentials that one of the blocks covers.
func (v *visit) credentialsCard(request *pb.ListCredentialsRequest, blocks []*pb.Block) (*card, error) {
	request.PageSize = maxPageSize
	all, err := listAll(v, v.credentials.ListCredentials, request, &request.PageToken,
		(*pb.ListCredentialsResponse).GetCredentials)
	c := &card{Title: "Issued credentials", Empty: "No issued credential is valid now."}
	header := []string{"User", "Class", "Groups", "Expires", "Issued by", "Block"}
	c.Table = tableOf(slicePage(v, c, "credentials", all), header, func(each *pb.Credential) []cell {
		var deny cell
		if b := block.Covering(blocks, block.OfCredential(each)); b != nil {
			deny = cell{Badge: badgeOf(b.GetState()), Text: b.GetId(), Href: pathOf("block", b.GetId())}
		} else if v.has(operator) && each.GetId() != "" {
			deny = cell{Text: "Block", Href: address("/do/block", "cluster", each.GetCluster(), "credential", each.GetId())}
		}
		return []cell{
			{Text: each.GetUser(), Hint: each.GetId()}, text(trust.ClassID(each.GetCluster(), each.GetSignerClass())),
			text(strings.Join(each.GetGroups(), ", ")), timeCell(each.GetNotAfter()), actorCell(each.GetIssuer()), deny,
		}
	})
	return c, err
}

func doctorPage(v *visit) (*page, error) {
	found, err := v.clusters.Diagnose(v.ctx, &pb.DiagnoseRequest{Cluster: v.id()})
	if err != nil {
		return nil, err
	}
	p := &page{
		Kind: "Check of cluster", Title: v.id(), Section: "/fleet", Still: true,
		Command: commandLine("doctor", "cluster", v.id()),
		Lead:    "A revocation could finish now.", Tone: good, State: badgeOf(diagnosis.Ready),
		Buttons: []button{{Text: "Back to the cluster", Href: pathOf("cluster", v.id())}},
	}
	if !found.GetReady() {
		p.Lead, p.Tone = "A revocation could not finish now, or would not get a holder out: see the failed checks.", bad
		p.State = badgeOf(diagnosis.NotReady)
	}
	worst := []string{diagnosis.Failed, diagnosis.Warning, diagnosis.OK}
	slices.SortStableFunc(found.GetChecks(), func(a, b *pb.Check) int {
		return slices.Index(worst, a.GetStatus()) - slices.Index(worst, b.GetStatus())
	})
	p.add(checksCard("Checks at "+stamp(timestamppb.Now()), found.GetChecks()))
	return p, nil
}

var drillAction = action{role: operator, harmless: true,
	prepare: func(v *visit) (*plan, error) {
		c, err := v.clusters.GetCluster(v.ctx, &pb.GetClusterRequest{Id: v.value("id")})
		return &plan{
			title: "Drill cluster " + c.GetId(), submit: "Start the drill", subject: pathOf("cluster", c.GetId()),
			lead:    "Purser adds a throwaway CA to each replica, and removes it again. No credential is affected.",
			command: commandLine("doctor --drill", "cluster", c.GetId()), cards: []*card{replicasCard(c)},
		}, err
	},
	run: func(v *visit) (string, error) {
		_, err := v.clusters.StartDrill(v.ctx, &pb.StartDrillRequest{Cluster: v.value("id")})
		return pathOf("cluster", v.value("id")), err
	},
}
