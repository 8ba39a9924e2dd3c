package evidence_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/memory"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// story returns the records of a bootstrap and of the revocation r1.
func story(t testing.TB) []*pb.Record {
	h, err := servertest.New(`clusters: [{name: prod, namespace: prod, layout: hypershift, signing: managed, `+
		`apiServers: {endpoints: ["https://a", "https://b"]}}]`, 1)
	must(t, err)
	h.Run(time.Second)
	_, err = h.Revocations().CreateRevocation(context.Background(), &pb.CreateRevocationRequest{
		Id: "r1", Cluster: "prod", SignerClass: "sre-break-glass", Reason: "laptop stolen, \"é\" \u202e\x7f",
	})
	must(t, err)
	h.Run(time.Second)
	return h.Records(0)
}

// server signs whatever it is given, as one that lies would.
type server struct {
	*evidence.Signer
	t       testing.TB
	journal *store.Journal
	streams map[string]*pb.Record
}

func newSigner(t testing.TB) *evidence.Signer {
	signer, err := evidence.CreateSigner(filepath.Join(t.TempDir(), "key"))
	must(t, err)
	return signer
}

func newServer(t testing.TB, signer *evidence.Signer, records []*pb.Record) *server {
	s := &server{Signer: signer, t: t, streams: map[string]*pb.Record{}}
	var err error
	s.journal, err = store.OpenJournal(t.Context(), memory.New("test"), func() time.Time {
		return time.Unix(2e9, 0)
	}, nil, func([]*pb.Record) error { return nil })
	must(t, err)
	s.add(records...)
	return s
}

func (s *server) add(records ...*pb.Record) {
	for _, r := range records {
		r = proto.CloneOf(r)
		r.StreamVersion = s.streams[r.GetStream()].GetStreamVersion() + 1
		s.streams[r.GetStream()] = r
		must(s.t, s.journal.Append(s.t.Context(), r))
	}
}

func (s *server) checkpoint() *evidence.Checkpoint {
	c, err := s.Checkpoint(s.journal.Tree())
	must(s.t, err)
	return c
}

func (s *server) export() string {
	var out strings.Builder
	must(s.t, evidence.WriteExport(s.t.Context(), &out, s.journal, s.checkpoint()))
	return out.String()
}

func (s *server) receipt() string {
	var out strings.Builder
	must(s.t, s.WriteReceipt(s.t.Context(), &out, s.journal, s.checkpoint(), "revocation/r1",
		func(stream string) (uint64, error) { return s.streams[stream].GetSeq(), nil }))
	return out.String()
}

func (s *server) verify(file string, since *evidence.Checkpoint) error {
	_, err := evidence.Verify(strings.NewReader(file), evidence.Options{Key: s.Key(), Since: since})
	return err
}

// refuses expects a verdict against the file that has all of these parts.
func refuses(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || errors.Is(err, evidence.ErrUnreadable) || slices.ContainsFunc(parts, func(part string) bool {
		return !strings.Contains(err.Error(), part)
	}) {
		t.Errorf("got %v\nwant a failure with %q", err, parts)
	}
}
