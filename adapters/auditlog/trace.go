// Package auditlog follows a leaked identity through Kubernetes audit logs. It streams them, and keeps only findings.
package auditlog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/purser/purser/fsm/words"
)

// These bound the memory and the time that a busy holder can make a trace take.
const (
	maxFindings   = 20_000
	maxIdentities = 1000
	maxPasses     = 12
	maxText       = 300
	// maxNeedles is as many searches of a line as cost less than parsing it.
	maxNeedles = 32
)

// Finding is something that the holder made or read, however often.
type Finding struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"`
	Verb string    `json:"verb"`
	// Object is such as "rolebindings default/x".
	Object string `json:"object"`
	Detail string `json:"detail,omitempty"`
	// By is the identity's name, and As is the user that it impersonated.
	By       string `json:"by"`
	As       string `json:"as,omitempty"`
	SourceIP string `json:"sourceIP,omitempty"`
	// AuditID is that of the first such event.
	AuditID string `json:"auditID"`
}

// Trace is what the logs say of an incident.
type Trace struct {
	// Findings is ordered by time.
	Findings   []Finding   `json:"findings"`
	Identities []*Identity `json:"identities"`
	// From and To are the times of the logs' earliest first event and latest last event.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Warnings say what the trace may lack. Incomplete says that it does lack something of the logs.
	Warnings   []string `json:"warnings,omitempty"`
	Incomplete bool     `json:"incomplete"`
}

// File is an audit log on disk, and what to call it.
type File struct{ Name, Path string }

// InputError is a file that is no audit log.
type InputError struct{ error }

func (e InputError) Unwrap() error { return e.error }

type tracer struct {
	Trace
	// dormant has the leaves that the holder has not been seen to read.
	dormant  []*Identity
	findings map[Finding]Finding
	// grown says that this pass has found a new identity, or an earlier start of one.
	grown bool
}

// Run reads the files, in any order, once for each generation of identities that the holder has made.
func Run(ctx context.Context, files []File, identities []*Identity) (*Trace, error) {
	t := &tracer{}
	for _, id := range identities {
		if id.secret != "" {
			t.dormant = append(t.dormant, id)
		} else {
			t.follow(id)
		}
	}
	for pass := 1; pass == 1 || t.grown; pass++ {
		t.grown, t.findings, t.Warnings, t.Incomplete = false, map[Finding]Finding{}, nil, false
		for _, id := range t.Identities {
			id.Requests = 0
		}
		for _, file := range files {
			if err := t.read(ctx, file); err != nil {
				return nil, err
			}
		}
		if t.grown && pass == maxPasses {
			t.lackf("the holder's identities beget others more than %d deep, and the rest are not followed", maxPasses)
			break
		}
	}
	if t.From.IsZero() {
		return nil, InputError{errors.New("the files are empty: give those of --audit-log-path")}
	}
	if !slices.ContainsFunc(t.Identities, func(id *Identity) bool { return id.Requests > 0 }) {
		t.warnf("no event is the holder's: see that these are the logs of the right cluster, and of the right time")
	}
	t.Findings = slices.AppendSeq([]Finding{}, maps.Values(t.findings))
	slices.SortFunc(t.Findings, func(a, b Finding) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.AuditID, b.AuditID))
	})
	return &t.Trace, nil
}

func (t *tracer) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(t.Warnings, warning) {
		t.Warnings = append(t.Warnings, warning)
	}
}

func (t *tracer) lackf(format string, args ...any) {
	t.Incomplete = true
	t.warnf(format, args...)
}

func (t *tracer) follow(id *Identity) {
	i := slices.IndexFunc(t.Identities, func(old *Identity) bool { return old.match == id.match })
	switch {
	case i >= 0 && id.Since.Before(t.Identities[i].Since):
		t.Identities[i].Since, t.grown = id.Since, true
	case i >= 0:
	case len(t.Identities) == maxIdentities:
		t.lackf("the holder has made more than %d identities, and the rest are not followed", maxIdentities)
	default:
		id.text = id.needle()
		t.Identities, t.grown = append(t.Identities, id), true
	}
}

var eventMark = []byte(`"auditID"`)

