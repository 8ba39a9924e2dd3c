// Package incident is the machine for one leaked file. It picks a remedy for each credential, and follows the blocks
// and revocations that carry the remedies out. It reads only the log.
package incident

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states. Only Contained means proven.
const (
	Open      fsm.State = "Open"
	Contained fsm.State = "Contained"
	// Closed was ended by a person, with no proof.
	Closed fsm.State = "Closed"
)

// The states of a remedy.
const (
	Running     = "Running"
	Done        = "Done"
	NeedsPerson = "NeedsPerson"
)

const (
	eventOpen    = "open"
	eventUpdate  = "update"
	eventContain = "contain"
	eventReopen  = "reopen"
	eventTry     = "try"
	eventClose   = "close"
)

// Machine is the transition table.
var Machine = fsm.Define("incident", Open,
	fsm.Edge(fsm.None, eventOpen, Open),
	fsm.Stay(eventUpdate, Open),
	fsm.Edge(Open, eventContain, Contained),
	fsm.Edge(Contained, eventReopen, Open),
	fsm.Stay(eventTry, Open, Contained),
	fsm.Join([]fsm.State{Open, Contained}, eventClose, Closed),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Incident]{Apply: apply, Describe: describe})

func event(id, name string, payload *pb.IncidentEvent) *pb.Record {
	r := &pb.Record{Stream: Machine.Stream(id), Event: name}
	if payload != nil {
		r.Payload = &pb.Record_Incident{Incident: payload}
	}
	return r
}

// apply folds a record that the table allows into i, in place. i is nil for a stream's first record.
func apply(i *pb.Incident, r *pb.Record) (*pb.Incident, error) {
	e := r.GetIncident()
	switch r.GetEvent() {
	case eventOpen:
		_, id := fsm.SplitStream(r.GetStream())
		i = &pb.Incident{
			Id: id, Reason: e.GetMessage(), Requester: r.GetActor(), Credentials: e.GetCredentials(), Notes: e.GetNotes(),
			CreateTime: r.GetTime(), Consent: r.GetConsent(),
		}
	case eventContain:
		if i.EndTime = r.GetTime(); !isContained(i) {
			return nil, errors.New("a credential has no remedy, or a remedy is not done")
		}
	case eventReopen:
		i.EndTime, i.Trials = nil, nil
	case eventTry:
		i.Trials = e.GetTrials()
	case eventClose:
		i.Message, i.EndTime = e.GetMessage(), r.GetTime()
	}
	for _, change := range e.GetChanges() {
		switch at := int(change.GetIndex()); {
		case at > len(i.GetRemedies()) || int(change.GetRemedy().GetCredential()) >= len(i.GetCredentials()):
			return nil, errors.New("there is no such remedy or credential")
		case at == len(i.GetRemedies()):
			i.Remedies = append(i.Remedies, change.GetRemedy())
		default:
			i.Remedies[at] = change.GetRemedy()
		}
	}
	i.State = r.GetToState()
	if i.Wait = fsm.WaitAfter(r, i.GetUpdateTime()); i.GetWait() == nil {
		i.UpdateTime = r.GetTime()
	}
	return i, nil
}

func isContained(i *pb.Incident) bool {
	for index := range i.GetCredentials() {
		if !HasEnded(i, index) {
			return false
		}
	}
	return len(i.GetCredentials()) > 0 && len(In(i, Done)) == len(i.GetRemedies())
}

// In returns the remedies that are in a state.
func In(i *pb.Incident, state string) []*pb.Remedy {
	return slices.DeleteFunc(slices.Clone(i.GetRemedies()), func(r *pb.Remedy) bool { return r.GetState() != state })
}

// For returns the remedies that end a credential itself.
func For(i *pb.Incident, credential int) []*pb.Remedy {
	return slices.DeleteFunc(slices.Clone(i.GetRemedies()), func(r *pb.Remedy) bool {
		return int(r.GetCredential()) != credential || r.GetExposure()
	})
}

// HasEnded reports whether a credential has remedies, and all are done.
func HasEnded(i *pb.Incident, credential int) bool {
	own := For(i, credential)
	return len(own) > 0 && !slices.ContainsFunc(own, func(r *pb.Remedy) bool { return r.GetState() != Done })
}

// Clusters returns the clusters of the remedies, sorted.
func Clusters(i *pb.Incident) (names []string) {
	for _, r := range i.GetRemedies() {
		if r.GetCluster() != "" {
			names = append(names, r.GetCluster())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// describe says in one line what a record of this machine means.
func describe(r *pb.Record) string {
	const maxShown = 5
	e := r.GetIncident()
	switch r.GetEvent() {
	case eventOpen:
		text := fmt.Sprintf("%s, and %s: %s", words.Count(len(e.GetCredentials()), "credential"),
			words.Count(len(e.GetChanges()), "step"), e.GetMessage())
		return strings.TrimSuffix(text, ": ")
	case eventContain:
		return "each remedy is proven, and its sessions have ended"
	case eventUpdate, eventReopen:
		return words.List(e.GetChanges(), maxShown, "; ", func(c *pb.RemedyChange) string {
			text := fmt.Sprintf("step %d is %s: %s", c.GetIndex()+1, c.GetRemedy().GetState(), c.GetRemedy().GetMessage())
			return strings.TrimSuffix(text, ": ")
		})
	case eventTry:
		return words.List(e.GetTrials(), maxShown, "; ", func(t *pb.Trial) string {
			return fmt.Sprintf("credential %d at %s: %s", t.GetCredential()+1, t.GetAddress(), Outcome(t))
		})
	}
	return e.GetMessage()
}

// Outcome words a trial's result.
func Outcome(t *pb.Trial) string {
	switch {
	case t.GetOutcome() == pb.Trial_OUTCOME_REFUSED:
		return fmt.Sprint(t.GetHttpStatus(), " refused")
	case t.GetOutcome() == pb.Trial_OUTCOME_ACCEPTED:
		return fmt.Sprint(t.GetHttpStatus(), " ACCEPTED")
	case t.GetHttpStatus() == 0:
		return "not reached from the client"
	}
	return fmt.Sprint(t.GetHttpStatus(), ", which shows nothing")
}
