// Package chain checks that records follow each other. The journal and the
// offline verifier share it, so that they agree on what a log is.
package chain

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// Format is the version of the records that this program writes.
	Format = 1
	// MaxRecordSize keeps a record within gRPC's default message size.
	MaxRecordSize = 3 << 20
)

// ErrNewerFormat says that a later release wrote the record.
var ErrNewerFormat = errors.New("a newer Purser wrote it: use that release")

// Chain is the state after a sequence of records. It may be copied.
type Chain struct {
	Tree
	LogID string
	// Time is the last record's timestamp.
	Time time.Time
}

// Follows checks that r can be the next record.
func (c *Chain) Follows(r *pb.Record) error {
	switch {
	case r.GetFormat() == 0:
		return errors.New("the record has no format version")
	case r.GetLogId() != c.LogID:
		return fmt.Errorf("the record belongs to log %q, not %q", r.GetLogId(), c.LogID)
	case r.GetSeq() != c.Size()+1:
		return fmt.Errorf("it is record %d, where record %d should be", r.GetSeq(), c.Size()+1)
	case !r.GetTime().IsValid() || r.GetTime().AsTime().Before(c.Time):
		return errors.New("the record's time is missing, or before the previous record's")
	}
	return nil
}

// Push adds a record that Follows, and returns the hashes that it completes.
func (c *Chain) Push(r *pb.Record, leaf tlog.Hash) []tlog.Hash {
	c.Time = r.GetTime().AsTime()
	return c.Add(leaf)
}
