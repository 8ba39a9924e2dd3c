package class

import (
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// sealSigner decides to seal or unseal the signer's key in place, or returns nil.
func (d decider) sealSigner() *fsm.Decision {
	signer, seal := d.signer(), d.Signer.Seal
	if d.Spec.Delegated || signer == nil || d.APIServers.Unreached {
		return nil
	}
	switch wantSealed := d.APIServers.HoldsSigner && !d.Spec.ClearKey; {
	case !wantSealed && seal != trust.Clear:
		return fsm.Do(trust.Reseal{Secret: d.Signer.Secret, Clear: true})
	case !wantSealed || seal == trust.Sealed:
		return nil
	case !slices.Contains(d.class.GetExposedKeys(), signer.KeyID): // a retired key may have leaked
		return fsm.Emit(d.id.event(eventExposeKeys, &pb.ClassEvent{KeyIds: []string{signer.KeyID}}))
	}
	return fsm.Do(trust.Reseal{Secret: d.Signer.Secret})
}

// HasExposedSigner reports whether a signer that is still trusted has a key which may have been read from the cluster.
func HasExposedSigner(c *pb.Class, total trust.Bundle) bool {
	trusted := func(keyID string) bool { return owns(c, keyID) && total.Certs.HasKey(keyID) }
	return slices.ContainsFunc(c.GetExposedKeys(), trusted)
}
