package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/internal/chain"
	"github.com/purser/purser/store/internal/parallel"
)

func (v *verifier) export(r io.Reader) error {
	var c chain.Chain
	var lastLine int
	rootAtSince := c.Root()
	for lines := range parallel.Map(splitLines(r), (*batch).parse) {
		for _, l := range lines {
			err, seq := l.err, c.Size()+1
			switch {
			case err != nil:
			case v.Checkpoint != nil:
				return fmt.Errorf("line %d: the line comes after the checkpoint, which must be last", l.number)
			case l.record == nil:
				if err := v.exportCheckpoint(l.checkpoint, &c); err != nil {
					return fmt.Errorf("line %d (the checkpoint): %w", l.number, err)
				}
			default:
				err = v.exportRecord(&l, &c)
			}
			if err != nil {
				return fmt.Errorf("line %d (record %d): %w", l.number, seq, err)
			}
			if v.Since != nil && c.Size() == v.Since.Size {
				rootAtSince = c.Root()
			}
			lastLine = l.number
		}
	}
	if v.Checkpoint == nil {
		return fmt.Errorf("line %d: the file ends after record %d with no checkpoint, so its end was cut off",
			lastLine+1, c.Size())
	}
	return v.checkSince(rootAtSince)
}

func (v *verifier) exportRecord(l *line, c *chain.Chain) error {
	r := l.record
	if c.Size() == 0 {
		c.LogID = r.GetLogId()
	}
	if err := c.Follows(r); err != nil {
		return err
	}
	if r.GetStream() == logbook.Stream {
		root, backup := c.Root(), r.GetLogbook().GetBackup()
		if backup != nil && (backup.GetSize() != c.Size() || !bytes.Equal(backup.GetRoot(), root[:])) {
			return errors.New("the record restores a backup that is not the records before it")
		}
		if v.Logbook = append(v.Logbook, r); backup != nil {
			v.lastRestore = store.Stored{Record: r, Data: l.data}
		}
	}
	return v.replay(r, store.Entry{Data: l.data, Hashes: c.Push(r, l.leaf)})
}

func (v *verifier) exportCheckpoint(text string, c *chain.Chain) (err error) {
	switch v.Checkpoint, err = openCheckpoint(text, v.Key); {
	case err != nil:
		return err
	case c.Size() > 0 && v.Checkpoint.LogID != c.LogID:
		return fmt.Errorf("the checkpoint is of log %.64q, and the records are of log %.64q", v.Checkpoint.LogID, c.LogID)
	case v.Checkpoint.Size > c.Size():
		return fmt.Errorf("the checkpoint has size %d, so record %d and all after it were cut off",
			v.Checkpoint.Size, c.Size()+1)
	case v.Checkpoint.Size < c.Size():
		return fmt.Errorf("the checkpoint has size %d, so record %d and all after it are not signed",
			v.Checkpoint.Size, v.Checkpoint.Size+1)
	case v.Checkpoint.Root != c.Root():
		return errors.New("the records do not hash to its root, so one was edited in both its parts")
	}
	return nil
}

// checkSince compares the earlier checkpoint with the root that the file has at its size.
func (v *verifier) checkSince(root tlog.Hash) error {
	since := v.Since
	if since == nil {
		return nil
	}
	// A replaced key may be lost, so its signature is not checked. The root must still match, under the current key.
	replaced := slices.ContainsFunc(v.Logbook, func(r *pb.Record) bool {
		e := r.GetLogbook()
		return e.GetNewKey() != "" && (e.GetOldKeyId() == since.KeyID || e.GetOldKeyId() == "")
	})
	if v.Key != nil && !replaced {
		if err := since.Check(v.Key); err != nil {
			return fmt.Errorf("the earlier checkpoint: %w", err)
		}
	}
	switch {
	case since.LogID != v.Checkpoint.LogID:
		return fmt.Errorf("the file is of log %.64q, and the earlier checkpoint is of log %.64q",
			v.Checkpoint.LogID, since.LogID)
	case since.Size > v.Checkpoint.Size:
		return fmt.Errorf("the file ends at record %d, and the earlier checkpoint has %d: "+
			"the file is older, or records were lost%s", v.Checkpoint.Size, since.Size, v.forkNote())
	case since.Root != root:
		return fmt.Errorf("the records up to record %d are not those of the earlier checkpoint: the log has forked%s",
			since.Size, v.forkNote())
	}
	return nil
}

// forkNote names the first restore that rolled the log back to before the earlier checkpoint.
func (v *verifier) forkNote() string {
	for _, r := range v.Logbook {
		if backup := r.GetLogbook().GetBackup(); backup != nil && backup.GetSize() < v.Since.Size {
			return "; see " + describeRecord(r)
		}
	}
	return ""
}
