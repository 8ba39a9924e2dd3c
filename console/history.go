package console

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func historyPage(v *visit) (*page, error) {
	filter := &pb.HistoryFilter{Machine: v.value("machine"), Actor: v.value("actor"), StreamContains: v.value("stream")}
	machines := []option{{"", "Any machine"}}
	for _, name := range catalog.All().Names() {
		machines = append(machines, option{name, name})
	}
	p := &page{Title: "History", Section: "/history", Filter: &form{Href: "/history", Submit: "Filter", Inputs: []input{
		{Name: "machine", Label: "Machine", Value: filter.GetMachine(), Options: machines},
		{Name: "stream", Label: "Stream contains", Value: filter.GetStreamContains(), Example: "prod-1"},
		{Name: "actor", Label: "Actor", Value: filter.GetActor(), Example: "alice"},
		{Name: "since", Label: "Since", Value: v.value("since"), Example: "24h, or 2030-01-31"},
		{Name: "until", Label: "Until", Value: v.value("until"), Example: "2030-01-31T09:00:00Z"},
	}}}
	p.Command = commandLine("history", "machine", filter.GetMachine(), "stream-contains", filter.GetStreamContains(),
		"actor", filter.GetActor(), "since", v.value("since"), "until", v.value("until"))
	var response *pb.ListHistoryResponse
	err := cmp.Or(v.readTime("since", &filter.StartTime), v.readTime("until", &filter.EndTime))
	if err == nil {
		response, err = v.history.ListHistory(v.ctx, &pb.ListHistoryRequest{
			Filter: filter, NewestFirst: true, PageSize: rowsPerPage, PageToken: v.value("page"),
		})
	}
	if status.Code(err) == codes.InvalidArgument {
		p.Status, p.Lead, p.Tone = http.StatusBadRequest, explain(err), bad
		return p, nil
	}
	list := v.listCard(nil, response.GetNextPageToken(), "No event matches.")
	if list.Note = "Newest first, in UTC."; response.GetNextPageToken() != "" {
		list.Empty = "No event matches in this part of the log. There are older ones to search."
	}
	for _, r := range response.GetRecords() {
		m := momentOf(r, catalog.Describe(r))
		m.Stream = r.GetStream()
		list.Timeline = append(list.Timeline, m)
	}
	p.add(list)
	return p, err
}

// readTime leaves into as it is if the parameter is empty.
func (v *visit) readTime(name string, into **timestamppb.Timestamp) error {
	if v.value(name) == "" {
		return nil
	}
	t, err := words.ParseTime(strings.TrimSpace(v.value(name)), time.Now())
	if *into = timestamppb.New(t); err != nil {
		return invalidf("%s: %v", name, err)
	}
	return nil
}
