package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// The issuer's two clients.
const (
	// PublicClient has no secret. It is the command line's.
	PublicClient = "purser"
	// ConsoleClient needs Issuer.Secret.
	ConsoleClient = "purser-console"
)

// Claims are those of an ID token. A nil value takes a claim out.
type Claims map[string]any

// Issuer is a strict OIDC issuer on loopback, which logs a person in without asking. It requires PKCE, rotates refresh
// tokens, and ends a login whose refresh token is used twice.
type Issuer struct {
	URL string
	// Secret belongs in the file that ConsoleConfig names.
	Secret string
	server *httptest.Server

	mu        sync.Mutex
	key       jose.JSONWebKey
	next      Claims
	lifetime  time.Duration
	down      bool
	codes     map[string]*issuedLogin
	logins    map[string]*issuedLogin // by each refresh token that they have had
	secrets   []string
	refreshes int
}

type issuedLogin struct {
	request url.Values
	// person is nil while a device code is not confirmed.
	person  Claims
	refresh string
}

// StartIssuer serves plain HTTP. Until LogInAs is called, it denies each login.
func StartIssuer() *Issuer {
	i := newIssuer()
	i.server.Start()
	i.URL = i.server.URL
	return i
}

// StartTLSIssuer is StartIssuer with a serving certificate.
func StartTLSIssuer(serving Pair) (*Issuer, error) {
	cert, err := tls.X509KeyPair(serving.Cert, serving.Key)
	if err != nil {
		return nil, err
	}
	i := newIssuer()
	i.server.TLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{cert}}
	i.server.StartTLS()
	i.URL = i.server.URL
	return i, nil
}

func newIssuer() *Issuer {
	i := &Issuer{Secret: rand.Text(), lifetime: time.Hour, codes: map[string]*issuedLogin{},
		logins: map[string]*issuedLogin{}}
	i.RotateKey()
	i.server = httptest.NewUnstartedServer(http.HandlerFunc(i.serve))
	return i
}

// Stop ends the issuer.
func (i *Issuer) Stop() { i.server.Close() }

// Config is a key of the grpc section, in YAML's flow style.
func (i *Issuer) Config() string {
	return fmt.Sprintf("oidc: {issuer: %q, clientID: %s}", i.URL, PublicClient)
}

// ConsoleConfig is a console section for https://ADDRESS. It names the files tls.crt, tls.key and oidc.secret.
func (i *Issuer) ConsoleConfig(address string) string {
	return fmt.Sprintf("console: {address: %q, publicURL: %q, certFile: tls.crt, keyFile: tls.key, "+
		"clientID: %s, clientSecretFile: oidc.secret}\n", address, "https://"+address, ConsoleClient)
}

// Person returns the claims of the user oidc:EMAIL, whose groups are oidc:GROUP.
func Person(email string, groups ...string) Claims {
	return Claims{"sub": "id-of-" + email, "email": email, "email_verified": true, "groups": groups}
}

// With returns a copy that has one claim changed.
func (c Claims) With(name string, value any) Claims {
	changed := maps.Clone(c)
	changed[name] = value
	return changed
}

func (i *Issuer) locked(do func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	do()
}

// LogInAs chooses who logs in from now on. With nil, each login is denied.
func (i *Issuer) LogInAs(person Claims) { i.locked(func() { i.next = person }) }

// SetLifetime applies to the ID tokens from now on. The default is an hour.
func (i *Issuer) SetLifetime(d time.Duration) { i.locked(func() { i.lifetime = d }) }

// SetDown makes each request fail, or work again.
func (i *Issuer) SetDown(down bool) { i.locked(func() { i.down = down }) }

// EndLogins makes all refresh tokens invalid.
func (i *Issuer) EndLogins() { i.locked(func() { clear(i.logins) }) }

// RotateKey replaces the signing key, and withdraws the old one.
func (i *Issuer) RotateKey() {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the system's randomness does not fail
	i.locked(func() { i.key = jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: "ES256", Use: "sig"} })
}

// Refreshes counts the refresh tokens that were redeemed.
func (i *Issuer) Refreshes() (n int) {
	i.locked(func() { n = i.refreshes })
	return n
}

// Logins counts the logins that can still be refreshed.
func (i *Issuer) Logins() (n int) {
	i.locked(func() {
		for token, login := range i.logins {
			if login.refresh == token {
				n++
			}
		}
	})
	return n
}

// Leaks reports whether a text has the client secret, or a token of this issuer.
func (i *Issuer) Leaks(text string) (leaks bool) {
	has := func(secret string) bool { return strings.Contains(text, secret) }
	i.locked(func() { leaks = has(i.Secret) || slices.ContainsFunc(i.secrets, has) })
	return leaks
}

// Token mints an ID token for PublicClient. The person's claims override the issuer's own, such as aud and exp.
func (i *Issuer) Token(person Claims) (token string) {
	i.locked(func() { token = i.mint(PublicClient, "", person) })
	return token
}

