// Package accesslog is the machine that records each change of grants, and the writes that were denied.
package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Stream is the machine's only stream.
const Stream = "access/" + id

const (
	id             = "main"
	open fsm.State = "Open"

	eventChangeGrants = "change-grants"
	eventDeny         = "deny"
	eventRepeatDenial = "repeat-denial"
	eventCount        = "count"
)

var always = []fsm.State{fsm.None, open}

// Machine is the transition table.
var Machine = fsm.Define("access", open,
	fsm.Join(always, eventChangeGrants, open),
	fsm.Join(always, eventDeny, open),
	fsm.Join(always, eventRepeatDenial, open),
	fsm.Join(always, eventCount, open),
	fsm.Join(always, eventLogOut, open),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Access]{Apply: apply, Describe: describe})

func apply(a *pb.Access, r *pb.Record) (*pb.Access, error) {
	if r.GetStream() != Stream {
		return nil, fmt.Errorf("the access log's only stream is %s", Stream)
	}
	a = cmp.Or(a, &pb.Access{Id: id, State: string(open)})
	switch e := r.GetAccess(); r.GetEvent() {
	case eventChangeGrants:
		if len(without(e.GetRemoved(), a.GetGrants())) > 0 {
			return nil, errors.New("the record removes a grant that does not exist")
		}
		a.Grants = append(without(a.GetGrants(), e.GetRemoved()), e.GetAdded()...)
	case eventLogOut:
		a.EndedSessions = EndedSessions(a, r)
	case eventDeny:
		a.Denied++
	case eventRepeatDenial, eventCount:
		a.Denied += e.GetCount() + e.GetLost()
	}
	return a, nil
}

func without(grants, others []*pb.Grant) []*pb.Grant {
	return slices.DeleteFunc(slices.Clone(grants), func(g *pb.Grant) bool {
		return slices.ContainsFunc(others, func(other *pb.Grant) bool { return proto.Equal(g, other) })
	})
}

func event(name string, payload *pb.AccessEvent) *pb.Record {
	return &pb.Record{Stream: Stream, Event: name, Payload: &pb.Record_Access{Access: payload}}
}

// ChangeGrants returns the record that changes a's grants to these, or none if they are the same. a may be nil.
func ChangeGrants(a *pb.Access, grants []*pb.Grant) []*pb.Record {
	e := &pb.AccessEvent{Added: without(grants, a.GetGrants()), Removed: without(a.GetGrants(), grants)}
	if len(e.GetAdded())+len(e.GetRemoved()) == 0 {
		return nil
	}
	return []*pb.Record{event(eventChangeGrants, e)}
}

// Deny returns the record of a write that its caller had no right to.
func Deny(method, target string) *pb.Record {
	return event(eventDeny, &pb.AccessEvent{Method: method, Target: target})
}

// Repeats returns the record that a denial was repeated count more times.
func Repeats(denial *pb.Record, count uint64) *pb.Record {
	e := denial.GetAccess()
	return event(eventRepeatDenial, &pb.AccessEvent{Method: e.GetMethod(), Target: e.GetTarget(), Count: count})
}

// Unrecorded returns the record that counts the denials over the rate limit, and those whose append failed.
func Unrecorded(pastLimit, lost uint64) *pb.Record {
	return event(eventCount, &pb.AccessEvent{Count: pastLimit, Lost: lost})
}

func describe(r *pb.Record) string {
	e := r.GetAccess()
	call := strings.TrimSuffix(e.GetMethod()+" of "+e.GetTarget(), " of ")
	switch r.GetEvent() {
	case eventLogOut:
		return "logged out of the console"
	case eventDeny:
		return call + " was denied"
	case eventRepeatDenial:
		return fmt.Sprintf("%s was denied again; times: %d", call, e.GetCount())
	case eventCount:
		const format = "denied writes that are not on record: %d past the limit, %d that the log did not take"
		return fmt.Sprintf(format, e.GetCount(), e.GetLost())
	}
	return strings.Join(slices.Concat(changes("removed", e.GetRemoved()), changes("added", e.GetAdded())), "; ")
}

func changes(verb string, grants []*pb.Grant) (texts []string) {
	for _, g := range grants {
		text := fmt.Sprintf("%s %s for %s, within %s", verb, g.GetRole(), Holders(g), Limits(g))
		texts = append(texts, strings.TrimSuffix(text, ", within "))
	}
	return texts
}

// Holders names a grant's users and groups.
func Holders(g *pb.Grant) string {
	return strings.Join(slices.Concat(named("user", g.GetUsers()...), named("group", g.GetGroups()...)), ", ")
}

// Limits says what a grant is limited to, or returns "".
func Limits(g *pb.Grant) string {
	var limits []string
	if g.GetClusterSelector() != "" {
		limits = append(limits, "clusters "+g.GetClusterSelector())
	}
	limits = slices.Concat(limits, named("pool", g.GetPools()...), named("namespace", g.GetNamespaces()...),
		named("class", g.GetClasses()...), named("Kubernetes group", g.GetKubernetesGroups()...))
	if ttl := g.GetMaxTtl(); ttl != nil {
		limits = append(limits, "maxTTL "+ttl.AsDuration().String())
	}
	return strings.Join(limits, ", ")
}

func named(kind string, names ...string) (texts []string) {
	for _, name := range names {
		texts = append(texts, kind+" "+name)
	}
	return texts
}
