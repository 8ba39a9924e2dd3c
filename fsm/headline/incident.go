package headline

import (
	"cmp"
	"fmt"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Incident says where an incident stands.
func Incident(i *pb.Incident) string {
	text := fmt.Sprintf("Incident %s is %s", i.GetId(), i.GetState())
	switch manual := len(incident.In(i, incident.NeedsPerson)); {
	case fsm.In(i, incident.Contained):
		return fmt.Sprintf("%s: %s ended on every replica after %s. Open sessions have ended.", text,
			words.Count(len(i.GetCredentials()), "credential"), Elapsed(i.GetCreateTime(), i.GetEndTime()))
	case fsm.In(i, incident.Closed):
		return fmt.Sprintf("%s, by a person's word: %s", text, i.GetMessage())
	case manual > 0:
		return fmt.Sprintf("%s, and the holder may still get in: a person must take %s.", text, words.Count(manual, "step"))
	}
	return text + ", and not proven yet: the holder may still get in."
}

// Leaked names a leaked credential, with its place in the file.
func Leaked(c *pb.LeakedCredential) string {
	name := c.GetKind()
	switch t := c.GetToken(); {
	case c.GetCertificate() != nil:
		name += " " + c.GetCertificate().GetSubject()
	case t != nil:
		name += fmt.Sprintf(" of service account %s/%s", t.GetNamespace(), t.GetServiceAccount())
	}
	return fmt.Sprintf("%s (%s)", name, cmp.Or(c.GetSource(), "in the file"))
}

// RemedyMachines names the machine that carries out each kind of remedy.
var RemedyMachines = map[pb.Remedy_Kind]string{
	pb.Remedy_KIND_BLOCK: "block", pb.Remedy_KIND_REPLACE_LEAF: "block", pb.Remedy_KIND_REVOKE: "revocation",
	pb.Remedy_KIND_EARLIER_INCIDENT: "incident", pb.Remedy_KIND_ROTATE: "rotation",
}
