package class

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// apply folds a record that the table allows into c, in place. c is nil for a stream's first record.
func apply(c *pb.Class, r *pb.Record) (*pb.Class, error) {
	if c == nil {
		_, id := fsm.SplitStream(r.GetStream())
		cluster, name, _ := strings.Cut(id, "/")
		c = &pb.Class{Id: id, Cluster: cluster, Name: name}
	}
	c.State = r.GetToState()
	c.Wait = fsm.WaitAfter(r, c.GetUpdateTime())
	if c.Wait == nil {
		c.UpdateTime = r.GetTime()
	}

	e := r.GetClass()
	switch r.GetEvent() {
	case eventAdopt:
		adopt(c, e)
		markLostLeaves(c)
		c.AdoptSeq, c.Baseline = r.GetSeq(), cmp.Or(e.GetBaseline(), c.GetBaseline())
	case eventAdoptBaseline:
		c.Baseline = e.GetBaseline()
	case eventExposeKeys:
		gone := func(keyID string) bool { return !owns(c, keyID) }
		c.ExposedKeys = append(slices.DeleteFunc(c.ExposedKeys, gone), e.GetKeyIds()...)
	case eventWithdrawKeys:
		c.WithdrawnKeys = append(c.WithdrawnKeys, e.GetKeyIds()...)
	case eventRequestDrill, eventBeginDrill, eventConfirmDrill, eventPassDrill, eventFailDrill:
		return c, applyDrill(c, r)
	case eventRetireLeaf, eventReplaceLeaf:
		applyGeneration(c, r)
	case eventResetLeafIDs:
		c.ResetTimes, c.ResetSeq = append(c.ResetTimes, r.GetTime()), r.GetSeq()
	case eventIntendSigner:
		c.IntendedKeys = append(c.IntendedKeys, e.GetSigner().GetKeyId())
	case eventMintSigner, eventSeeSigner:
		if e.GetSigner() == nil || Dead(c, e.GetSigner().GetKeyId()) {
			return nil, errors.New("the signer is missing, or its key was pruned")
		}
		remember(c, e.GetSigner()).Standing = pb.ClassSigner_STANDING_ACTIVE
		c.Signer, c.IntendedKeys = e.GetSigner(), nil
	case eventTrustSigner:
		forget(c, e.GetKeyIds())
		return c, trustSigner(c, e.GetRound())
	case eventReport:
		applyReport(c, r)
	case eventSeeLinks:
		expired := func(link *pb.Certificate) bool { return link.GetNotAfter().AsTime().Before(r.GetTime().AsTime()) }
		c.Links = append(slices.DeleteFunc(c.Links, expired), e.GetCertificates()...)
	case eventBeginRecheck:
		c.Recheck, c.WitnessKeys = e.GetRecheck(), append(c.WitnessKeys, e.GetRecheck().GetWitnessKeyId())
	case eventProveRefusal:
		return c, applyRefusal(c, r)
	case eventIssue:
		return c, issue(c, r)
	case eventEnqueue:
		c.Queue = append(c.Queue, e.GetRevocation())
	case eventDequeue:
		return c, dequeue(c, e.GetRevocation())
	case eventHold:
		c.Holder, c.Recheck, c.Drill = e.GetRevocation(), nil, nil
		return c, dequeue(c, e.GetRevocation())
	case eventPruneKeys, eventAddWitness, eventRevokeKeys, eventContain, eventReleaseLeaves, eventRelease:
		return c, applyForHolder(c, r)
	}
	return c, nil
}

