package memory_test

import (
	"testing"

	"github.com/purser/purser/store"
	"github.com/purser/purser/store/memory"
	"github.com/purser/purser/store/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) func() store.Log {
		log := memory.New("test")
		return func() store.Log { return log }
	})
}
