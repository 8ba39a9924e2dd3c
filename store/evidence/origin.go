package evidence

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// An origin is a checkpoint's first line, and the name by which log witnesses know a log. A witness never cosigns a
// fork, so a restored log needs a new origin. That origin names the restore, so that a receipt shows it too.

// originPrefix starts an origin, and never a statement.
const originPrefix = "purser/"

var originPattern = regexp.MustCompile(`^` + originPrefix + `(.*?)(?:/restore-([1-9]\d{0,17})-[0-9a-f]{16})?$`)

// Origin returns the origin of a log that was never restored.
func Origin(logID string) string { return originPrefix + logID }

// OriginAfter returns a log's origin after the record of a restore. The hash tells two restores of one backup apart.
func OriginAfter(restore store.Stored) string {
	leaf := tlog.RecordHash(restore.Data)
	return fmt.Sprintf("%s/restore-%d-%x", Origin(restore.GetLogId()), restore.GetSeq(), leaf[:8])
}

func parseOrigin(origin string) (logID string, restoreSeq uint64, ok bool) {
	parts := originPattern.FindStringSubmatch(origin)
	if parts == nil {
		return "", 0, false
	}
	restoreSeq, _ = strconv.ParseUint(parts[2], 10, 64) // 0 if there is none
	return parts[1], restoreSeq, true
}

// checkOrigin refuses a history that the auditor has not accepted. To a witness, each new origin is a blank page.
func (v *verifier) checkOrigin() error {
	c, witnessed := v.Checkpoint, len(v.Witnesses) > 0
	switch restore := v.lastRestore; {
	case v.kind == aReceipt:
	case restore.Record == nil && c.RestoreSeq > 0:
		return fmt.Errorf("the checkpoint's origin names a restore at record %d, and the log has none", c.RestoreSeq)
	// A server with no witnesses keeps its first origin.
	case restore.Record != nil && (witnessed || c.RestoreSeq > 0) && c.Origin != OriginAfter(restore):
		return fmt.Errorf("the checkpoint's origin %.200q hides the log's last restore, which Purser never does: see %s",
			c.Origin, describeRecord(restore.Record))
	}
	pinnedLog, _, _ := parseOrigin(v.Origin)
	switch {
	case v.Origin == c.Origin, v.Origin == "" && (!witnessed || c.RestoreSeq == 0):
		return nil
	case c.RestoreSeq == 0, v.Origin != "" && pinnedLog != c.LogID:
		return fmt.Errorf("the file is of the origin %.200q, not %.200q: it is of another log, or from before a restore. "+
			"A cosignature of one origin says nothing about another", c.Origin, v.Origin)
	}
	return fmt.Errorf("the log has had a new origin since a restore at record %d, so no log witness shows that the "+
		"records before it are the original ones. A forger would claim a restore too. Confirm the restore with the "+
		"operator, and check an export with --since. Only then accept it, with --origin %.200q", c.RestoreSeq, c.Origin)
}

func describeRecord(r *pb.Record) string {
	when, what := r.GetTime().AsTime().Format(time.RFC3339), fsm.Catalog{logbook.Lifecycle}.Describe(r)
	return fmt.Sprintf("record %d, by %s at %s: %s", r.GetSeq(), r.GetActor().GetName(), when, what)
}
