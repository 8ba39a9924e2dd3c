package accesslog

import (
	"slices"

	pb "github.com/purser/purser/proto/purser/v1"
)

const eventLogOut = "log-out"

// LogOut returns the record that ends a console session on every replica.
func LogOut(session *pb.ConsoleSession) *pb.Record {
	return event(eventLogOut, &pb.AccessEvent{Session: session})
}

// LoggedOut reports whether a session that has not expired was ended. a may be nil.
func LoggedOut(a *pb.Access, session string) bool {
	return slices.ContainsFunc(a.GetEndedSessions(), func(s *pb.ConsoleSession) bool { return s.GetId() == session })
}

// EndedSessions returns a's ended sessions after a log-out record, without those that have expired.
func EndedSessions(a *pb.Access, r *pb.Record) []*pb.ConsoleSession {
	expired := func(s *pb.ConsoleSession) bool { return s.GetExpireTime().AsTime().Before(r.GetTime().AsTime()) }
	return append(slices.DeleteFunc(slices.Clone(a.GetEndedSessions()), expired), r.GetAccess().GetSession())
}
