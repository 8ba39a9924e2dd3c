package console

import (
	"fmt"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

const whatStays = "Tokens, role bindings and workloads that the holder made stay."

func incidentList(v *visit) (*page, error) {
	response, err := v.incidents.ListIncidents(v.ctx,
		&pb.ListIncidentsRequest{State: v.value("state"), PageToken: v.value("page"), PageSize: rowsPerPage})
	p := v.listPage(incident.Machine, "Incidents", "An incident ends each credential in one leaked file.")
	p.offer(v.has(operator), button{Text: "Contain a leak", Href: "/contain", Style: primary})
	header := []string{"Incident", "State", "Clusters", "Credentials", "Opened", "By", "Reason"}
	p.add(v.listCard(tableOf(response.GetIncidents(), header, func(i *pb.Incident) []cell {
		return []cell{
			linkTo("incident", i.GetId()), waitingCell(i.GetState(), i.GetWait()),
			text(words.List(incident.Clusters(i), 3, ", ", func(name string) string { return name })),
			count(len(i.GetCredentials())), timeCell(i.GetCreateTime()), actorCell(i.GetRequester()), text(i.GetReason()),
		}
	}), response.GetNextPageToken(), "No leak has been reported yet."))
	return p, err
}

func incidentPage(v *visit) (*page, error) {
	report, err := v.incidents.GetIncidentReport(v.ctx, &pb.GetIncidentReportRequest{Id: v.id()})
	if err != nil {
		return nil, err
	}
	i, stream := report.GetIncident(), incident.Machine.Stream(v.id())
	p := objectPage(incident.Machine, i.GetId(), i.GetState(), headline.Incident(i))
	p.Command = "purser incident report " + i.GetId()
	if fsm.In(i, incident.Open) && len(incident.In(i, incident.NeedsPerson)) > 0 {
		p.Tone, p.State.Tone = warning, warning
		p.offer(v.has(operator), actionButton("Close", "close-incident", i.GetId(), ""))
	}
	v.offerReceipt(p, incident.Machine, i.GetId())
	var own []*pb.Record
	var moments []moment
	for _, entry := range report.GetTimeline() {
		m := momentOf(entry.GetRecord(), entry.GetDescription())
		if m.Stream = entry.GetRecord().GetStream(); m.Stream == stream {
			m.Stream, own = "", append(own, entry.GetRecord())
		}
		moments = append(moments, m)
	}
	if i.GetWait().GetReason() != incident.NeedsPerson { // the remedies say that
		p.add(waitCard(i.GetWait()))
	}
	p.add(remedyCards(i, false)...)
	p.add(evidenceCard(report), incidentRisks(report), timelineOf(moments, "/"+i.GetId()))
	p.addSide(machineCard(incident.Machine, []fsm.State{incident.Open, incident.Contained}, own),
		requestCard(i, i.GetReason()))
	return p, nil
}

// remedyCards has a card for each credential. A plan has no objects yet.
func remedyCards(i *pb.Incident, planned bool) (cards []*card) {
	for index, leaked := range i.GetCredentials() {
		c := &card{Title: fmt.Sprint("Credential ", index+1), Note: headline.Leaked(leaked)}
		for _, r := range i.GetRemedies() {
			if int(r.GetCredential()) == index {
				c.Items = append(c.Items, remedyItem(r, planned))
			}
		}
		for _, t := range i.GetTrials() {
			if int(t.GetCredential()) == index {
				c.Details = append(c.Details, field{"Tried on " + t.GetAddress(), []cell{text(incident.Outcome(t))}})
			}
		}
		cards = append(cards, c)
	}
	return append(cards, &card{Title: "Notes", Tone: warning, Lines: namesOf(i.GetNotes(), sentence)})
}

var remedyTitles = map[pb.Remedy_Kind]string{
	pb.Remedy_KIND_BLOCK: "Block", pb.Remedy_KIND_REPLACE_LEAF: "Replace a leaf", pb.Remedy_KIND_REVOKE: "Revoke a class",
	pb.Remedy_KIND_EARLIER_INCIDENT: "An earlier incident", pb.Remedy_KIND_MANUAL: "A step for a person",
	pb.Remedy_KIND_ROTATE: "Replace the cluster's own CA",
}

func remedyItem(r *pb.Remedy, planned bool) item {
	i := item{Badge: badgeOf(r.GetState()), Title: remedyTitles[r.GetKind()], When: r.GetCluster()}
	i.Text = strings.TrimSpace(sentence(r.GetDescription()) + " " + sentence(r.GetMessage()))
	if machine := headline.RemedyMachines[r.GetKind()]; planned && r.GetState() == incident.Running {
		i.Badge.Text = "Planned"
	} else if !planned && machine != "" && r.GetObject() != "" {
		i.Href = pathOf(machine, r.GetObject())
	}
	return i
}

// evidenceCard has the answers of each remedy that has been proven.
func evidenceCard(report *pb.IncidentReport) *card {
	t := &table{Header: []string{"Remedy", "Server", "Answer"}}
	for _, b := range report.GetBlocks() {
		for _, row := range verdictsCard(b).Table.Rows {
			t.Rows = append(t.Rows, append([]cell{streamCell(block.Machine.Stream(b.GetId()))}, row...))
		}
	}
	for _, r := range report.GetRevocations() {
		for _, row := range answersCard(r, nil).Table.Rows {
			t.Rows = append(t.Rows,
				[]cell{streamCell(revocation.Machine.Stream(r.GetId())), row[0], {Text: row[2].Text, Hint: row[1].Text}})
		}
	}
	for _, r := range report.GetRotations() {
		for _, row := range serverAnswersCard(r).Table.Rows {
			t.Rows = append(t.Rows,
				[]cell{streamCell(rotation.Machine.Stream(r.GetId())), row[0],
					{Text: row[2].Text, Hint: "old CA, asked by " + row[1].Text}})
		}
	}
	return &card{Title: "Each replica's answers", Table: t}
}

func incidentRisks(report *pb.IncidentReport) *card {
	i := report.GetIncident()
	var risks []*pb.Risk
	for _, r := range report.GetRevocations() {
		risks = append(risks, revocation.Caveats(r)...)
	}
	for _, r := range report.GetRotations() {
		risks = append(risks, r.GetRisks()...)
	}
	c := risksCard(risks)
	for _, b := range report.GetBlocks() {
		c.Lines = append(c.Lines,
			namesOf(b.GetOpenNodes(), func(open string) string { return "A kubelet is still open: " + open })...)
	}
	c.field("What stays", text(whatStays+" To find them:"),
		code("purser incident trace "+i.GetId()+" --audit-log FILE..."))
	if len(i.GetTrials()) == 0 && fsm.In(i, incident.Contained) {
		c.field("Not tried", text("The proof is from Purser's own questions to each replica. To try the leaked file itself:"),
			code(commandLine("contain FILE --wait", "reason", i.GetReason())))
	}
	return c
}

var closeIncidentAction = action{role: operator,
	prepare: func(v *visit) (*plan, error) {
		i, err := v.incidents.GetIncident(v.ctx, &pb.GetIncidentRequest{Id: v.value("id")})
		return &plan{
			title: "Close incident " + i.GetId(), submit: "Close the incident", subject: pathOf("incident", i.GetId()),
			lead: "This records your word that the remaining steps are taken, and no proof. Its blocks and " +
				"revocations go on.",
			command: "purser incident close " + i.GetId(), cards: remedyCards(i, false),
		}, err
	},
	run: func(v *visit) (string, error) {
		i, err := v.incidents.CloseIncident(v.ctx, &pb.CloseIncidentRequest{Id: v.value("id"), Reason: v.reason()})
		return pathOf("incident", i.GetId()), err
	},
}
