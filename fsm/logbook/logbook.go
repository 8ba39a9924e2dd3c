// Package logbook is the machine that records what happens to the log itself.
package logbook

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Stream is the machine's only stream.
const Stream = "log/" + id

const (
	id             = "main"
	open fsm.State = "Open"

	eventBackup         = "backup"
	eventRestore        = "restore"
	eventReplaceKey     = "replace-key"
	eventMissCheckpoint = "miss-checkpoint"
)

var always = []fsm.State{fsm.None, open}

// Machine is the transition table.
var Machine = fsm.Define("log", open,
	fsm.Join(always, eventBackup, open),
	fsm.Join(always, eventRestore, open),
	fsm.Join(always, eventReplaceKey, open),
	fsm.Join(always, eventMissCheckpoint, open),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Logbook]{Apply: apply, Describe: describe})

func apply(book *pb.Logbook, r *pb.Record) (*pb.Logbook, error) {
	if r.GetStream() != Stream {
		return nil, fmt.Errorf("the log's own stream is %s", Stream)
	}
	book = cmp.Or(book, &pb.Logbook{Id: id})
	book.State = r.GetToState()
	switch e := r.GetLogbook(); r.GetEvent() {
	case eventBackup:
		book.BackupTime = r.GetTime()
	case eventRestore:
		if e.GetBackup() == nil {
			return nil, errors.New("the record names no backup")
		}
		book.RestoreSeq = r.GetSeq()
	case eventReplaceKey:
		if e.GetNewKey() == "" {
			return nil, errors.New("the record names no key")
		}
		book.Key = e.GetNewKey()
	}
	return book, nil
}

func event(name string, payload *pb.LogbookEvent) *pb.Record {
	return &pb.Record{Stream: Stream, Event: name, Payload: &pb.Record_Logbook{Logbook: payload}}
}

// Backup records that someone takes a backup. The backup includes this record.
func Backup() *pb.Record { return event(eventBackup, &pb.LogbookEvent{}) }

// Restore records that the log continues from a backup. lost may be nil.
func Restore(backup, lost *pb.TreeHead) *pb.Record {
	return event(eventRestore, &pb.LogbookEvent{Backup: backup, Lost: lost})
}

// ReplaceKey records a new signing key, by its public part. oldKeyID and oldKey are empty if they are unknown.
func ReplaceKey(oldKeyID, oldKey, newKey, reason string) *pb.Record {
	return event(eventReplaceKey, &pb.LogbookEvent{OldKeyId: oldKeyID, OldKey: oldKey, NewKey: newKey, Reason: reason})
}

// MissCheckpoint records a start with no checkpoint to prove that the log was not truncated.
func MissCheckpoint() *pb.Record { return event(eventMissCheckpoint, &pb.LogbookEvent{}) }

func describe(r *pb.Record) string {
	switch e := r.GetLogbook(); r.GetEvent() {
	case eventBackup:
		return "a backup was taken"
	case eventRestore:
		text := fmt.Sprintf("the log was restored from a backup of size %d", e.GetBackup().GetSize())
		if e.GetInPlace() {
			text = fmt.Sprintf("the log was restored in place, with no backup, at size %d", e.GetBackup().GetSize())
		}
		if lost := e.GetLost(); lost.GetSize() > e.GetBackup().GetSize() {
			text += fmt.Sprintf("; the lost log had reached at least size %d", lost.GetSize())
		} else if e.GetForked() {
			text += fmt.Sprintf("; it had been set back from size %d or more, and continued with other records", lost.GetSize())
		}
		return text
	case eventReplaceKey:
		old := cmp.Or(e.GetOldKey(), e.GetOldKeyId(), "(unknown)")
		text := fmt.Sprintf("the signing key %s was replaced by %s: %s", old, e.GetNewKey(), e.GetReason())
		return strings.TrimSuffix(text, ": ")
	case eventMissCheckpoint:
		return "the server started without its checkpoint file, so the log may have lost its last records"
	}
	return ""
}
