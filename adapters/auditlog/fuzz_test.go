package auditlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// FuzzTrace puts any bytes between two stretches of a real log, and also traces them as a file of their own.
func FuzzTrace(f *testing.F) {
	for _, seed := range []string{
		"", older, newer, older[:150], zipped(older + newer), zipped(older)[:200], "\ufeff" + older, "\xff\xfe{\x00",
		line(20, leaked, "create", "rolebindings", "x", 201,
			`,"requestObject":{"roleRef":{"kind":"Role","name":"r"},"subjects":[{"kind":"User","name":"u"}]}`),
		line(21, leaked, "create", "secrets", "", 201, `,"responseObject":{"metadata":{"name":"s-1"}},"requestObject":`+
			`{"metadata":{"generateName":"s-","annotations":{"kubernetes.io/service-account.name":"root"}}}`),
		line(22, leaked, "create", "certificatesigningrequests", "c", 201, `,"requestObject":{"spec":{"request":"AA=="}}`),
		line(23, leaked, "patch", "pods", "p", 200, `,"requestObject":[{"op":"add"}]`),
		line(24, leaked, "create", "pods", "p", 201, "") + line(25,
			`{"username":"system:serviceaccount:ci:x","extra":{"authentication.kubernetes.io/pod-name":["p"]}}`,
			"list", "secrets", "", 200, ""),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text := string(data)
		alone, err := traceOf(t, text)
		if err != nil && !errors.As(err, new(InputError)) {
			t.Fatalf("the error is not one of input: %v", err)
		}
		if err == nil && !bytes.HasPrefix(data, gzipMagic) {
			if packed, err := traceOf(t, zipped(text)); err != nil || asJSON(t, packed) != asJSON(t, alone) {
				t.Fatalf("gzip changes the trace: %v", err)
			}
		}
		trace, err := traceOf(t, older+text+"\n"+newer)
		if err != nil {
			t.Fatalf("a few bad lines lose the whole log: %v", err)
		}
		checkFindings(t, trace)
		for line := range bytes.Lines(data) {
			// Lines that do not name the holder are not parsed, so only the holder's count as damaged.
			line = bytes.TrimSuffix(bytes.TrimSpace(line), []byte(","))
			if bytes.Contains(line, []byte("JTI=one")) && !json.Valid(line) && !trace.Incomplete {
				t.Fatalf("the trace is called complete, but lacks the holder's line %q", line)
			}
		}
	})
}

func checkFindings(t *testing.T, trace *Trace) {
	var got []string
	for _, f := range trace.Findings {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%s: %s as %s", f.Kind, f.Object, f.As), " as "))
		for _, text := range []string{f.Verb, f.Object, f.Detail, f.By, f.As, f.SourceIP, f.AuditID} {
			if len([]rune(text)) > maxText {
				t.Fatalf("a finding has %d characters in one field", len(text))
			}
		}
		if f.Time.Before(trace.From) || f.Time.After(trace.To) {
			t.Fatalf("%v is outside the logs' times", f)
		}
	}
	for _, want := range made {
		if !slices.Contains(got, want) && !trace.Incomplete {
			t.Fatalf("other lines hide %q", want)
		}
	}
	if !slices.IsSortedFunc(trace.Findings, func(a, b Finding) int { return a.Time.Compare(b.Time) }) {
		t.Fatal("the findings are not ordered by time")
	}
	asJSON(t, trace)
}

func asJSON(t *testing.T, trace *Trace) string {
	text, err := json.Marshal(trace)
	if err != nil {
		t.Fatalf("the trace cannot be printed: %v", err)
	}
	return string(text)
}
