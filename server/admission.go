package server

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/rs/zerolog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/coalesce"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/files/manifests"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/server/internal/transport/httpserver"
	"github.com/purser/purser/server/internal/transport/metrics"
	"github.com/purser/purser/server/internal/transport/tlsfiles"
	"github.com/purser/purser/server/internal/transport/webhook"
)

// ManifestLimit is the limit for each file of Validate.
var ManifestLimit = manifests.Limit

// MentionsClusterDeployment reports whether a text seems to have one, in whatever language.
func MentionsClusterDeployment(text string) bool { return manifests.Mentions(text) }

// Validate runs the API's Validate method with no server. Hive's environment variables name its three feature files.
// An error means that the input or one of those files cannot be read.
func Validate(request *pb.ValidateRequest) (*pb.ValidateResponse, error) {
	features, err := (*config.Admission)(nil).Features()
	if err != nil {
		return nil, err
	}
	return manifests.Validate(request, features)
}

// admissionPlan is an admission section with its files loaded. Without the section, it has only the features.
type admissionPlan struct {
	section *config.Admission
	// rules is the name of the section's rule set.
	rules    string
	features *features
	certs    *tlsfiles.Source
}

func planAdmission(section *config.Admission, log zerolog.Logger) (plan admissionPlan, err error) {
	plan.section = section
	if plan.features, err = openFeatures(section, log); err == nil && section != nil {
		plan.rules = section.Rules.Name()
		plan.certs, err = tlsfiles.Open(section.Listener, tls.VerifyClientCertIfGiven, []string{"h2", "http/1.1"}, log)
	}
	return plan, err
}

func (p admissionPlan) serve(ctx context.Context, listener net.Listener, l *projection.Projection, m *metrics.Metrics,
	log zerolog.Logger) error {
	log.Info().Stringer("address", listener.Addr()).Str("rules", p.rules).Bool("enforce", !p.section.RecordOnly).
		Msg("the webhook listens")
	hook := &webhook.Webhook{
		Rules: p.section.Rules, Features: p.features.current, RecordOnly: p.section.RecordOnly,
		Verified: p.section.ClientCAFile.Path != "",
		Recorder: coalesce.NewRecorder(coalesce.Admission, l, httpserver.Sampled(log)), Count: m.CountVerdict,
	}
	return hook.Serve(ctx, listener, p.certs.Config(), log)
}
