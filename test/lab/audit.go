package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
)

// auditPolicy logs the writes and the watches of service accounts, which is what Purser runs as, and all
// that the group audited does.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Request, userGroups: [audited]}
  - {level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [create, update, patch, delete, deletecollection]}
  - {level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [watch],
     resources: [{resources: [secrets]}], omitStages: [ResponseComplete]}
`

type auditEvent struct {
	Verb, RequestURI string
	User             struct{ Username string }
	ObjectRef        struct{ Namespace string }
	ResponseStatus   struct{ Code int }
}

func (e auditEvent) isWatch() bool { return e.Verb == "watch" }

func (l *Lab) auditEvents() (events []auditEvent, err error) {
	for _, r := range l.Replicas {
		log, err := os.ReadFile(r.AuditLog())
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		whole := log[:bytes.LastIndexByte(log, '\n')+1] // the last line may be under way
		for line := range bytes.Lines(whole) {
			var event auditEvent
			if err := json.Unmarshal(line, &event); err != nil {
				return nil, err
			}
			events = append(events, event)
		}
	}
	return events, nil
}

// Writes counts the writes, failed ones too, that Purser's server has sent so far, by the replicas' own audit logs.
func (l *Lab) Writes() (int, error) {
	events, err := l.auditEvents()
	return len(slices.DeleteFunc(events, func(e auditEvent) bool {
		return e.isWatch() || !strings.HasPrefix(e.User.Username, "system:serviceaccount:") ||
			strings.Contains(e.RequestURI, "reviews") || strings.Contains(e.RequestURI, "dryRun=") ||
			strings.HasSuffix(e.User.Username, "-agent")
	})), err
}

// Watched returns the namespaces in which the site's server was allowed to watch Secrets, with "" for all at once.
func (s *Site) Watched() (namespaces []string, err error) {
	events, err := s.Lab.auditEvents()
	purser := "system:serviceaccount:" + s.Namespace + ":purser"
	for _, e := range events {
		if e.isWatch() && e.ResponseStatus.Code == http.StatusOK && e.User.Username == purser {
			namespaces = append(namespaces, e.ObjectRef.Namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), err
}
