package server

import (
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/notify"
)

// notifications holds the receivers of the config.
type notifications struct {
	receivers []notify.Receiver
	// service is nil until the event log is open.
	service *notify.Service
}

// planNotifications reads the receivers' files, at the start and at each reload. apply puts them into force.
func (s *service) planNotifications(cfg *config.Config) (apply func(), err error) {
	var receivers []notify.Receiver
	for _, r := range cfg.Notifications {
		endpoint, err := r.Endpoint()
		if err != nil {
			return nil, err
		}
		receivers = append(receivers, notify.Receiver{
			Name: r.Name, Endpoint: endpoint, Types: r.Types, Clusters: r.Clusters, StallAfter: r.StallAfter,
		})
	}
	return func() {
		if s.notifications.receivers = receivers; s.notifications.service != nil {
			s.notifications.service.Set(receivers)
		}
	}, nil
}

// startNotifications must come before anything appends, since a new receiver starts at the log's present end.
func (s *service) startNotifications(c *controller.Controller) {
	var consoleURL string
	if s.config.Console != nil {
		consoleURL = s.config.Console.PublicURL
	}
	s.notifications.service = notify.New(c.Projection, c.Fleet, consoleURL, s.Log)
	s.notifications.service.Set(s.notifications.receivers)
}
