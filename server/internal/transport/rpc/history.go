package rpc

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/store"
)

const (
	historyList = "history"
	// maxScan bounds the time of a page that few records match.
	maxScan = 50_000
)

type historyService struct {
	pb.UnimplementedHistoryServiceServer
	*API
}

func newHistoryService(a *API) Service {
	return Service{Desc: &pb.HistoryService_ServiceDesc, Server: historyService{API: a}, Rules: auth.Rules{
		pb.HistoryService_ReadHistory_FullMethodName: {Roles: auth.Readers},
		pb.HistoryService_ListHistory_FullMethodName: {Roles: auth.Viewers},
	}}
}

func (s historyService) ReadHistory(req *pb.ReadHistoryRequest, out grpc.ServerStreamingServer[pb.Record]) error {
	ctx, filter := out.Context(), s.filter(out.Context(), req.GetFilter())
	if err := s.checkStream(ctx, req.GetStream()); err != nil {
		return err
	}
	after, err := s.firstPosition(ctx, req.GetAfterSeq(), filter)
	if err == nil && req.GetFromEnd() {
		after, err = s.Projection.Journal().Size(), out.SendHeader(nil)
	}
	if err != nil {
		return err
	}
	var records iter.Seq2[store.Stored, error]
	if req.GetStream() == "" {
		records = s.Projection.All(ctx, after, req.GetFollow())
	} else {
		records = s.history(ctx, req.GetStream(), after, req.GetFollow())
	}
	for r, err := range records {
		if err == nil && filter.past(r.Record) {
			break
		}
		if err == nil && filter.matches(r.Record) {
			err = out.Send(r.Record)
		}
		if err != nil {
			return apierr.OfLog(err)
		}
	}
	return nil
}

func (s historyService) ListHistory(ctx context.Context, req *pb.ListHistoryRequest) (*pb.ListHistoryResponse, error) {
	if req.GetNewestFirst() {
		return s.listBackwards(ctx, req)
	}
	page, position, err := newPage[*pb.Record](historyList, req)
	if err != nil {
		return nil, err
	}
	resume, err := strconv.ParseUint(cmp.Or(position, "0"), 10, 64)
	if err != nil {
		return nil, errPageToken
	}
	filter := s.filter(ctx, req.GetFilter())
	after, err := s.firstPosition(ctx, max(req.GetAfterSeq(), resume), filter)
	if err != nil {
		return nil, err
	}
	response := &pb.ListHistoryResponse{LastSeq: after}
	for r, err := range s.Projection.All(ctx, after, false) {
		if err != nil {
			return nil, apierr.OfLog(err)
		}
		if filter.past(r.Record) {
			break
		}
		if r.GetSeq() > after+maxScan || filter.matches(r.Record) && !page.add(r.Record) {
			response.NextPageToken = pageToken(historyList, strconv.FormatUint(response.GetLastSeq(), 10))
			break
		}
		response.LastSeq = r.GetSeq()
	}
	response.Records = page.items
	return response, nil
}

// listBackwards reads the log in runs, since a backend reads only forwards. A position is the next seq to look at.
func (s historyService) listBackwards(ctx context.Context,
	req *pb.ListHistoryRequest) (*pb.ListHistoryResponse, error) {
	const list, run = historyList + "-backwards", 256
	page, position, err := newPage[*pb.Record](list, req)
	if err != nil {
		return nil, err
	}
	filter, journal := s.filter(ctx, req.GetFilter()), s.Projection.Journal()
	after, err := s.firstPosition(ctx, req.GetAfterSeq(), filter)
	if err != nil {
		return nil, err
	}
	response := &pb.ListHistoryResponse{LastSeq: journal.Size()}
	if end := filter.GetEndTime(); end != nil {
		if response.LastSeq, err = journal.CountBefore(ctx, end.AsTime(), response.GetLastSeq()); err != nil {
			return nil, apierr.OfLog(err)
		}
	}
	first, err := strconv.ParseUint(cmp.Or(position, strconv.FormatUint(response.GetLastSeq(), 10)), 10, 64)
	if err != nil || first > response.GetLastSeq() {
		return nil, errPageToken
	}
	for next := first; next > after && response.GetNextPageToken() == ""; next -= min(run, next-after) {
		var records []*pb.Record
		for r, err := range journal.Range(ctx, next-min(run, next-after), next) {
			if err != nil {
				return nil, apierr.OfLog(err)
			}
			records = append(records, r.Record)
		}
		for _, r := range slices.Backward(records) {
			if first-r.GetSeq() >= maxScan || filter.matches(r) && !page.add(r) {
				response.NextPageToken = pageToken(list, strconv.FormatUint(r.GetSeq(), 10))
				break
			}
		}
	}
	response.Records = page.items
	return response, nil
}

// firstPosition checks a query, and returns the seq after which its first match can be.
func (s historyService) firstPosition(ctx context.Context, after uint64, filter historyFilter) (uint64, error) {
	catalog, journal := s.Projection.Catalog(), s.Projection.Journal()
	if machine := filter.GetMachine(); machine != "" && catalog.Find(machine) == nil {
		return 0, invalidf("there is no machine %.64q: the machines are %s", machine, strings.Join(catalog.Names(), ", "))
	}
	start, end := filter.GetStartTime(), filter.GetEndTime()
	if start != nil && !start.IsValid() || end != nil && (!end.IsValid() || start != nil && before(end, start)) {
		return 0, invalidf("the time range is not valid: its end must not be before its start")
	}
	if after > journal.Size() { // the caller may have seen a record that is still being applied
		if err := journal.CatchUp(ctx); err != nil {
			return 0, apierr.OfLog(err)
		}
	}
	size := journal.Size()
	if after > size {
		return 0, apierr.BeyondEnd.Errorf(
			"the log ends at record %d, before record %d: if it was restored, see purser history --machine log", size, after)
	}
	if start == nil {
		return after, nil
	}
	skipped, err := journal.CountBefore(ctx, start.AsTime(), size)
	return max(after, skipped), apierr.OfLog(err)
}

func (s historyService) checkStream(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	catalog := s.Projection.Catalog()
	machine, id := fsm.SplitStream(name)
	if catalog.Find(machine) == nil || id == "" {
		return invalidf("%.200q is not a stream: write MACHINE/ID, such as revocation/ID or class/CLUSTER/NAME; "+
			"the machines are %s", name, strings.Join(catalog.Names(), ", "))
	}
	return s.AdmitStream(ctx, name, func() error { return unknownStream(name) })
}

type historyFilter struct {
	*pb.HistoryFilter
	covers func(stream string) bool
}

func (s historyService) filter(ctx context.Context, asked *pb.HistoryFilter) historyFilter {
	may := s.Rights(ctx).May
	return historyFilter{asked, func(stream string) bool { return s.CoversStream(may, stream) }}
}

func (f historyFilter) matches(r *pb.Record) bool {
	return passes(f.GetMachine(), r.GetMachine()) && passes(f.GetActor(), r.GetActor().GetName()) &&
		strings.Contains(r.GetStream(), f.GetStreamContains()) &&
		(f.GetStartTime() == nil || !before(r.GetTime(), f.GetStartTime())) && f.covers(r.GetStream())
}

// past reports that neither r nor any later record can match.
func (f historyFilter) past(r *pb.Record) bool {
	return f.GetEndTime() != nil && !before(r.GetTime(), f.GetEndTime())
}

func before(a, b *timestamppb.Timestamp) bool { return a.AsTime().Before(b.AsTime()) }
