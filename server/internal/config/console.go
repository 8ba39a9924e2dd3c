package config

import (
	"cmp"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	defaultSessionLifetime = 12 * time.Hour
	maxSessionLifetime     = 7 * 24 * time.Hour
)

// Console is the console section.
type Console struct {
	Listener
	// PublicURL has no path, and no slash at its end.
	PublicURL string
	ClientID  string
	// ClientSecretFile has no path for a public client.
	ClientSecretFile File
	SessionLifetime  time.Duration

	at yamlread.Value
}

func (p *parser) console(v yamlread.Value) error {
	c := &Console{SessionLifetime: defaultSessionLifetime, at: v}
	p.config.Console = c
	known := p.listenerKeys(&c.Listener)
	delete(known, "clientCAFile")
	known["publicURL"] = yamlread.Parsed(&c.PublicURL, parseOrigin)
	known["clientID"], known["clientSecretFile"] = yamlread.Text(&c.ClientID, checkWord), p.path(&c.ClientSecretFile)
	known["sessionLifetime"] = yamlread.Duration(&c.SessionLifetime, time.Second, maxSessionLifetime)
	switch err := v.Mapping(known); {
	case err != nil:
		return err
	case c.Address == "" || c.CertFile.Path == "" || c.KeyFile.Path == "":
		return v.Errorf("address, certFile and keyFile are required: there is no mode without TLS")
	case c.PublicURL == "":
		return v.Errorf("publicURL is required: the address that people open, such as https://purser.example.com")
	}
	return nil
}

// parseOrigin returns a URL as a browser writes it in the header Origin.
func parseOrigin(s string) (string, error) {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("must be an https URL, such as https://purser.example.com")
	}
	switch port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16); {
	case err != nil || port == 0:
		return "", errors.New("the port must be from 1 to 65535")
	case u.User != nil || strings.Trim(u.Path, "/") != "" || strings.ContainsAny(s, "?#"):
		return "", errors.New("must have no user, path, query or fragment: the console needs a host of its own")
	case strings.ContainsFunc(u.Host, func(r rune) bool { return r > unicode.MaxASCII }):
		return "", errors.New("must have the host in ASCII, as in the certificate")
	}
	return "https://" + strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(u.Host, ":"), ":443")), nil
}

// checkConsole runs once all documents are read.
func (p *parser) checkConsole() error {
	c, api := p.config.Console, p.config.GRPC
	switch {
	case c == nil:
		return nil
	case api == nil || api.OIDC == nil:
		return c.at.Errorf("grpc.oidc is required, since people log in to the console with OIDC; " +
			"for a console of your own, run purser ui")
	}
	c.ClientID = cmp.Or(c.ClientID, api.OIDC.ClientID)
	return nil
}
