package console

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/fsm/diagnosis"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// clusterStates has the worst first.
var clusterStates = []string{
	diagnosis.NotReady, diagnosis.Warning, diagnosis.Rotating, diagnosis.Revoking, diagnosis.Starting, diagnosis.Ready,
}

// listClusters also says why clusters may be missing.
func (v *visit) listClusters(request *pb.ListClustersRequest) (_ []*pb.Cluster, incomplete string, _ error) {
	request.PageSize = maxPageSize
	all, err := listAll(v, v.clusters.ListClusters, request, &request.PageToken,
		func(response *pb.ListClustersResponse) []*pb.Cluster {
			incomplete = response.GetIncomplete()
			return response.GetClusters()
		})
	return all, incomplete, err
}

func fleetPage(v *visit) (*page, error) {
	search, selector, state := v.value("q"), v.value("selector"), v.value("state")
	p := &page{Title: "Fleet", Section: "/fleet", Command: commandLine("class list", "selector", selector)}
	p.Filter = &form{Href: "/fleet", Submit: "Filter", Inputs: []input{
		{Name: "q", Label: "Search", Value: search, Example: "A cluster, class, label or replica"},
		{Name: "selector", Label: "Label selector", Value: selector, Example: "env=prod,region!=eu"},
	}}
	clusters, incomplete, err := v.listClusters(&pb.ListClustersRequest{Selector: selector})
	if status.Code(err) == codes.InvalidArgument {
		p.Status, p.Lead, p.Tone = http.StatusBadRequest, explain(err), bad
		return p, nil
	} else if err != nil {
		return nil, err
	}
	if incomplete != "" {
		p.Lead, p.Tone = "Clusters may be missing: "+incomplete, warning
	}
	clusters = slices.DeleteFunc(clusters, func(c *pb.Cluster) bool { return search != "" && !mentions(c, search) })
	var shown []*pb.Cluster
	for _, each := range clusterStates {
		in := slices.DeleteFunc(slices.Clone(clusters), func(c *pb.Cluster) bool { return c.GetState() != each })
		p.Stats = append(p.Stats,
			stat{len(in), badgeOf(each), address("/fleet", "q", search, "selector", selector, "state", each)})
		if state == "" || state == each {
			shown = append(shown, in...)
		}
	}
	list := &card{Title: strings.TrimSuffix(words.Count(len(shown), "cluster")+": "+state, ": "),
		Note:  "Worst first. Readiness is as of each cluster's last reconcile.",
		Empty: "There is no cluster that your grants cover. To set one up, run purser init."}
	list.Table = tableOf(slicePage(v, list, "page", shown),
		[]string{"Cluster", "Readiness", "Labels", "Classes", "Replicas", "Agents", "Blocks", "Credentials"}, fleetRow)
	if search+selector+state != "" {
		list.Empty, list.Links = "No cluster matches.", append(list.Links, button{Text: "Show all clusters", Href: "/fleet"})
	}
	p.add(list)
	p.offer(v.has(operator), button{Text: "Revoke a class", Href: address("/new/revocation", "selector", selector)})
	p.offer(v.has(operator), button{Text: "Block a user", Href: address("/new/block", "selector", selector)})
	return p, nil
}

func labelsOf(c *pb.Cluster) (labels []string) {
	for _, key := range slices.Sorted(maps.Keys(c.GetLabels())) {
		labels = append(labels, key+"="+c.GetLabels()[key])
	}
	return labels
}

func mentions(c *pb.Cluster, search string) bool {
	names := slices.Concat([]string{c.GetId()}, c.GetSignerClasses(), labelsOf(c))
	for _, r := range c.GetReplicas() {
		names = append(names, trust.ReplicaName(r.GetReplica()), r.GetAgent())
	}
	return strings.Contains(strings.ToLower(strings.Join(names, "\n")), strings.ToLower(strings.TrimSpace(search)))
}

func fleetRow(c *pb.Cluster) []cell {
	state, replicas, agents := stateCell(c.GetState()), text("not read yet"), cell{}
	if problems := c.GetProblems(); len(problems) > 0 {
		state.Hint = fmt.Sprintf("%.120s", problems[0].GetMessage())
		if len(state.Hint) < len(problems[0].GetMessage()) {
			state.Hint += "…"
		}
	}
	if c.GetReadTime() != nil {
		served := slices.DeleteFunc(slices.Clone(c.GetReplicas()),
			func(r *pb.ReplicaStatus) bool { return r.GetAgent() == "" })
		replicas, agents = count(len(c.GetReplicas())), count(len(served))
	}
	return []cell{
		linkTo("cluster", c.GetId()), state, code(strings.Join(labelsOf(c), " ")),
		text(strings.Join(c.GetSignerClasses(), ", ")),
		replicas, agents, count(c.GetBlocks()), count(c.GetCredentials()),
	}
}
