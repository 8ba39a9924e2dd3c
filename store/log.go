// Package store keeps the event log: one gapless sequence of records, which are
// also the leaves of an RFC 6962 Merkle tree.
//
// A Log is a backend that stores bytes. A Journal on top of it numbers records,
// checks stream versions, commits in groups, and verifies all that it reads.
package store

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"
)

var (
	// ErrConflict says that the log, or a stream, is not where an append
	// expected it. Nothing was written: read again and decide again.
	ErrConflict = errors.New("the log has changed since it was read")
	// ErrDamaged says that the stored log is not the one that was written.
	ErrDamaged = errors.New("the log is damaged")
	// ErrSetBack is the ErrDamaged of a log that was rolled back, and may have been appended to since.
	ErrSetBack = fmt.Errorf("%w, or was set back", ErrDamaged)
	// ErrBroken says that a backend cannot tell what it holds, and must be reopened.
	ErrBroken = errors.New("the log must be reopened")
	// ErrUnreachable says that a backend on the network does not answer now, or cannot make a commit durable.
	ErrUnreachable = errors.New("the log cannot be reached")
	// ErrDeposed says that an append was under a lease that has ended. Nothing was written.
	ErrDeposed = errors.New("this replica no longer holds the lease")
)

type epochKey struct{}

// WithEpoch returns a context whose appends are stored only while the lease of this epoch
// lasts. Epochs count from 1, and 0 is for appends that need no lease.
func WithEpoch(ctx context.Context, epoch uint64) context.Context {
	return context.WithValue(ctx, epochKey{}, epoch)
}

// Epoch returns what WithEpoch set, or 0.
func Epoch(ctx context.Context) uint64 {
	epoch, _ := ctx.Value(epochKey{}).(uint64)
	return epoch
}

// Head identifies a log and its length.
type Head struct {
	LogID string
	Size  uint64
}

// Entry is one stored record.
type Entry struct {
	// Data is the marshalled record. It is never marshalled again, since
	// protobuf is not canonical.
	Data []byte
	// Hashes are the tree's hashes that this record completes, from its leaf upward.
	Hashes []tlog.Hash
}

// Log is a backend. Its methods are safe for concurrent use, and
// storetest.Run checks their contract.
//
// An entry is durable once it survives every failure that the backend is configured for, such as a failover.
// A backend that cannot tell whether an entry is durable returns an error, and not the entry.
type Log interface {
	// Head returns the id and the number of durable entries.
	Head(ctx context.Context) (Head, error)

	// Append stores all of the entries or none, if the log holds exactly size
	// entries, and otherwise returns ErrConflict. After nil they survive a
	// crash. A backend with a lease checks ctx's Epoch in the same commit, and may
	// return ErrDeposed. After any other error they may or may not be stored: Read tells.
	Append(ctx context.Context, size uint64, entries []Entry) error

	// Read returns up to limit durable entries, starting at seq, which counts
	// from 1. It may return fewer, but none only past the end. The caller may
	// keep them, and must not change them.
	Read(ctx context.Context, seq uint64, limit int) ([]Entry, error)

	// Wait returns once the log holds more than size entries, or ctx ends.
	Wait(ctx context.Context, size uint64) error

	Close() error
}
