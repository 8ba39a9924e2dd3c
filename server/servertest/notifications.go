package servertest

import (
	"context"
	"fmt"
	"net/http"

	"github.com/rs/zerolog"

	"github.com/purser/purser/adapters/hook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/notify"
)

// receiver stands in for the URL of the config's receiver with this name.
type receiver struct {
	h    *Harness
	name string
}

func (r receiver) Post(_ context.Context, id string, n *pb.Notification) *hook.Failure {
	if r.h.Receive == nil {
		return nil
	}
	status := r.h.Receive(r.name, id, n)
	if status == http.StatusOK {
		return nil
	}
	return &hook.Failure{Cause: fmt.Sprint("it answers ", status), Refused: status == http.StatusBadRequest}
}

func (h *Harness) startNotifications() (err error) {
	var receivers []notify.Receiver
	for _, r := range h.config.Notifications {
		receivers = append(receivers, notify.Receiver{
			Name: r.Name, Endpoint: receiver{h, r.Name}, Types: r.Types, Clusters: r.Clusters, StallAfter: r.StallAfter,
		})
	}
	service := notify.New(h.controller.Projection, h.controller.Fleet, "", zerolog.Nop())
	service.Set(receivers)
	h.notifier, err = service.Stepper(h.log.term(), h.now)
	return err
}

// Notify sends each of the config's receivers its next notification, if one is due. It returns false if there was
// nothing to do. Step and Run send none.
func (h *Harness) Notify() bool { return h.notifier.Step(h.log.term(), h.now) }
