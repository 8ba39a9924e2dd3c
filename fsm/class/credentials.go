package class

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The limits of one credential.
const (
	DefaultTTL = time.Hour
	MaxTTL     = 24 * time.Hour
	MaxGroups  = 32
)

// These bound the credentials of one class that are valid at the same time. No member can use them up for the others,
// and all members together leave some for an admin in an emergency.
const maxCredentials, maxOfMembers, maxOfOneMember = 1000, 900, 20

// Issue records a credential. It goes to the class's stream, so it conflicts with a revocation's request.
func (id Events) Issue(issued *pb.Credential) *pb.Record {
	return id.event(eventIssue, &pb.ClassEvent{Credential: issued})
}

// Issued returns the credential that a record issues, or nil.
func Issued(r *pb.Record) *pb.Credential {
	issued := proto.CloneOf(r.GetClass().GetCredential())
	if issued != nil {
		issued.Issuer, issued.IssueTime, issued.Consent = r.GetActor(), r.GetTime(), r.GetConsent()
	}
	return issued
}

// Credentials returns the issued credentials that have not expired.
func Credentials(c *pb.Class, now time.Time) []*pb.Credential {
	expired := func(issued *pb.Credential) bool { return now.After(issued.GetNotAfter().AsTime()) }
	return slices.DeleteFunc(slices.Clone(c.GetCredentials()), expired)
}

func issue(c *pb.Class, r *pb.Record) error {
	issued := Issued(r)
	if issued == nil || c.GetHolder() == "" && len(c.GetQueue()) > 0 ||
		issued.GetSignerKeyId() != c.GetSigner().GetKeyId() ||
		issued.GetNotAfter().AsTime().After(c.GetSigner().GetNotAfter().AsTime()) {
		return errors.New("a revocation is queued, or the credential does not match the signer's key and validity")
	}
	c.Credentials = append(Credentials(c, r.GetTime().AsTime()), issued)
	return nil
}

// Room returns an error if the class is at a limit for this credential.
func Room(c *pb.Class, wanted *pb.Credential, now time.Time) error {
	valid, own := Credentials(c, now), 0
	for _, issued := range valid {
		if issued.GetMember() && issued.GetUser() == wanted.GetUser() {
			own++
		}
	}
	const full = "the class has %d valid credentials, which is the limit%s: wait until one expires"
	switch {
	case wanted.GetMember() && own >= maxOfOneMember:
		return fmt.Errorf("you have %d valid credentials, which is the limit: wait until one expires "+
			"(see purser credential list), and keep the cache of purser credential exec between runs", own)
	case wanted.GetMember() && len(valid) >= maxOfMembers:
		return fmt.Errorf(full, len(valid), " for members")
	case len(valid) >= maxCredentials:
		return fmt.Errorf(full, len(valid), "")
	}
	return nil
}

// SameButCredentials reports whether two states of a class differ at most in the credentials that were issued.
func SameButCredentials(a, b *pb.Class) bool {
	a, b = proto.CloneOf(a), proto.CloneOf(b)
	if a == nil || b == nil {
		return false
	}
	a.Credentials, a.UpdateTime, b.Credentials, b.UpdateTime = nil, nil, nil, nil
	return proto.Equal(a, b)
}

// MayIssue returns the probe that must pass before a credential is issued, or why none can be.
// holder is the revocation that holds the class, or nil.
func MayIssue(c *pb.Class, holder *pb.Revocation, o trust.Observation, now time.Time) (trust.Probe, error) {
	signer := decider{Observation: o, class: c, now: now}.signer()
	// A revocation can wait for days, which is when people need a credential.
	replaced := holder.GetNewSigner() != nil && holder.GetNewSigner().GetKeyId() == c.GetSigner().GetKeyId()
	switch ending := Ahead(c); {
	case ending != "" && !replaced:
		return trust.Probe{}, fmt.Errorf(
			"revocation %s is about to end its signer: first run purser revocation wait %[1]s", ending)
	case signer == nil || o.ProbeOf(signer) == nil:
		return trust.Probe{}, errors.New("the class has no adopted signer yet: see purser class list")
	case o.APIServers.Refusal+o.APIServers.Problem != "":
		return trust.Probe{}, errors.New(o.APIServers.Refusal + o.APIServers.Problem)
	case !o.Total.Certs.Has(signer.Fingerprint):
		return trust.Probe{}, fmt.Errorf("the signer is not in ConfigMap %s yet", o.Total.ConfigMap)
	}
	all := o.APIServers.Replicas
	replicas := &pb.ReplicaSet{Replicas: trust.KubeAPIServers(all), Wanted: all.GetWanted()}
	return trust.Probe{Replicas: replicas, Accept: signer}, nil
}

// Accepted judges the answers to MayIssue's probe, and returns what the holder should know. An outage
// is when a credential is needed, so a silent replica does not count as long as all others accept the signer.
func Accepted(c *pb.Class, round *pb.Round) (notes []string, err error) {
	signer := c.GetSigner().GetFingerprint()
	answered := proto.CloneOf(round)
	if trust.AcceptedProbe(round, signer) != "" {
		answered.Wanted, answered.Replicas = 0, nil
		for _, r := range trust.Counted(round) {
			if trust.AnswerTo(r, signer).GetHttpStatus() != 0 {
				answered.Replicas = append(answered.Replicas, r)
			} else if name := trust.ReplicaName(r.GetReplica()); c.GetState() == string(Trusted) {
				notes = append(notes, fmt.Sprintf("replica %s does not answer", name))
			} else {
				notes = append(notes,
					fmt.Sprintf("replica %s does not answer, and has not been seen to accept this credential's signer", name))
			}
		}
	}
	if gaps := signerGaps(answered, signer); gaps != "" {
		return nil, errors.New(gaps)
	}
	if queue := c.GetQueue(); len(queue) > 0 {
		notes = append(notes, fmt.Sprintf("revocation %s waits for its turn, and will end this credential", queue[0]))
	}
	return notes, nil
}
