package api

import (
	"strings"

	"google.golang.org/grpc"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

type historyService struct {
	pb.UnimplementedHistoryServiceServer
	*API
}

func (s historyService) ReadHistory(req *pb.ReadHistoryRequest, out grpc.ServerStreamingServer[pb.Record]) error {
	if err := s.checkStream(req.GetStream()); err != nil {
		return err
	}
	for r, err := range s.Ledger.History(out.Context(), req.GetStream(), req.GetAfterSeq(), req.GetFollow()) {
		if err == nil {
			err = out.Send(r.Record)
		}
		if err != nil {
			return asStatus(err)
		}
	}
	return nil
}

func (s historyService) checkStream(name string) error {
	catalog := s.Ledger.Catalog()
	if machine, id := fsm.SplitStream(name); catalog.Find(machine) == nil || id == "" {
		return invalidField.errorf("%.200q is not a stream: write MACHINE/ID, such as revocation/ID or class/CLUSTER/NAME; the machines are %s",
			name, strings.Join(catalog.Names(), ", "))
	}
	if s.Ledger.Peek(name).Version == 0 {
		return unknownStream.errorf("there is no stream %.300q: see purser revocation list or purser class list", name)
	}
	return nil
}
