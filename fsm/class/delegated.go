package class

import (
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
)

// keepRevokedKeysOut makes the only writes of a delegated class, apart from probes and witnesses.
func (d decider) keepRevokedKeysOut() *fsm.Decision {
	if c := d.Signer.Cert; c != nil && d.dead(c) {
		if d.Signer.Asked { // the operator would only put the key back into the bundle
			return trust.AwaitOperator("replace the revoked signer in Secret " + d.Signer.Secret)
		}
		return fsm.Do(d.Signer.Ask())
	}
	unwanted := func(c *trust.Cert) bool { return d.dead(c) || d.spentWitness(c) }
	if edit := d.Bundle.Edit(d.activeWitness(), unwanted); writable(edit, d.Bundle) {
		return fsm.Do(edit)
	}
	return nil
}

func (d decider) awaitSigner() *fsm.Decision {
	switch signer := d.signer(); {
	case signer == nil:
		return trust.AwaitOperator("put a signer into Secret " + d.Signer.Secret)
	case d.Total.Certs.Has(signer.Fingerprint):
		return nil
	case d.class.GetState() == string(Trusted):
		return fsm.Emit(d.id.event(eventRepublish, nil))
	}
	return trust.AwaitOperator("add the signer to ConfigMap " + d.Total.ConfigMap)
}
