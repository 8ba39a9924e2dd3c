package main

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"encoding/csv"
	"fmt"
	"html/template"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

//go:embed report.html
var reportPage string

// report is a campaign with the evidence of each cluster.
type report struct {
	*pb.Campaign
	Headline, Made string
	// Proven is true if every cluster is proven, and no revoked signer has been published again since.
	Proven bool
	Steps  []*pb.Record
	Rows   []*reportRow
	Risks  []*sharedRisk
}

type reportRow struct {
	Cluster, State, Why string
	// Revocation is the cluster's latest revocation. Steps also has the records of its predecessors.
	Revocation *pb.Revocation
	Steps      []*pb.Record
	Answers    []answer
	Risks      []*pb.Risk
	exposed    bool
	// From and Width place the row on the campaign's time axis, in percent.
	From, Width float64
}

// answer is what one replica said to the probe of one signer.
type answer struct{ Replica, Signer, Verdict string }

// sharedRisk is one kind of risk, with the message of the first cluster that has it.
type sharedRisk struct {
	*pb.Risk
	Clusters []string
	Varies   bool
}

func (c *cli) campaignReport() *cobra.Command {
	cmd := command("report ID -o html|csv", "Print a campaign's timelines, probe answers and remaining risks")
	cmd.Example = "  purser campaign report inc-42 -o html > inc-42.html"
	format := cmd.Flags().StringP("output", "o", "html", "html or csv")
	return c.client(cmd, func(ctx context.Context, args []string) error {
		writers := map[string]func(*report, io.Writer) error{"html": (*report).writeHTML, "csv": (*report).writeCSV}
		write := writers[*format]
		if write == nil {
			return badInputf("-o must be html or csv, not %.20q: for JSON, use purser campaign get", *format)
		}
		r, err := c.gatherReport(ctx, args[0])
		if err != nil {
			return err
		}
		out := bufio.NewWriter(os.Stdout)
		return cmp.Or(write(r, out), out.Flush())
	})
}

func (c *cli) stepsOf(ctx context.Context, stream string, into *[]*pb.Record) error {
	return c.readHistory(ctx, &pb.ReadHistoryRequest{Stream: stream}, func(r *pb.Record) error {
		*into = append(*into, r)
		return nil
	})
}

func (c *cli) gatherReport(ctx context.Context, id string) (_ *report, err error) {
	r := &report{Made: time.Now().UTC().Format(time.RFC3339)}
	if r.Campaign, err = c.getCampaign(ctx, id); err != nil {
		return nil, err
	}
	if err := c.stepsOf(ctx, campaign.Machine.Stream(id), &r.Steps); err != nil {
		return nil, err
	}
	// The clusters' own timelines show these events.
	r.Steps = slices.DeleteFunc(r.Steps, func(step *pb.Record) bool {
		return step.GetEvent() == "launch" || step.GetEvent() == "update"
	})
	for _, m := range r.GetClusters() {
		row, err := c.gatherRow(ctx, m)
		if err != nil {
			return nil, err
		}
		r.Rows = append(r.Rows, row)
		for _, risk := range row.Risks {
			i := slices.IndexFunc(r.Risks, func(s *sharedRisk) bool { return s.GetReason() == risk.GetReason() })
			if i < 0 {
				i, r.Risks = len(r.Risks), append(r.Risks, &sharedRisk{Risk: risk})
			}
			shared := r.Risks[i]
			shared.Clusters = slices.Compact(append(shared.Clusters, row.Cluster))
			shared.Varies = shared.Varies || shared.GetMessage() != risk.GetMessage()
		}
	}
	slices.SortStableFunc(r.Risks, func(a, b *sharedRisk) int { return cmp.Compare(rank(a), rank(b)) })
	r.sumUp()
	r.placeRows()
	return r, nil
}

const riskNotStarted = "NotStarted"

// rank sorts an open leak before the risks that remain after a revocation.
func rank(r *sharedRisk) int {
	if r.GetReason() == riskNotStarted {
		return 0
	}
	return 1
}

// sumUp writes the headline from the rows. They are newer than the campaign, since revocations outlive a cancel.
func (r *report) sumUp() {
	now, exposed := proto.CloneOf(r.Campaign), 0
	for i, row := range r.Rows {
		if now.Clusters[i].State = row.State; row.exposed {
			exposed++
		}
	}
	r.Headline, r.Proven = headline.Campaign(now), len(campaign.Unproven(now))+exposed == 0
	if exposed > 0 {
		r.Headline += " Since the proof, a revoked signer has come back on " + words.Count(exposed, "cluster") + "."
	}
}

