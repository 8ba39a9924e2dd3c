package headline

import (
	"fmt"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Rotation says where a rotation stands.
func Rotation(r *pb.Rotation) string {
	text := fmt.Sprintf("Rotation %s of %s is %s", r.GetId(), r.GetCluster(), r.GetState())
	switch fsm.State(r.GetState()) {
	case rotation.Rotated:
		nodes := len(r.GetPlan().GetNodes()) - len(rotation.Skipped(r))
		text = fmt.Sprintf("%s: the old CA is refused by every server on %s, after %s. Open sessions have ended.", text,
			words.Count(nodes, "node"), Elapsed(r.GetCreateTime(), r.GetEndTime()))
		return strings.Join(append([]string{text}, rotation.Caveats(r)...), " ")
	case rotation.Rejected:
		return fmt.Sprintf("%s, and has changed nothing: %s.", text, r.GetMessage())
	case rotation.Cancelled:
		return text + ": the files are as they were, and the old CA still works."
	case rotation.Cancelling:
		return text + ": the nodes are putting their files back, and the old CA still works."
	case rotation.Dropped, rotation.Switching:
		return text + ", and not proven yet: the API servers and the kubelets refuse the old CA, but the holder may " +
			"still be in."
	}
	return text + ", and not proven yet: the old CA may still work."
}
