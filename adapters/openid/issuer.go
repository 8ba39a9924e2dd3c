// Package openid talks to an OpenID Connect issuer: it verifies ID tokens, and gets them for a person.
// No error of this package has a token or a client secret.
package openid

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
)

const (
	// keysMaxAge is how long a key counts after the issuer has withdrawn it.
	keysMaxAge = 5 * time.Minute
	// fetchPause keeps tokens with a wrong signature from flooding the issuer.
	fetchPause   = time.Second
	fetchTimeout = 5 * time.Second
)

// ErrUnavailable is matched by an error that says nothing about a token or a login, and may pass.
var ErrUnavailable = errors.New("the OIDC issuer is unavailable")

// Issuer fetches an issuer's endpoints and keys when they are needed, and keeps them while the issuer is down.
type Issuer struct {
	url    string
	client *http.Client

	fetching singleflight.Group
	latest   atomic.Pointer[attempt]
}

// attempt is the latest fetch. known is the last good result, which may be older, or nil.
type attempt struct {
	time  time.Time
	known *published
}

// published is what an issuer says about itself.
type published struct {
	Scopes        []string `json:"scopes_supported"`
	KeysURL       string   `json:"jwks_uri"`
	RevocationURL string   `json:"revocation_endpoint"`
	endpoint      oauth2.Endpoint
	keys          oidc.StaticKeySet
}

// NewIssuer makes no network call. With nil roots, it trusts the system's CAs.
func NewIssuer(url string, roots *x509.CertPool) (*Issuer, error) {
	if err := CheckIssuerURL(url); err != nil {
		return nil, fmt.Errorf("the OIDC issuer %.200q %w", url, err)
	}
	i := &Issuer{url: url, client: newHTTPClient(url, roots)}
	i.latest.Store(&attempt{})
	return i, nil
}

// URL is the issuer's name in its tokens.
func (i *Issuer) URL() string { return i.url }

// Check returns an error if the issuer's endpoints and keys cannot be fetched.
func (i *Issuer) Check(ctx context.Context) error {
	_, err := i.current(ctx)
	return err
}

func (i *Issuer) current(ctx context.Context) (*published, error) {
	latest := i.latest.Load()
	if latest.known != nil && time.Since(latest.time) < keysMaxAge {
		return latest.known, nil
	}
	fresh, err := i.refetch(ctx)
	if err != nil && latest.known != nil {
		return latest.known, nil
	}
	return fresh, err
}

// refetch shares one fetch among concurrent callers.
func (i *Issuer) refetch(ctx context.Context) (*published, error) {
	done := i.fetching.DoChan("", func() (any, error) {
		before := i.latest.Load()
		time.Sleep(fetchPause - time.Since(before.time))
		fetching, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
		defer cancel()
		fresh, err := i.fetch(fetching)
		if err != nil {
			i.latest.Store(&attempt{time.Now(), before.known})
			return nil, i.unavailable(err)
		}
		i.latest.Store(&attempt{time.Now(), fresh})
		return nil, nil
	})
	select {
	case result := <-done:
		return i.latest.Load().known, result.Err
	case <-ctx.Done():
		return nil, i.unavailable(ctx.Err())
	}
}

func (i *Issuer) unavailable(cause error) error {
	return fmt.Errorf("%w at %s: %.400s", ErrUnavailable, i.url, cause.Error())
}

func (i *Issuer) fetch(ctx context.Context) (*published, error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, i.client), i.url)
	if err != nil {
		return nil, err
	}
	p := &published{endpoint: provider.Endpoint()}
	if err := provider.Claims(p); err != nil {
		return nil, err
	}
	// A browser opens this one, so the HTTP client's guard does not see it.
	if p.endpoint.AuthURL != "" && !reachable(i.url, p.endpoint.AuthURL) {
		return nil, errors.New("its authorization_endpoint is not an https URL")
	}
	return p, i.fetchKeys(ctx, p)
}

// fetchKeys stands in for go-oidc's remote key set, which keeps a withdrawn key, and fetches for each wrong signature.
func (i *Issuer) fetchKeys(ctx context.Context, p *published) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.KeysURL, nil)
	if err != nil {
		return err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	var set struct{ Keys []json.RawMessage }
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&set) != nil {
		return fmt.Errorf("its jwks_uri answers %s, with no keys", response.Status)
	}
	for _, raw := range set.Keys {
		// A key of an unknown type must not spoil the others.
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			p.keys.PublicKeys = append(p.keys.PublicKeys, key.Key)
		}
	}
	return nil
}
