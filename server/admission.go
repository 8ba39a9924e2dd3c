package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/rs/zerolog"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/certs"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/ledger"
	"github.com/purser/purser/server/internal/manifests"
	"github.com/purser/purser/server/internal/webhook"
)

// MaxManifestSize is the limit for each file of Validate.
const MaxManifestSize = manifests.MaxFileSize

// Validate is the API's method of that name, with no server. Hive's settings in the environment name
// its three files. An error means that the input or one of those cannot be read.
func Validate(request *pb.ValidateRequest) (*pb.ValidateResponse, error) {
	features, err := (*config.Admission)(nil).Features()
	if err != nil {
		return nil, err
	}
	return manifests.Validate(request, features)
}

// admissionPlan is an admission section whose files have been read. Without the section, it has only the features.
type admissionPlan struct {
	section  *config.Admission
	features admission.Features
	tls      *tls.Config
}

func planAdmission(section *config.Admission, log zerolog.Logger) (plan admissionPlan, err error) {
	plan.section = section
	if plan.features, err = section.Features(); err == nil && section != nil {
		plan.tls, err = certs.TLS(section.Listener, []string{"h2", "http/1.1"}, log)
	}
	return plan, err
}

func (p admissionPlan) rules() string {
	if p.section == nil {
		return ""
	}
	return p.section.Rules.Name()
}

// listen returns what serves the webhook until its context ends.
func (p admissionPlan) listen(l *ledger.Ledger, log zerolog.Logger) (func(context.Context) error, error) {
	if p.section == nil {
		return func(context.Context) error { return nil }, nil
	}
	listener, err := net.Listen("tcp", p.section.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on admission.address: %w", err)
	}
	log.Info().Stringer("address", listener.Addr()).Str("rules", p.rules()).Msg("the webhook listens")
	hook := &webhook.Webhook{Rules: p.section.Rules, Features: p.features, Verified: p.section.ClientCAFile.Path != "", Recorder: webhook.NewRecorder(l, log)}
	return func(ctx context.Context) error { return hook.Serve(ctx, listener, p.tls, log) }, nil
}
