// Package diagnosis has the rules of purser doctor: could a revocation finish right now, and get a holder out?
package diagnosis

import (
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/notifier"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The statuses of a check.
const (
	OK      = "OK"
	Warning = "Warning"
	// Failed says that a revocation could not finish without a person, or would not get a holder out.
	Failed = "Failed"
)

// checks collects a diagnosis. It drops a message that it has already, since a cluster's classes share most causes.
type checks struct {
	cluster string
	all     []*pb.Check
}

func (c *checks) add(status, subject, message string) {
	if message != "" && !slices.ContainsFunc(c.all, func(old *pb.Check) bool {
		return old.GetMessage() == message && (status != OK || old.GetSubject() == subject)
	}) {
		c.all = append(c.all, &pb.Check{Cluster: c.cluster, Status: status, Subject: subject, Message: message})
	}
}

// Of returns the diagnosis that has these checks.
func Of(all []*pb.Check) *pb.Diagnosis {
	failed := func(check *pb.Check) bool { return check.GetStatus() == Failed }
	return &pb.Diagnosis{Checks: all, Ready: !slices.ContainsFunc(all, failed)}
}

// SubjectNotifications is the subject of the checks of receivers.
const SubjectNotifications = "notifications"

// backupWithin is the age at which a backup is worth a warning.
const backupWithin = 7 * 24 * time.Hour

// Server is what is known of Purser itself.
type Server struct {
	// Incomplete says why there may be clusters that are not known yet.
	Incomplete string
	// Logbook is nil for a caller who may not see it.
	Logbook *pb.Logbook
	// Receivers is empty for such a caller too.
	Receivers []*pb.Notifier
	Now       time.Time
}

// Diagnose checks the server.
func (s Server) Diagnose() *pb.Diagnosis {
	const remedy = ": run purser backup FILE, and keep a copy of the signing key, which also opens the sealed keys"
	var c checks
	c.add(Failed, "discovery", s.Incomplete)
	for _, r := range s.Receivers {
		if fsm.In(r, notifier.Failing) {
			c.add(Warning, SubjectNotifications,
				"receiver "+r.GetId()+" takes no notifications, so check it and its config: "+r.GetFailure())
		}
	}
	switch last := s.Logbook.GetBackupTime(); {
	case s.Logbook == nil:
	case last == nil:
		c.add(Warning, "backup", "the log has never been backed up"+remedy)
	case s.Now.Sub(last.AsTime()) > backupWithin:
		days := int(s.Now.Sub(last.AsTime()).Hours() / 24)
		c.add(Warning, "backup", "the last backup is "+words.Count(days, "day")+" old"+remedy)
	default:
		c.add(OK, "backup", "the last backup is from "+last.AsTime().Format(time.RFC3339))
	}
	return Of(c.all)
}
