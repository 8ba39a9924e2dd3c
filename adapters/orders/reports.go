package orders

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// PingKey is where the reports' ConfigMap holds the latest pings. Each other key is an agent's NAME.PORT.
const PingKey = "ping"

// maxReportSize bounds what a forged report can put into the log.
const maxReportSize = 16 << 10

// AgentID returns an agent's key in the reports' ConfigMap. It has the port, since one host may have several agents.
func AgentID(name string, port uint32) string { return fmt.Sprintf("%s.%d", name, port) }

// SignReport returns a report's text. With a nil signer, the text is unsigned.
func SignReport(report *pb.AgentReport, signer note.Signer) (string, error) {
	text := encode(reportHeader, report)
	if signer == nil {
		return text, nil
	}
	signed, err := note.Sign(&note.Note{Text: text}, signer)
	return string(signed), err
}

// OwnReport returns the report in a text that this very key has signed, or nil. Its signatures are deterministic.
func OwnReport(text string, signer note.Signer) *pb.AgentReport {
	report := &pb.AgentReport{}
	if decode(reportHeader, text, report) != nil {
		return nil
	}
	if again, _ := SignReport(report, signer); again != text {
		return nil
	}
	return report
}

// ReadReports returns the agents of a ConfigMap's data, ordered by id. It judges each by the configured keys.
func ReadReports(data map[string]string, configured []trust.AgentSpec) (agents []trust.Agent) {
	for _, id := range slices.Sorted(maps.Keys(data)) {
		report := &pb.AgentReport{}
		readable := len(data[id]) <= maxReportSize && decode(reportHeader, data[id], report) == nil &&
			id == AgentID(report.GetName(), report.GetApiServerPort())
		if !readable {
			report = &pb.AgentReport{Name: id[:max(strings.LastIndex(id, "."), 0)]}
		}
		for _, text := range []*string{
			&report.Out, &report.Error, &report.CannotEndSessions, &report.Cluster, &report.AuthzOut, &report.CannotReplaceAdmin,
		} {
			*text = redact.Message(*text)
		}
		agent := trust.Agent{AgentReport: report, ID: id}
		for _, spec := range configured {
			if spec.Name == report.GetName() && spec.Key != "" {
				agent.Authenticated = readable && verify(data[id], spec.Key) == nil
				agent.Forged = !agent.Authenticated
			}
		}
		if readable || agent.Forged {
			agents = append(agents, agent)
		}
	}
	return agents
}

// GrantIn returns the grant in the report of a rotation's helper, or nil. Nothing vouches for it.
func GrantIn(data map[string]string, helper string) *pb.NodeGrant {
	for id, text := range data {
		report := &pb.AgentReport{}
		if strings.HasPrefix(id, helper+".") && decode(reportHeader, text, report) == nil && report.GetName() == helper {
			return report.GetRotation().GetGrant()
		}
	}
	return nil
}
