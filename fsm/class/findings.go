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
	found, returned := d.drift(func(*pb.Finding, *trust.Cert) bool { return true })
	return d.reportChange(append(found, d.findings()...), returned)
}

func (d decider) reportChange(found []*pb.Finding, returned []string) *fsm.Decision {
	same := func(a, b *pb.Finding) bool { return proto.Equal(a, b) }
	if len(returned) == 0 && slices.EqualFunc(found, d.class.GetFindings(), same) {
		return nil
	}
	return fsm.Emit(d.id.event(eventReport, &pb.ClassEvent{Findings: found, KeyIds: returned}))
}

// findings returns the findings that are not about drift.
func (d decider) findings() (found []*pb.Finding) {
	add := func(reason, message string) { found = append(found, &pb.Finding{Reason: reason, Message: message}) }
	judge := func(place string, cert *trust.Cert) {
		switch {
		case d.dead(cert): // that is drift
		case d.APIServers.ServerCAs.SignerOf(cert) != nil: // a revocation would not help
		case !d.Spec.Delegated && !owns(d.class, cert.KeyID) && !IsWitness(d.class, cert.KeyID):
			add("PlantedSigner", fmt.Sprintf("%s holds %s, which Purser did not put there and will not merge: "+
				"revoke the class to remove it", place, cert))
		}
	}

	if d.Signer.Problem != "" {
		add("UnusableSigner", fmt.Sprintf("Secret %s %s: revoke the class to replace it", d.Signer.Secret, d.Signer.Problem))
	} else if d.Signer.Cert != nil {
		judge("Secret "+d.Signer.Secret, d.Signer.Cert)
	}
	for _, cert := range d.Held() {
		if d.APIServers.ServerCAs.SignerOf(cert) != nil {
			add("ClusterAuthority", fmt.Sprintf("%s is the cluster's own CA or was issued by it, "+
				"so the class cannot be revoked: take it out of Secret %s and ConfigMap %s",
				cert, d.Signer.Secret, d.Bundle.ConfigMap))
		}
	}
	for _, cert := range d.Bundle.Certs {
		judge("ConfigMap "+d.Bundle.ConfigMap, cert)
	}
	for _, bundle := range []trust.Bundle{d.Bundle, d.Total} {
		if bundle.Damaged > 0 {
			add("DamagedBundle", bundle.Damage())
		}
	}
	if excess := d.Total.Excess(); excess != "" {
		add("BundleTooLarge", excess)
	}
	if d.RequestsProblem != "" {
		add("RequestsNotServed", d.RequestsProblem)
	}
	return slices.Concat(found, d.AccessFindings, d.intrusions())
}
