package class

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// report records each change in what someone else has put into the class's objects.
func (d decider) report() *fsm.Decision {
	found := d.findings()
	if slices.EqualFunc(found, d.class.GetFindings(), func(a, b *pb.Finding) bool { return proto.Equal(a, b) }) {
		return nil
	}
	return fsm.Emit(d.id.event(eventReport, &pb.ClassEvent{Findings: found}))
}

func (d decider) findings() []*pb.Finding {
	var found []*pb.Finding
	add := func(reason, message string) { found = append(found, &pb.Finding{Reason: reason, Message: message}) }
	judge := func(place string, cert *trust.Cert, shared bool) {
		switch {
		case Dead(d.class, cert.KeyID) || !shared && d.dead(cert):
			add(reasonKeyPresent, fmt.Sprintf("%s holds the revoked signer %s", place, cert))
		case d.APIServers.ServerCAs.SignerOf(cert) != nil: // a revocation would not help
		case !shared && !d.Spec.Delegated && !Owns(d.class, cert.KeyID) && !IsWitness(d.class, cert.KeyID):
			add("PlantedSigner", fmt.Sprintf("%s holds %s, which Purser did not put there and will not merge: revoke the class to remove it", place, cert))
		}
	}

	if d.Signer.Problem != "" {
		add("UnusableSigner", fmt.Sprintf("Secret %s %s: revoke the class to replace it", d.Signer.Secret, d.Signer.Problem))
	} else if d.Signer.Cert != nil {
		judge("Secret "+d.Signer.Secret, d.Signer.Cert, false)
	}
	for _, cert := range d.Held() {
		if d.APIServers.ServerCAs.SignerOf(cert) != nil {
			add("ClusterAuthority", fmt.Sprintf("%s is the cluster's own CA or was issued by it, so the class cannot be revoked: take it out of Secret %s and ConfigMap %s",
				cert, d.Signer.Secret, d.Bundle.ConfigMap))
		}
	}
	for _, bundle := range []trust.Bundle{d.Bundle, d.Total} {
		for _, cert := range bundle.Certs {
			judge("ConfigMap "+bundle.ConfigMap, cert, bundle.ConfigMap == d.Total.ConfigMap)
		}
		if bundle.Damaged > 0 {
			add("DamagedBundle", bundle.Damage())
		}
	}
	if d.keyReturned() {
		add(reasonKeyReturned, "a revoked signer came back for a time, and other servers of the cluster may still trust it: revoke the class again")
	}
	if d.RequestsProblem != "" {
		add("RequestsNotServed", d.RequestsProblem)
	}
	return found
}

const (
	reasonKeyPresent  = "RevokedKeyPresent"
	reasonKeyReturned = "RevokedKeyReturned"
)

// The results of Drift.
const (
	DriftPresent = "present"
	DriftRemoved = "removed"
)

// Drift says whether a revoked key is back in the class's objects, or has been since the last proof. Otherwise it returns "".
func Drift(c *pb.Class) string {
	has := func(reason string) bool {
		return slices.ContainsFunc(c.GetFindings(), func(f *pb.Finding) bool { return f.GetReason() == reason })
	}
	switch {
	case has(reasonKeyPresent):
		return DriftPresent
	case has(reasonKeyReturned):
		return DriftRemoved
	}
	return ""
}

// keyReturned holds until the next proof, since taking the key out again does not undo what it did.
func (d decider) keyReturned() bool {
	published := d.Total.Certs
	if d.Spec.Delegated { // the platform may merge it at any moment
		published = slices.Concat(published, d.Bundle.Certs)
	}
	return slices.ContainsFunc(published, func(c *trust.Cert) bool { return Dead(d.class, c.KeyID) }) ||
		slices.ContainsFunc(d.class.GetFindings(), func(f *pb.Finding) bool { return f.GetReason() == reasonKeyReturned })
}