func applyForHolder(c *pb.Class, r *pb.Record) error {
	e := r.GetClass()
	if e.GetRevocation() != c.GetHolder() {
		return fmt.Errorf("revocation %q does not hold the class", e.GetRevocation())
	}
	switch r.GetEvent() {
	case eventPruneKeys:
		for _, certificate := range e.GetCertificates() {
			if s := remember(c, certificate); s.GetStanding() != pb.ClassSigner_STANDING_REVOKED {
				s.Standing, s.Revocation = pb.ClassSigner_STANDING_PRUNED, e.GetRevocation()
			}
		}
	case eventAddWitness:
		c.WitnessKeys = append(c.WitnessKeys, e.GetKeyIds()...)
	case eventRevokeKeys:
		endReturns(c)
		revoked := func(keyID string) bool { return slices.Contains(e.GetKeyIds(), keyID) }
		for _, s := range c.GetSigners() {
			if s.GetStanding() == pb.ClassSigner_STANDING_PRUNED && revoked(s.GetCertificate().GetKeyId()) {
				s.Standing, s.Revocation = pb.ClassSigner_STANDING_REVOKED, e.GetRevocation()
			}
		}
		c.Findings = slices.DeleteFunc(c.Findings, func(f *pb.Finding) bool { return !isTampering(f) })
		c.DriftTime = nil
		c.Credentials = slices.DeleteFunc(c.Credentials, func(x *pb.Credential) bool { return revoked(x.GetSignerKeyId()) })
	case eventContain:
		c.ContainSeq = r.GetSeq()
	case eventReleaseLeaves:
		c.LeavesSeq = r.GetSeq()
	case eventRelease:
		if c.Holder = ""; Ahead(c) == "" {
			c.WithdrawnKeys = nil
		}
	}
	return nil
}

// adopt makes what was found the class's own, and retires what is gone, so
// that a log from before a change cannot bring an old key back.
func adopt(c *pb.Class, e *pb.ClassEvent) {
	for _, s := range c.GetSigners() {
		if s.GetStanding() == pb.ClassSigner_STANDING_ACTIVE {
			s.Standing = pb.ClassSigner_STANDING_RETIRED
		}
	}
	for _, found := range append(slices.Clone(e.GetCertificates()), e.GetSigner()) {
		if found != nil && !Dead(c, found.GetKeyId()) {
			remember(c, found).Standing = pb.ClassSigner_STANDING_ACTIVE
		}
	}
	c.NamespaceUid, c.Signer, c.IntendedKeys = e.GetNamespaceUid(), e.GetSigner(), nil
}

// forget never drops a pruned key, since that must never be merged again.
func forget(c *pb.Class, keyIDs []string) {
	c.Signers = slices.DeleteFunc(c.Signers, func(s *pb.ClassSigner) bool {
		return !Pruned(s) && slices.Contains(keyIDs, s.GetCertificate().GetKeyId())
	})
}

func trustSigner(c *pb.Class, round *pb.Round) error {
	if c.GetSigner() == nil {
		return errors.New("there is no signer")
	}
	signer := c.GetSigner().GetFingerprint()
	if gaps := signerGaps(round, signer); gaps != "" {
		return errors.New(gaps)
	}
	remember(c, c.GetSigner()).AcceptedProbe = trust.AcceptedProbe(round, signer)
	return nil
}

func dequeue(c *pb.Class, revocation string) error {
	i := slices.Index(c.GetQueue(), revocation)
	if i < 0 {
		return fmt.Errorf("revocation %q is not in the queue", revocation)
	}
	if c.Queue = slices.Delete(c.Queue, i, i+1); Ahead(c) == "" {
		c.WithdrawnKeys = nil
	}
	return nil
}

// remember returns the class's entry for a certificate, and makes one if need be.
func remember(c *pb.Class, certificate *pb.Certificate) *pb.ClassSigner {
	s := Find(c, certificate.GetFingerprint())
	if s == nil {
		s = &pb.ClassSigner{Certificate: certificate}
		c.Signers = append(c.Signers, s)
	}
	return s
}

// signerGaps says which replicas do not count as accepting the signer, or returns "".
func signerGaps(round *pb.Round, signer string) string {
	return trust.Gaps(round, func(r *pb.ReplicaAnswers) string { return trust.NotAccepting(r, signer, "the signer") })
}
