package server

import (
	"context"
	"crypto/x509"
	"errors"

	"github.com/purser/purser/adapters/openid"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/transport/httpserver"
	"github.com/purser/purser/server/internal/transport/interceptor"
)

// planOIDC returns nil if the config has no grpc.oidc.
func (s *service) planOIDC(section *config.OIDC) (*interceptor.OIDC, error) {
	if section == nil {
		return nil, nil
	}
	var roots *x509.CertPool
	if section.CAFile.Path != "" {
		pem, err := section.CAFile.ReadPEM()
		if err != nil {
			return nil, section.CAFile.Wrap(err)
		}
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(pem) {
			return nil, section.CAFile.Wrap(errors.New("it has no certificate in PEM"))
		}
	}
	issuer, err := openid.NewIssuer(section.Issuer, roots)
	return &interceptor.OIDC{Scopes: section.Scopes, Log: httpserver.Sampled(s.Log), Verifier: openid.Verifier{
		Issuer: issuer, ClientID: section.ClientID, UsernameClaim: section.UsernameClaim, GroupsClaim: section.GroupsClaim,
	}}, err
}

// checkIssuer shows a wrong issuer in the log before anyone tries to log in.
func (s *service) checkIssuer(ctx context.Context) {
	if s.remote == nil || s.remote.OIDC == nil {
		return
	}
	if err := s.remote.OIDC.Verifier.Issuer.Check(ctx); err != nil && ctx.Err() == nil {
		s.Log.Warn().Err(err).Msg("nobody can log in until the OIDC issuer answers")
	}
}
