package signing

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file signs the agents' orders, and reads their reports.

// addOrder judges the order in the snapshot. lastOrder is a counter that was in the cluster before the snapshot.
func (s *Snapshot) addOrder(lastOrder uint64) {
	c, name := s.class, s.Spec.OrderConfigMap()
	s.Orders = trust.Orders{Keys: c.env.Keys.Public()}
	configMap := s.configMaps[name]
	if configMap == nil {
		return
	}
	signed, present := configMap.Data[orders.Key]
	order, err := orders.Open(signed)
	var altered string
	switch {
	case !present && (lastOrder == 0 || configMap.ResourceVersion == ""):
	case !present:
		altered = "removed"
	case err != nil:
		altered = "replaced by one that is unsigned or damaged"
	case !slices.Contains(s.Orders.Keys, order.GetKey()):
		altered = "replaced by one that another key has signed"
	case order.GetCluster() != s.Spec.Cluster:
		altered = "replaced by one for another cluster"
	case order.GetCounter() < lastOrder:
		altered = "replaced by an older one"
	default:
		s.Orders.Current = order
		s.Orders.Stale = order.GetKey() != s.Orders.Keys[0] || order.GetCounter() < c.seenByAgents(s.Agents)
		c.raiseCounter(order.GetCounter())
	}
	if altered != "" {
		s.Orders.Altered = fmt.Sprintf("the agents' order in ConfigMap %s was %s. Agents keep their last good order, "+
			"and Purser writes it again: find who changed it", name, altered)
	}
}

func (c *cluster) raiseCounter(counter uint64) {
	for last := c.lastOrder.Load(); last < counter && !c.lastOrder.CompareAndSwap(last, counter); {
		last = c.lastOrder.Load()
	}
}

func microseconds(t time.Time) uint64 { return uint64(max(t.UnixMicro(), 0)) }

// seenByAgents returns the highest counter that an agent reports. A report that anyone could have written must not
// move the counter past the clock, or it would outdate the next order that is signed without reading the cluster.
func (c *cluster) seenByAgents(agents []trust.Agent) (counter uint64) {
	for _, a := range agents {
		if a.Authenticated || !a.Forged && a.GetOrder() <= microseconds(c.env.Now()) {
			counter = max(counter, a.GetOrder())
		}
	}
	return counter
}

// signOrder counts in microseconds, so that neither a restore nor a replayed order sets the counter back.
func (c *cluster) signOrder(order *pb.Order, above uint64, agents []trust.Agent) (string, error) {
	order = proto.CloneOf(order)
	order.Counter = max(microseconds(c.env.Now()), 1+max(above, c.lastOrder.Load(), c.seenByAgents(agents)))
	order.Key = c.env.Keys.Public()[0]
	signed, err := c.env.Keys.Sign(orders.Text(order))
	return string(signed), err
}

// SignOrder signs an order that does not go through the cluster.
func (c *Class) SignOrder(order *pb.Order) (string, error) { return c.signOrder(order, 0, nil) }

// addReports takes nil where there are no agents.
func (s *Snapshot) addReports(reports *corev1.ConfigMap) {
	if reports != nil {
		s.versions[version{reports.Name, reports.ResourceVersion}] = true
		s.Agents = orders.ReadReports(reports.Data, s.Spec.Agents)
	}
}

func setData(configMap *corev1.ConfigMap, key, value string) {
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	configMap.Data[key] = value
}

const (
	// pingPatience outlasts an agent's poll, in case its watch is down.
	pingPatience = 8 * time.Second
	pingPoll     = 50 * time.Millisecond
	// maxPings lets several callers ping at once.
	maxPings = 4
)

// Ping asks the agents to answer, and waits for those of the replicas and of the config. It updates the snapshot's
// agents, and returns the ping that a live agent's report has.
func (s *Snapshot) Ping(ctx context.Context) (ping string, err error) {
	c := s.class
	if ping, err = c.randomID(); err != nil || len(s.Agents) == 0 {
		return ping, err
	}
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		reports, err := c.objects.GetConfigMap(ctx, s.Spec.ReportsConfigMap())
		if err != nil {
			return err
		}
		pings := append([]string{ping}, strings.Fields(reports.Data[orders.PingKey])...)
		setData(reports, orders.PingKey, strings.Join(pings[:min(len(pings), maxPings)], " "))
		return c.objects.PutConfigMap(ctx, reports)
	})
	if err != nil {
		return "", err
	}
	silent := func(replica *pb.Replica) bool {
		a := s.AgentOf(replica)
		return a != nil && !strings.Contains(a.GetPing(), ping)
	}
	silentWorker := func(a trust.Agent) bool {
		return a.Authenticated && a.GetApiServerPort() == 0 && !strings.Contains(a.GetPing(), ping)
	}
	// The reports show who has not answered in time.
	_ = wait.PollUntilContextTimeout(ctx, pingPoll, pingPatience, false, func(ctx context.Context) (bool, error) {
		if reports, err := c.objects.GetConfigMap(ctx, s.Spec.ReportsConfigMap()); err == nil {
			s.addReports(reports)
		}
		return !slices.ContainsFunc(s.APIServers.Replicas.GetReplicas(), silent) &&
			!slices.ContainsFunc(s.Agents, silentWorker), nil
	})
	return ping, nil
}
