package watches

import (
	"context"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/memory"
)

// A signal may come while a long log is verified, and the metrics then still ask for the kubeconfigs.
func TestAServerThatIsStoppedAsItStartsListsItsKubeconfigs(t *testing.T) {
	p, err := projection.Open(t.Context(), memory.New("test"), catalog.All(), time.Now, nil)
	if err != nil {
		t.Fatal(err)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	m := Start(stopped, &Plan{}, controller.New(p, accounts.Env{}, time.Now, zerolog.Nop()), zerolog.Nop())
	if all := m.Kubeconfigs(); len(all) > 0 {
		t.Errorf("an empty plan has %v", all)
	}
	m.Wait()
}
