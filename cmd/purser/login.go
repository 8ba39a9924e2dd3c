package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/adapters/credcache"
	"github.com/purser/purser/adapters/openid"
	pb "github.com/purser/purser/proto/purser/v1"
)

const loginTimeout = 15 * time.Minute

func (c *cli) loginCommands() []*cobra.Command {
	return []*cobra.Command{c.loginCommand(), c.logoutCommand()}
}

type loginFlags struct {
	deviceCode  bool
	redirectURL string
	secretFile  fileFlag
}

func (c *cli) loginCommand() *cobra.Command {
	cmd := command("login", "Log in to a server with OIDC, in a browser or with a device code")
	cmd.Long = `Log in at the OIDC issuer that the server names. Later commands for that server use the login and
refresh it, unless you give them a certificate or a token. The tokens are kept in a file that only
you can read. For the issuer, the CAs of --cacert count besides the system's.`
	cmd.Example = `  export PURSER_SERVER=purser.example.com:7443
  purser login
  purser login --device-code   # on a machine with no browser`
	var f loginFlags
	cmd.Flags().BoolVar(&f.deviceCode, "device-code", false, "confirm a code on any device, and open no browser here")
	cmd.Flags().StringVar(&f.redirectURL, "redirect-url", "http://127.0.0.1:0/callback",
		"where to wait for the browser; port 0 is any free port")
	cmd.Flags().Var(&f.secretFile, "client-secret-file", "the OIDC client's secret, if the issuer requires one")
	cmd.MarkFlagsMutuallyExclusive("device-code", "redirect-url")
	return action(cmd, func(ctx context.Context, _ []string) error { return c.logIn(ctx, f) })
}

// loginTarget returns the server of a login or a logout, and the PEM of --cacert.
func (c *cli) loginTarget() (address string, ca []byte, err error) {
	if address, err = c.serverAddress(); err != nil {
		return "", nil, err
	}
	switch {
	case strings.HasPrefix(address, "unix://"):
		return "", nil, badInputf("a login is for a server on TCP, and the socket needs none: give --server host:port")
	case c.remote.hasIdentity():
		return "", nil, badInputf("--cert, --key and --token-file take the place of a login: leave them out")
	}
	if err := checkTCPAddress(address); err != nil {
		return "", nil, err
	}
	files, _ := c.remote.withEnvironment() // only the CA counts here
	if ca, err = files.readCA(); err != nil {
		return "", nil, badInput(err)
	}
	return address, ca, nil
}

func (c *cli) logIn(ctx context.Context, f loginFlags) error {
	redirect, err := openid.ParseRedirectURL(f.redirectURL)
	if err != nil {
		return badInputf("--redirect-url %v", err)
	}
	address, ca, err := c.loginTarget()
	if err != nil {
		return err
	}
	login := &credcache.Login{}
	if login.ClientSecret, err = f.readSecret(); err != nil {
		return badInput(err)
	}
	slot, err := loginSlot(address)
	if err != nil {
		return fmt.Errorf("there is no place for the login: %w; set XDG_CACHE_HOME", err)
	}
	hint, err := c.askWhereToLogIn(ctx, address, ca)
	if err != nil {
		return err
	}
	login.Issuer, login.ClientID = hint.GetIssuer(), hint.GetClientId()
	client, err := issuerClient(login, ca)
	if err != nil {
		return err
	}
	client.Scopes = hint.GetScopes()
	progress(fmt.Sprintf("Logging in to %s at the issuer %s, as the client %q.", address, login.Issuer, login.ClientID))
	if login.Tokens, err = f.getTokens(ctx, client, *redirect); err != nil {
		return err
	}

	// A login that the server refuses must not replace one that works.
	identity, err := c.dialRemote(ctx, address, caller{ca: ca, token: bearer(func() *string { return &login.Tokens.ID })})
	defer c.conn.close()
	if err != nil {
		return fmt.Errorf("the issuer has logged you in, but not the server: %s",
			strings.TrimSuffix(status.Convert(err).Message(), ": run purser login"))
	}
	if err := saveLogin(ctx, slot, login); err != nil {
		return fmt.Errorf("cannot save the login: %w", err)
	}
	c.warnOfLimits(login)
	return printOne(c.format, identity, showIdentity)
}

func (f loginFlags) readSecret() (string, error) {
	if f.secretFile == "" {
		return "", nil
	}
	data, err := readCredential("--client-secret-file", f.secretFile)
	secret := strings.TrimSpace(string(data))
	if err == nil && (secret == "" || strings.ContainsFunc(secret, unicode.IsControl)) {
		err = errors.New("the file of --client-secret-file must hold the client's secret, on one line")
	}
	return secret, err
}

// askWhereToLogIn calls with no identity, and reads the refusal.
func (c *cli) askWhereToLogIn(ctx context.Context, address string, ca []byte) (*pb.LoginHint, error) {
	_, err := c.dialRemote(ctx, address, caller{ca: ca})
	c.conn.close()
	for _, detail := range status.Convert(err).Details() {
		if hint, ok := detail.(*pb.LoginHint); ok {
			return hint, nil
		}
	}
	if err == nil || status.Code(err) == codes.Unauthenticated {
		return nil, fmt.Errorf("%s has no OIDC login: give each command --cert and --key, or --token-file; "+
			"or have an admin set grpc.oidc", address)
	}
	return nil, err
}

func (f loginFlags) getTokens(ctx context.Context, client openid.Client,
	redirect url.URL) (t openid.Tokens, err error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if f.deviceCode {
		t, err = client.LogInWithDeviceCode(ctx, func(page, code string) {
			progress("Open this page on any device, and confirm the code " + code + ":")
			progress("  " + page)
		})
	} else {
		t, err = client.LogInWithBrowser(ctx, redirect, func(page string) {
			progress("If no browser opens, open this page on this machine, or run purser login --device-code:")
			progress("  " + page)
			browser.Stdout, browser.Stderr = io.Discard, io.Discard
			go func() { _ = browser.OpenURL(page) }() // it may not return until the browser is closed
		})
	}
	switch {
	case err == nil:
		return t, nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return t, fmt.Errorf("the login was not finished within %.0f minutes", loginTimeout.Minutes())
	case ctx.Err() != nil:
		return t, errors.New("the login was interrupted")
	case errors.Is(err, openid.ErrClientRefused):
		return t, fmt.Errorf("%w: it must be a public client that may log in this way, or give its --client-secret-file", err)
	}
	return t, fmt.Errorf("the login has failed: %w", err)
}

func saveLogin(ctx context.Context, slot credcache.LoginSlot, login *credcache.Login) error {
	unlock, err := slot.Lock(ctx)
	if err != nil {
		return err
	}
	return errors.Join(slot.Save(login), unlock())
}

func (c *cli) warnOfLimits(login *credcache.Login) {
	if login.Tokens.Refresh == "" {
		progress("warning: the issuer gave no refresh token, so this login ends at " +
			login.Tokens.Expiry.Format(time.RFC3339))
	}
	if files, _ := c.remote.withEnvironment(); files.hasIdentity() {
		progress("warning: commands use $PURSER_CERT or $PURSER_TOKEN_FILE, not this login, until you unset them")
	}
}
