package block

import (
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file ends a legacy token, which has no id to deny, by deleting its Secret.

// tokenCache outlasts the 10 seconds for which an API server remembers a token that it has accepted.
const tokenCache = 12 * time.Second

func (d *decider) secretIsGone(t *pb.BlockTarget) bool {
	secret, known := d.ask(trust.ReadTokenSecret{Target: t}).(*trust.TokenSecret)
	return known && secret.UID == ""
}

// deleteSecrets deletes one Secret for a block, and never its successor, whose token may be another.
func (d *decider) deleteSecrets() *fsm.Decision {
	for _, b := range d.in(Requested) {
		t := b.GetTarget()
		if t.GetKind() != TokenSecret || !b.GetAccepted() {
			continue
		}
		query := trust.ReadTokenSecret{Target: t}
		secret, known := d.ask(query).(*trust.TokenSecret)
		if !known {
			d.waitf(reasonWaitingForSecret, "%s", doubt(query, d.ask(query)).Doubt)
			continue
		}
		deletion := trust.DeleteTokenSecret{Secret: t.GetId(), UID: secret.UID}
		switch failure, failed := d.Last.Result.(trust.Failure); {
		case secret.Terminating:
			d.waitf(reasonWaitingForSecret, "Secret %s has a finalizer, so its token may work for a minute more", t.GetId())
		case failed:
			d.waitf(reasonWaitingForSecret, "cannot %s: %s", d.Last.Effect, failure)
		case secret.UID == b.GetDeletedUid():
			return fsm.Do(deletion)
		case b.GetDeletedUid() == "" && b.GetMessage() == "" && !secret.Foreign:
			intent := d.emit(event(b.GetId(), eventDeleteSecret, &pb.BlockEvent{SecretUid: secret.UID}))
			return fsm.DoOnce(deletion, intent.Events...)
		default:
			d.waitf(reasonWaitingForSecret, "Secret %s is back, and the same name can give the same token: "+
				"delete it, and use another name", t.GetId())
		}
	}
	return nil
}