func (i *Issuer) mint(client, nonce string, person Claims) string {
	now := time.Now()
	claims := Claims{"iss": i.URL, "aud": client, "iat": now.Unix(), "exp": now.Add(i.lifetime).Unix(), "nonce": nonce}
	maps.Copy(claims, person)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil || value == "" })
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key}, nil) // the key fits
	token, err := jwt.Signed(signer).Claims(map[string]any(claims)).Serialize()
	if err != nil {
		panic(err) // a test's claim is not JSON
	}
	i.secrets = append(i.secrets, token)
	return token
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	err := r.ParseForm()
	i.mu.Lock()
	defer i.mu.Unlock()
	var answer any
	switch {
	case i.down || err != nil:
		http.Error(w, "down", http.StatusServiceUnavailable)
		return
	case r.URL.Path == "/authorize":
		i.authorize(w, r)
		return
	case r.URL.Path == "/.well-known/openid-configuration":
		answer = Claims{
			"issuer": i.URL, "authorization_endpoint": i.URL + "/authorize", "token_endpoint": i.URL + "/token",
			"device_authorization_endpoint": i.URL + "/device", "revocation_endpoint": i.URL + "/revoke",
			"jwks_uri": i.URL + "/keys", "scopes_supported": []string{"openid", "email", "profile", "groups", "offline_access"},
		}
	case r.URL.Path == "/keys":
		answer = jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Public()}}
	case r.URL.Path == "/confirm" && i.codes["device-"+r.Form.Get("code")] != nil:
		i.codes["device-"+r.Form.Get("code")].person = i.next
	default:
		answer, err = i.serveClient(r)
	}
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		// Some issuers quote the request, so a client must not pass the description on.
		answer = Claims{"error": err.Error(), "error_description": r.Form.Encode()}
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = json.NewEncoder(w).Encode(answer) // the client has left
}

func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	back := url.Values{"state": {r.Form.Get("state")}}
	switch {
	case r.Form.Get("code_challenge_method") != "S256" || r.Form.Get("state") == "" || r.Form.Get("nonce") == "":
		back.Set("error", "invalid_request")
	case i.next == nil:
		back.Set("error", "access_denied")
	default:
		back.Set("code", rand.Text())
		i.codes[back.Get("code")] = &issuedLogin{request: r.Form, person: i.next}
	}
	w.Header().Set("Location", r.Form.Get("redirect_uri")+"?"+back.Encode())
	w.WriteHeader(http.StatusFound)
}

var errInvalidGrant = errors.New("invalid_grant")

// serveClient answers the endpoints that need a client's credentials. An error is an OAuth error code.
func (i *Issuer) serveClient(r *http.Request) (Claims, error) {
	client, secret, basic := r.BasicAuth()
	if !basic {
		client, secret = r.Form.Get("client_id"), r.Form.Get("client_secret")
	}
	if (client != PublicClient || secret != "") && (client != ConsoleClient || secret != i.Secret) {
		return nil, errors.New("invalid_client")
	}
	switch {
	case r.URL.Path == "/device":
		code := rand.Text()[:8]
		i.codes["device-"+code] = &issuedLogin{request: r.Form}
		return Claims{
			"device_code": "device-" + code, "user_code": code, "interval": 1, "expires_in": 600,
			"verification_uri": i.URL + "/confirm", "verification_uri_complete": i.URL + "/confirm?code=" + code,
		}, nil
	case r.URL.Path == "/revoke":
		if login := i.logins[r.Form.Get("token")]; login != nil && login.refresh == r.Form.Get("token") {
			login.refresh = ""
		}
		return nil, nil
	case r.URL.Path != "/token":
		return nil, errors.New("invalid_request")
	case r.Form.Get("grant_type") == "refresh_token":
		return i.redeemRefreshToken(client, r.Form.Get("refresh_token"))
	}
	return i.redeemCode(client, r.Form)
}

func (i *Issuer) redeemCode(client string, form url.Values) (Claims, error) {
	code := form.Get("code") + form.Get("device_code")
	login, challenge := i.codes[code], sha256.Sum256([]byte(form.Get("code_verifier")))
	switch {
	case login == nil || login.request.Get("client_id") != client ||
		login.request.Get("redirect_uri") != form.Get("redirect_uri") ||
		login.request.Get("code_challenge") != base64.RawURLEncoding.EncodeToString(challenge[:]):
		return nil, errInvalidGrant
	case login.person == nil:
		return nil, errors.New("authorization_pending")
	}
	delete(i.codes, code)
	return i.tokens(login, login.request.Get("nonce")), nil
}

func (i *Issuer) redeemRefreshToken(client, token string) (Claims, error) {
	login := i.logins[token]
	switch {
	case login == nil || login.request.Get("client_id") != client:
		return nil, errInvalidGrant
	case login.refresh != token:
		login.refresh = ""
		return nil, errInvalidGrant
	}
	i.refreshes++
	return i.tokens(login, ""), nil
}

func (i *Issuer) tokens(login *issuedLogin, nonce string) Claims {
	answer := Claims{
		"token_type": "Bearer", "access_token": rand.Text(),
		"id_token": i.mint(login.request.Get("client_id"), nonce, login.person),
	}
	if slices.Contains(strings.Fields(login.request.Get("scope")), "offline_access") {
		login.refresh = rand.Text()
		answer["refresh_token"], i.logins[login.refresh] = login.refresh, login
		i.secrets = append(i.secrets, login.refresh)
	}
	return answer
}
