package config

import (
	"github.com/purser/purser/adapters/openid"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// OIDC names the issuer whose ID tokens are accepted.
type OIDC struct {
	Issuer, ClientID, UsernameClaim, GroupsClaim string
	// Scopes are empty for the usual ones that the issuer offers.
	Scopes []string
	// CAFile has no path if the system's CAs sign the issuer's certificate.
	CAFile File
}

var (
	checkWord  = yamlread.Matching(`^[!-~]{1,256}$`, "1 to 256 ASCII characters with no space")
	checkScope = yamlread.Matching(`^[!#-\[\]-~]{1,256}$`, "one scope, such as email")
)

func checkIssuer(s string) string {
	if err := openid.CheckIssuerURL(s); err != nil {
		return err.Error()
	}
	return ""
}

func (p *parser) oidc(v yamlread.Value) error {
	o := &OIDC{UsernameClaim: "email", GroupsClaim: "groups"}
	p.config.GRPC.OIDC = o
	err := v.Mapping(yamlread.Keys{
		"issuer": yamlread.Text(&o.Issuer, checkIssuer), "clientID": yamlread.Text(&o.ClientID, checkWord),
		"usernameClaim": yamlread.Text(&o.UsernameClaim, checkWord), "groupsClaim": yamlread.Text(&o.GroupsClaim, checkWord),
		"scopes": set(&o.Scopes, checkScope), "caFile": p.path(&o.CAFile),
	})
	if err == nil && (o.Issuer == "" || o.ClientID == "") {
		return v.Errorf("issuer and clientID are required")
	}
	return err
}
