package openid

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/test/lab"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnIssuerOnTLSCannotLeadOffIt(t *testing.T) {
	plain := lab.StartIssuer()
	defer plain.Stop()
	for _, endpoints := range []string{
		`"jwks_uri": "` + plain.URL + `/keys"`, `"jwks_uri": "SELF/moved"`, `"authorization_endpoint": "file:///page"`,
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				http.Redirect(w, r, plain.URL+"/keys", http.StatusFound)
				return
			}
			_, _ = fmt.Fprint(w, strings.ReplaceAll(`{"issuer": "SELF", `+endpoints+"}", "SELF", "https://"+r.Host))
		}))
		defer server.Close()
		roots := x509.NewCertPool()
		roots.AddCert(server.Certificate())
		err := must(NewIssuer(server.URL, roots)).Check(t.Context())
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "not an https URL") {
			t.Errorf("%s gives %v", endpoints, err)
		}
	}
}

func TestOldKeysCountOnlyWhileTheIssuerIsDown(t *testing.T) {
	served := lab.StartIssuer()
	defer served.Stop()
	issuer, token := must(NewIssuer(served.URL, nil)), served.Token(lab.Person("ann@example.com"))
	must(issuer.verify(t.Context(), token, lab.PublicClient))
	served.RotateKey()
	for _, c := range []struct {
		down bool
		want error
	}{{true, nil}, {false, errSignature}} {
		served.SetDown(c.down)
		issuer.latest.Store(&attempt{time.Now().Add(-keysMaxAge), issuer.latest.Load().known})
		if _, err := issuer.verify(t.Context(), token, lab.PublicClient); !errors.Is(err, c.want) {
			t.Errorf("with the issuer down=%t, a withdrawn key gives %v", c.down, err)
		}
	}
}

func TestAStrayRequestDoesNotEndALoginInTheBrowser(t *testing.T) {
	served := lab.StartIssuer()
	defer served.Stop()
	served.LogInAs(lab.Person("ann@example.com"))
	client := Client{Issuer: must(NewIssuer(served.URL, nil)), ID: lab.PublicClient}
	tokens, err := client.LogInWithBrowser(t.Context(), *must(ParseRedirectURL("http://127.0.0.1:0/back")),
		func(page string) {
			stray := must(url.Parse(page)).Query().Get("redirect_uri") + "?state=other&error=access_denied"
			for _, target := range []string{stray, page} {
				response, err := http.Get(target) //nolint:gosec // both are on loopback
				if err != nil || response.Body.Close() != nil || (response.StatusCode == http.StatusOK) != (target == page) {
					t.Fatalf("%s gives %v, %v", target, response, err)
				}
			}
		})
	if err != nil || tokens.Refresh == "" || tokens.Due() || tokens.Expired() {
		t.Errorf("the login gives %v, or tokens that are not fresh", err)
	}
}
