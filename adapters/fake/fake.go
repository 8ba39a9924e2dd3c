// Package fake is the world in memory, for machine tests: a namespace, the API server
// replicas that trust its total bundle, and an AWS organisation. It uses no network, starts no
// goroutine, and is not safe for concurrent use. The purser binary never links it.
package fake

import (
	"crypto"
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// Call is one call from Purser to the outside world.
type Call struct {
	// Cluster is empty for a call to the log.
	Cluster string
	// Name is a verb and its object, such as "update Secret a", "probe b:6443" or "append to the log".
	Name string
	// Write says that the call changes something.
	Write bool
}

// Fault is a failure to inject into a call.
type Fault int

// The faults.
const (
	// None lets the call through.
	None Fault = iota
	// Lost fails the call before it has any effect.
	Lost
	// DoneButFailed lets the call take effect, and loses its reply.
	DoneButFailed
)

var errInjected = errors.New("injected fault")

// Env is what a fake takes from its test.
type Env struct {
	Now func() time.Time
	// Intercept sees each call before it runs. It may change the cluster, as another writer would.
	Intercept func(Call) Fault
}

// Do runs a call with the fault that Intercept chooses.
func (e Env) Do(call Call, run func() error) error {
	switch e.Intercept(call) {
	case Lost:
		return errInjected
	case DoneButFailed:
		_ = run() // its reply is lost, whatever it was
		return errInjected
	case None:
	}
	return run()
}

// NewEntropy returns keys and serial numbers that depend only on the seed. The keys are always
// Ed25519, whatever type was asked for, since only its signatures are deterministic.
func NewEntropy(seed uint64) pki.Entropy {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	return entropy{rand.NewChaCha8(key)}
}

type entropy struct{ *rand.ChaCha8 }

func (e entropy) NewKey(trust.KeyType) (crypto.Signer, error) {
	seed := make([]byte, ed25519.SeedSize)
	_, err := e.Read(seed)
	return ed25519.NewKeyFromSeed(seed), err
}