func (t *tracer) read(ctx context.Context, file File) error {
	var events, others, firstOther, lastOther, lines int
	// Only the first and the last event of a file are parsed for their times.
	var last []byte
	damaged, err := eachLine(ctx, file.Path, func(number int, line []byte) {
		lines = number
		wanted := len(t.Identities) > maxNeedles ||
			slices.ContainsFunc(t.Identities, func(id *Identity) bool { return bytes.Contains(line, id.text) })
		line = bytes.TrimSuffix(line, []byte(",")) // it is copied from a JSON list
		ok := len(line) > 0 && line[0] == '{' && line[len(line)-1] == '}' && bytes.Contains(line, eventMark)
		if ok && (wanted || events == 0) {
			var e *event
			if e, ok = t.parse(line); ok {
				t.see(e)
			}
		}
		if ok {
			events, last = events+1, append(last[:0], line...)
		} else {
			others, firstOther, lastOther = others+1, cmp.Or(firstOther, number), number
		}
	})
	t.parse(last)
	switch {
	case err != nil:
		return InputError{fmt.Errorf("cannot read %s: %w", file.Name, err)}
	case events == 0 && (others > 0 || damaged != damage{}):
		return InputError{fmt.Errorf("%s has no Kubernetes audit event: give the file of --audit-log-path, "+
			"which has one JSON event on each line", file.Name)}
	case events == 0:
		t.warnf("%s is empty", file.Name)
	case others == 1 && lastOther == lines:
		t.warnf("the last line of %s is cut, and was left out", file.Name)
	case others > 0:
		t.lackf("%s has %s that is no whole event, from line %d on", file.Name, words.Count(others, "line"), firstOther)
	}
	if damaged.cut {
		t.lackf("%s is cut or damaged after line %d", file.Name, lines)
	}
	if damaged.longLine > 0 {
		t.lackf("%s has lines of more than %d MiB, such as line %d", file.Name, maxLine>>20, damaged.longLine)
	}
	return nil
}

// parse takes an event whose objects have fields of other types than a trace looks for, as a patch or a custom resource
// may: the decoder skips those.
func (t *tracer) parse(line []byte) (*event, bool) {
	e := &event{}
	err := json.Unmarshal(line, e)
	if e.Time = e.received(); errors.As(err, new(*json.SyntaxError)) || e.Time.IsZero() {
		return nil, false
	}
	if t.From.IsZero() || e.Time.Before(t.From) {
		t.From = e.Time
	}
	if e.Time.After(t.To) {
		t.To = e.Time
	}
	return e, true
}

func (t *tracer) see(e *event) {
	i := slices.IndexFunc(t.Identities, func(id *Identity) bool { return id.matches(e.User) && !e.Time.Before(id.Since) })
	if i < 0 {
		return
	}
	t.Identities[i].Requests++
	kind := e.kind()
	if kind == "" {
		return
	}
	t.record(e, kind, t.Identities[i])
	if id := e.begotten(kind); id != nil {
		id.Name = clip(id.Name)
		t.follow(id)
	}
	for _, leaf := range t.dormant {
		if e.readsSecret(leaf.secret) {
			t.follow(&Identity{Name: leaf.Name, Since: e.Time, match: leaf.match})
		}
	}
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxText, text) }

func (t *tracer) record(e *event, kind string, by *Identity) {
	key := Finding{Kind: kind, Verb: clip(e.Verb), Object: clip(e.object()), Detail: clip(e.detail(kind)), By: by.Name}
	if e.ImpersonatedUser != nil {
		key.As = clip(e.ImpersonatedUser.Username)
	}
	if e.writes() && e.name() == "" { // each has made another object
		key.AuditID = clip(e.AuditID)
	}
	f := key
	if f.Time, f.AuditID = e.Time, clip(e.AuditID); len(e.SourceIPs) > 0 {
		f.SourceIP = clip(e.SourceIPs[len(e.SourceIPs)-1]) // the client can make up the others
	}
	// The last tenth is kept for what lets a holder back in.
	minor := kind == KindOther || kind == KindSecret && e.reads()
	switch old, known := t.findings[key]; {
	case known && !f.Time.Before(old.Time):
	case !known && (len(t.findings) >= maxFindings || minor && len(t.findings) >= maxFindings*9/10):
		t.lackf("there are too many findings to list each: trace fewer files at a time")
	default:
		t.findings[key] = f
	}
}
