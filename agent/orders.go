package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/note"
	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/agent/authz"
	"github.com/purser/purser/agent/sockets"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file takes Purser's orders, and keeps the last good one on disk.

// reloadTime lets the API server load a new client CA file, which takes it under 100 ms.
const reloadTime = 2 * time.Second

var orderLimit = input.Limit{Size: 4 << 20, Of: "an order", WayOut: "copy the order to the node again"}

// state is the file StateFile. It starts afresh when root points the agent at something else.
type state struct {
	orders.Follower
	Origin origin `json:"origin"`
	// Authorizers is the last good set of the cluster's own.
	Authorizers *authz.File `json:"authorizers,omitempty"`
	// Restarted has the ids of the latest requests after which a new kubelet has answered.
	Restarting restart  `json:"restartingKubelet,omitzero"`
	Restarted  []string `json:"restartedKubelets,omitempty"`
	Pace       pace     `json:"pace,omitzero"`
}

// origin is the part of the config that says whose orders to follow.
type origin struct {
	Namespace string `json:"namespace"`
	ConfigMap string `json:"configMap"`
	Cluster   string `json:"cluster"`
	PurserKey string `json:"purserKey"`
}

func (a *Agent) loadState() error {
	if _, err := note.NewVerifier(a.PurserKey); a.PurserKey != "" && err != nil {
		return errors.New("purserKey is not a public key: use what purser audit key prints")
	}
	data, err := input.NodeFile.ReadFile(a.StateFile())
	if err == nil {
		err = json.Unmarshal(data, &a.state)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read %s: %w; delete it, and the agent takes Purser's next order", a.StateFile(), err)
	}
	now := origin{a.Namespace, a.ConfigMap, a.Cluster, a.PurserKey}
	was, follower := a.state.Origin, a.state.Follower
	// A config that only spells out what the agent has learned keeps the last order, and with it the counter.
	agrees := func(configured, before, learned string) bool {
		return configured == before || cmp.Or(configured, learned) == learned
	}
	if was.Namespace != now.Namespace || was.ConfigMap != now.ConfigMap ||
		!agrees(now.Cluster, was.Cluster, follower.Cluster) || !agrees(now.PurserKey, was.PurserKey, follower.Key) {
		a.state.Follower = orders.Follower{Key: a.PurserKey, Cluster: a.Cluster}
	}
	a.state.Origin, a.saved = now, data
	return nil
}

// SavedOrder returns the order in an agent's state file, or nil.
func SavedOrder(stateFile []byte) *pb.Order {
	var s state
	_ = json.Unmarshal(stateFile, &s) // the agent would not start on such a file
	return s.Order()
}

func (a *Agent) saveState() error {
	data, err := json.Marshal(a.state)
	if err != nil || bytes.Equal(data, a.saved) || a.state.Signed == "" && a.saved == nil {
		return err
	}
	if err = writeFile(a.StateFile(), data, 0o600); err == nil {
		a.saved = data
	}
	return err
}

func (a *Agent) takeOrder(configMap *corev1.ConfigMap) {
	signed, present := configMap.Data[orders.Key]
	if !present {
		return
	}
	bundle, _ := pki.ParseBundle(pki.BundleIn(configMap, signing.BundleKey))
	switch err := a.offer(signed, bundle); {
	case errors.Is(err, orders.ErrOlder) && a.isLate(configMap):
	case err != nil:
		a.note(taskOrder, fmt.Errorf("ignored the order in ConfigMap %s, since %w", configMap.Name, err))
	default:
		a.note(taskOrder, nil)
	}
	if version, err := strconv.ParseUint(configMap.ResourceVersion, 10, 64); err == nil {
		a.newest = max(a.newest, version)
	}
}

// isLate tells a version that the agent's own read has overtaken from a replay. It only decides what is reported.
func (a *Agent) isLate(configMap *corev1.ConfigMap) bool {
	version, err := strconv.ParseUint(configMap.ResourceVersion, 10, 64)
	return err == nil && version < a.newest
}

func (a *Agent) offer(signed string, with trust.Certs) error {
	before := a.state.Follower
	err := a.state.Offer(signed, with)
	if a.state.Key != before.Key {
		a.Log.Info().Str("key", a.state.Key).Str("cluster", a.state.Cluster).Msg("following this key's orders from now on")
	}
	return err
}

// takeOrderFile takes an order that a person has put on the node. The file may stay there.
func (a *Agent) takeOrderFile() error {
	text, err := orderLimit.ReadFile(a.OrderFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	before := a.state.Signed
	switch err := a.offer(orders.SplitFile(string(text))); {
	case errors.Is(err, orders.ErrOlder) && a.orderFile != string(text):
		a.Log.Info().Str("file", a.OrderFile()).Msg("ignored the order, since " + err.Error())
	case err != nil && !errors.Is(err, orders.ErrOlder):
		return fmt.Errorf("ignored %s, since %w", a.OrderFile(), err)
	case a.state.Signed != before:
		a.Log.Info().Str("file", a.OrderFile()).Msg("took the order")
	}
	a.orderFile = string(text)
	return nil
}

func (a *Agent) endSessions() {
	ids := a.state.Requests(a.id())
	// Purser asks a named agent only once the replica refuses. An order for all agents comes with the new CAs.
	forAll := len(a.state.Requests("")) > 0
	if len(ids) == 0 || a.cannotEnd != nil || forAll && time.Since(a.wroteAt) < reloadTime {
		return
	}
	if wait := a.state.Pace.wait(time.Now()); wait > 0 {
		a.mayClose = time.After(wait)
		return
	}
	closed, err := sockets.Destroy(a.APIServerPort)
	a.state.Pace.noteClosing(time.Now())
	if a.note(taskSessions, err); err == nil {
		a.state.NoteEnded(ids)
		a.note(taskWrite, a.saveState())
		a.Log.Info().Uint16("port", a.APIServerPort).Int("connections", closed).Msg("ended the API server's sessions")
	}
}
