package diagnosis

import (
	"fmt"

	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// blocks says whether the cluster can block. If it cannot, a revocation still works, so that fails no cluster that has
// no block.
func (c *checks) blocks(cluster Cluster, o trust.Observation) {
	const subject, instead = "blocks", ". Until then, purser contain revokes a whole class, and cannot end a bound token"
	status, able := Warning, 0
	if len(block.Denials(cluster.Blocks)) > 0 {
		status = Failed
	}
	if o.Spec.Pods {
		c.add(OK, subject, "the cluster cannot block, since its API servers are pods: purser contain revokes the class")
		return
	}
	if why := block.CannotBlock(o, cluster.Canary); why != "" {
		c.add(status, subject, why+instead)
		return
	}
	for _, v := range cluster.Canary {
		switch name := trust.ReplicaName(v.GetReplica()); v.GetVerdict() {
		case pb.ReplicaVerdict_VERDICT_DENIED:
			able++
		case pb.ReplicaVerdict_VERDICT_DENIED_ON_ERROR:
			c.add(Warning, subject, fmt.Sprintf("replica %s cannot reach its agent's webhook: its blocks hold, "+
				"but it takes no new one until the agent runs", name))
		default:
			c.add(status, subject, fmt.Sprintf("no block can be proven on replica %s: %s", name, v.GetDetail()))
		}
	}
	if able > 0 && able == len(cluster.Canary) {
		c.add(OK, subject, fmt.Sprintf("the cluster can block: a test user is denied by %s. It has %d of at most %d blocks",
			words.Count(able, "replica"), len(cluster.Blocks), block.MaxBlocks))
	}
	if id := block.Unproven(cluster.Blocks); id != "" {
		c.add(Warning, subject, fmt.Sprintf("block %s is not proven: see purser block explain %[1]s", id))
	}
}
