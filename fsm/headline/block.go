package headline

import (
	"fmt"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Block says where a block stands.
func Block(b *pb.Block) string {
	text := fmt.Sprintf("Block %s of %s in %s is %s", b.GetId(), block.Name(b.GetTarget()), b.GetCluster(), b.GetState())
	switch fsm.State(b.GetState()) {
	case block.Blocked:
		return fmt.Sprintf("%s: proven on %s. Open sessions have ended.", text,
			words.Count(len(b.GetProof().GetVerdicts()), "replica"))
	case block.Rejected:
		return fmt.Sprintf("%s, and denies nothing: %s.", text, b.GetMessage())
	case block.Lifted, block.Expired:
		return text + ". Each replica stops denying as soon as its agent has the next order."
	case block.Enforced:
		return text + ", and not proven yet: it is denied, but may still have a session."
	}
	return text + ", and not proven yet: it may still work."
}

// BlockPreview says what the dry run of a block has found.
func BlockPreview(b *pb.Block) string {
	what := fmt.Sprintf("A block of %s in %s", block.Name(b.GetTarget()), b.GetCluster())
	switch {
	case fsm.In(b, block.Rejected):
		return fmt.Sprintf("%s would be rejected: %s.", what, b.GetMessage())
	case !b.GetAccepted():
		return fmt.Sprintf("%s would wait, and may then be rejected: %s.", what, b.GetMessage())
	case b.GetReplacingAdmin():
		return what + " would first give each control plane node a new admin.conf, and then end all sessions."
	}
	return what + " would be accepted, and would end all sessions. Nothing was changed."
}