func (c *cli) gatherRow(ctx context.Context, m *pb.CampaignCluster) (row *reportRow, err error) {
	row = &reportRow{Cluster: m.GetCluster(), State: m.GetState(), Why: m.GetMessage()}
	if len(m.GetRevocations()) == 0 {
		row.prependRisk(riskNotStarted, "No revocation has started, so the old certificates still work.")
		return row, nil
	}
	// Follow the successors here, since a campaign stops recording them when it ends.
	for id := m.GetRevocations()[0]; id != ""; id = row.Revocation.GetSuccessor() {
		if row.Revocation, err = c.getRevocation(ctx, id); err != nil {
			return nil, err
		}
		if err := c.stepsOf(ctx, revocation.Machine.Stream(id), &row.Steps); err != nil {
			return nil, err
		}
	}
	r := row.Revocation
	switch {
	case !revocation.Ended(r):
		row.Why = cmp.Or(r.GetWait().GetMessage(), "its revocation is "+r.GetState()+", and not proven yet")
		return row, nil
	case !revocation.Proven(r):
		row.State, row.Why = campaign.ClusterFailed, fmt.Sprintf("its revocation is %s: %s", r.GetState(), r.GetEndMessage())
		return row, nil
	}
	row.State, row.Why, row.Risks = campaign.ClusterRevoked, "", r.GetRisks()
	for _, replica := range trust.Counted(r.GetProof()) {
		name := trust.ReplicaName(replica.GetReplica())
		for _, a := range replica.GetAnswers() {
			row.Answers = append(row.Answers, answer{name, headline.Signer(r, a.GetSigner()), headline.Verdict(a)})
		}
	}
	for _, replica := range trust.Counted(r.GetWitness().GetAccepted()) {
		name := trust.ReplicaName(replica.GetReplica())
		row.Answers = append(row.Answers, answer{name, "a witness, added after the prune", "accepted"})
	}
	now, err := c.classOf(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether a revoked signer has come back to cluster %s: %s",
			row.Cluster, status.Convert(err).Message())
	}
	switch {
	case class.Drift(now) == "":
	case !class.Exposed(now):
		row.prependRisk("DriftNotMerged",
			"A revoked signer has come back to the class's own objects, and was not merged. Find what wrote it.")
	default:
		row.exposed, row.Why = true, "a revoked signer has come back since the proof: see purser class list"
		row.prependRisk("Drift", "A revoked signer has come back since the proof. Revoke the class again.")
	}
	return row, nil
}

func (row *reportRow) prependRisk(reason, message string) {
	row.Risks = append([]*pb.Risk{{Reason: reason, Message: message}}, row.Risks...)
}

func (row *reportRow) span() (from, to time.Time) {
	return row.Steps[0].GetTime().AsTime(), row.Steps[len(row.Steps)-1].GetTime().AsTime()
}

func (r *report) placeRows() {
	start, whole := r.GetCreateTime().AsTime(), time.Millisecond
	started := slices.DeleteFunc(slices.Clone(r.Rows), func(row *reportRow) bool { return len(row.Steps) == 0 })
	for _, row := range started {
		_, to := row.span()
		whole = max(whole, to.Sub(start))
	}
	for _, row := range started {
		from, to := row.span()
		if !revocation.Ended(row.Revocation) {
			to = start.Add(whole)
		}
		row.From, row.Width = 100*from.Sub(start).Seconds()/whole.Seconds(), 100*to.Sub(from).Seconds()/whole.Seconds()
	}
}

// Took returns the time from a cluster's request to its end, or "".
func (row *reportRow) Took() string {
	if len(row.Steps) == 0 || !revocation.Ended(row.Revocation) {
		return ""
	}
	from, to := row.span()
	return to.Sub(from).Round(time.Millisecond).String()
}

func (r *report) writeHTML(out io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"text": escape, "stamp": stamp, "actor": headline.Actor, "describe": catalog.Describe,
		"join": strings.Join, "limitedTo": headline.LimitedTo, "consent": headline.Consent,
		"clock": func(r *pb.Record) string { return r.GetTime().AsTime().Format("2006-01-02 15:04:05.000") },
	}).Parse(reportPage)
	if err != nil {
		return err
	}
	return page.Execute(out, r)
}

// cell escapes text, so that a spreadsheet does not run it as a formula.
func cell(text string) string {
	text = escape(text)
	if trimmed := strings.TrimSpace(text); strings.IndexAny(trimmed, "=+-@＝＋－＠") == 0 {
		return "'" + text
	}
	return text
}

func (r *report) writeCSV(out io.Writer) error {
	lines := [][]string{{
		"campaign", "cluster", "class", "state", "revocation", "requested", "ended", "reason", "why", "new_signer",
		"answers", "risks", "limited_to", "approval", "approval_to_force",
	}}
	for _, row := range r.Rows {
		var answers, risks []string
		for _, a := range row.Answers {
			answers = append(answers, fmt.Sprintf("%s: %s: %s", a.Replica, a.Signer, a.Verdict))
		}
		for _, risk := range row.Risks {
			risks = append(risks, risk.GetReason())
		}
		own, request := row.Revocation, r.GetRequest()
		line := []string{
			r.GetId(), row.Cluster, request.GetSignerClass(), row.State, own.GetId(), stamp(own.GetCreateTime()),
			stamp(own.GetEndTime()), request.GetReason(), row.Why, own.GetNewSigner().GetKeyId(),
			strings.Join(answers, " | "), strings.Join(risks, " "), strings.Join(request.GetLimitedTo(), " or "),
			headline.Consent(r.GetConsent()), headline.Consent(r.GetForceConsent()),
		}
		for i := range line {
			line[i] = cell(line[i])
		}
		lines = append(lines, line)
	}
	return csv.NewWriter(out).WriteAll(lines)
}
