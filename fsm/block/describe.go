package block

import (
	"fmt"
	"strings"

	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Name names a target for people.
func Name(t *pb.BlockTarget) string {
	user := fmt.Sprintf("user %q", t.GetUser())
	switch t.GetKind() {
	case Credential:
		return fmt.Sprintf("credential %s of %s", t.GetId(), user)
	case Token:
		return fmt.Sprintf("token %s of %s", t.GetId(), user)
	case TokenSecret:
		return fmt.Sprintf("the token in Secret %s", t.GetId())
	case Sessions:
		if t.GetUser() == "" {
			return "all open sessions"
		}
		return "the open sessions of " + user
	}
	return user
}

func nameReplicas(proof *pb.BlockProof) string {
	return words.Join(proof.GetVerdicts(), ", ", func(v *pb.ReplicaVerdict) string {
		return trust.ReplicaName(v.GetReplica())
	})
}

// describe says in one line what a record of a block or of a list means.
func describe(r *pb.Record) string {
	e := r.GetBlock()
	names := strings.Join(e.GetNames(), ", ")
	switch r.GetEvent() {
	case eventRequest:
		return strings.TrimSuffix(fmt.Sprintf("%s in %s: %s", Name(e.GetTarget()), e.GetCluster(), e.GetMessage()), ": ")
	case eventAccept:
		if e.GetReplaceAdmin() {
			return "each control plane node first gets a new admin.conf"
		}
	case eventReplaceAdmin:
		return "the nodes' admin.conf files now have the users " + names
	case eventDeleteSecret:
		return "the Secret with UID " + e.GetSecretUid()
	case eventEnforce:
		return "denied by " + nameReplicas(e.GetProof())
	case eventEndSessions:
		return trust.ReplicaName(e.GetSessionEnd().GetReplica()) + ": " + trust.DescribeSessionEnd(e.GetSessionEnd())
	case eventProve:
		return "sessions have ended, and it is still denied by " + nameReplicas(e.GetProof())
	case eventRestartKubelet:
		return "the kubelet of " + names + " has restarted, which ended its sessions and emptied its cache"
	case eventFinishKubelets, eventAdd, eventRemove:
		return strings.Join(e.GetNames(), "; ")
	}
	return e.GetMessage()
}
