package rpc

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/evidence"
)

const chunkSize = 64 << 10

type auditService struct {
	pb.UnimplementedAuditServiceServer
	*API
}

func newAuditService(a *API) Service {
	return Service{Desc: &pb.AuditService_ServiceDesc, Server: auditService{API: a}, Rules: auth.Rules{
		pb.AuditService_GetKey_FullMethodName:          {Roles: auth.Auditors, Stateless: true},
		pb.AuditService_GetLogWitnesses_FullMethodName: {Roles: auth.Auditors},
		pb.AuditService_GetCheckpoint_FullMethodName:   {Roles: auth.Auditors},
		pb.AuditService_ExportReceipt_FullMethodName:   {Roles: auth.Auditors},
		pb.AuditService_ExportLog_FullMethodName:       {Roles: auth.Auditors, Global: true},
		pb.AuditService_CreateBackup_FullMethodName:    {Roles: auth.Admins, Global: true, Writes: true},
	}}
}

func (s auditService) GetKey(context.Context, *pb.GetKeyRequest) (*pb.Key, error) {
	return &pb.Key{VerifierKey: s.Signer.Key().String()}, nil
}

func (s auditService) GetLogWitnesses(ctx context.Context, _ *pb.GetLogWitnessesRequest) (*pb.LogWitnesses, error) {
	witnesses, err := s.LogWitnesses.Ask(ctx)
	return witnesses, apierr.OfLog(err)
}

func (s auditService) GetCheckpoint(ctx context.Context, _ *pb.GetCheckpointRequest) (*pb.Checkpoint, error) {
	c, warnings, err := s.LogWitnesses.Checkpoint(ctx)
	if err != nil {
		return nil, apierr.OfLog(err)
	}
	message := c.Message()
	message.Warnings = warnings
	return message, nil
}

func (s auditService) ExportLog(_ *pb.ExportLogRequest, out grpc.ServerStreamingServer[pb.FileChunk]) error {
	return s.sendEvidence(out, func(w io.Writer, at *evidence.Checkpoint) error {
		return evidence.WriteExport(out.Context(), w, s.Projection.Journal(), at)
	})
}

func (s auditService) CreateBackup(_ *pb.CreateBackupRequest, out grpc.ServerStreamingServer[pb.FileChunk]) error {
	err := s.Run(out.Context(), func(*projection.View) (events, error) { return events{logbook.Backup()}, nil })
	if status.Code(err) == codes.Unavailable {
		return apierr.LogUnavailable.Errorf("the backup cannot be recorded: "+
			"%s; purser audit export gives the same file with no record", status.Convert(err).Message())
	} else if err != nil {
		return err
	}
	return s.ExportLog(nil, out)
}

func (s auditService) ExportReceipt(req *pb.ExportReceiptRequest, out grpc.ServerStreamingServer[pb.FileChunk]) error {
	ctx, journal, stream := out.Context(), s.Projection.Journal(), req.GetRevocation()
	machine, id := fsm.SplitStream(stream)
	if id == "" { // a bare id is a revocation's
		machine, id = revocation.Machine.Name(), stream
	}
	if !evidence.HasReceipt(machine) {
		return invalidf("only a revocation, block, rotation, incident or campaign has a receipt: for the rest, use an export")
	}
	err := checkName(id)
	if stream = machine + "/" + id; machine == revocation.Machine.Name() {
		_, err = command.Get(ctx, s.Dispatcher, s.findRevocation, id)
	} else if err == nil {
		err = s.AdmitStream(ctx, stream, func() error { return unknownStream(stream) })
	}
	if err == nil {
		err = journal.Wait(ctx, s.Projection.Peek(stream).LastSeq-1) // a state shows just before the tree has its record
	}
	if err != nil {
		return apierr.OfLog(err)
	}
	rights := s.Rights(ctx)
	return s.sendEvidence(out, func(w io.Writer, at *evidence.Checkpoint) error {
		return s.Signer.WriteReceipt(ctx, w, journal, at, stream, func(part string) (uint64, error) {
			if !s.CoversStream(rights.May, part) {
				return 0, auth.Forbid(rights.Actor, "the receipt has a part that your grants do not cover")
			}
			return s.Projection.Peek(part).LastSeq, nil
		})
	})
}

// sendEvidence has the log's head cosigned first, so that the cosignatures cover the whole file.
func (s auditService) sendEvidence(
	out grpc.ServerStreamingServer[pb.FileChunk], write func(io.Writer, *evidence.Checkpoint) error,
) error {
	at, warnings, err := s.LogWitnesses.Checkpoint(out.Context())
	if err != nil {
		return apierr.OfLog(err)
	}
	return sendFile(out, func(w io.Writer) error { return write(w, at) }, warnings...)
}

func sendFile(out grpc.ServerStreamingServer[pb.FileChunk], write func(io.Writer) error, warnings ...string) error {
	w := bufio.NewWriterSize(&chunkWriter{out, warnings}, chunkSize)
	err := write(w)
	if errors.Is(err, evidence.ErrReceiptTooLarge) {
		return apierr.ReceiptTooLarge.Errorf("%v", err)
	}
	if err == nil {
		err = w.Flush()
	}
	return apierr.OfLog(err)
}

type chunkWriter struct {
	out grpc.ServerStreamingServer[pb.FileChunk]
	// warnings go with the first chunk.
	warnings []string
}

func (w *chunkWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, chunkSize) {
		if err := w.out.Send(&pb.FileChunk{Data: slices.Clone(chunk), Warnings: w.warnings}); err != nil {
			return 0, err
		}
		w.warnings = nil
	}
	return len(data), nil
}
