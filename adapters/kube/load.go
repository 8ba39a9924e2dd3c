package kube

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode"

	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/setup/kubeconfig"
)

// loaded is a kubeconfig with the contents of the files that it names. client-go
// would read those again by itself, minutes late and without checking them.
type loaded struct {
	origin   string
	config   *rest.Config
	expiries []expiry
}

// digests has a hash of each file's contents, which detects every kind of change: in place, by rename or by symlink.
type digests map[string][sha256.Size]byte

// digest is zero for a file that cannot be read, and for a pipe, which can be read only once.
func digest(path string) (sum [sha256.Size]byte) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return sum
	}
	if data, err := kubeconfig.Limit.ReadFile(path); err == nil {
		sum = sha256.Sum256(data)
	}
	return sum
}

func (d digests) changed() bool {
	for path, sum := range d {
		if digest(path) != sum {
			return true
		}
	}
	return false
}

// read hashes a file before reading it, so that the next poll detects a change in between.
func (d digests) read(path string) ([]byte, error) {
	d[path] = digest(path)
	data, err := input.Credential.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

const podOrigin = "the pod's service account"

var urlPassword = regexp.MustCompile(`//[^/\s]*@`)

// withoutPassword drops the user and password of a URL that client-go quotes, and the chain that still has them.
func withoutPassword(err error) error {
	return errors.New(urlPassword.ReplaceAllLiteralString(err.Error(), "//"))
}

// load reads the current context of a kubeconfig file or, with no path, the pod's service account.
// It returns the digests of the files that it has read, even after an error.
func load(path string) (*loaded, digests, error) {
	l, files := &loaded{origin: podOrigin}, digests{}
	if path != "" {
		l.origin, files[path] = "kubeconfig "+path, digest(path)
	}
	var err error
	if l.config, err = loadKubeconfig(path); err != nil {
		return nil, files, withoutPassword(err)
	}
	l.config = tuned(l.config)
	for _, read := range []func(digests) error{l.readCA, l.readClientCert, l.readToken} {
		if err := read(files); err != nil {
			return nil, files, fmt.Errorf("%s: %w", l.origin, err)
		}
	}
	return l, files, nil
}

// inline moves a PEM file's contents into data.
func inline(files digests, path *string, data *[]byte, key string) (err error) {
	name := key + "-data"
	if len(*data) == 0 {
		if *path == "" {
			return nil
		}
		if *data, err = files.read(*path); err != nil {
			return fmt.Errorf("cannot read the %s file: %w", key, err)
		}
		name = fmt.Sprintf("the %s file %s", key, *path)
	}
	*path = ""
	switch blocks := bytes.Count(*data, []byte("-----BEGIN ")); {
	case blocks == 0:
		return fmt.Errorf("%s has nothing in PEM", name)
	case blocks != bytes.Count(*data, []byte("-----END ")):
		return fmt.Errorf("%s is cut short", name)
	}
	return nil
}

func (l *loaded) readCA(files digests) error {
	c := l.config
	if err := inline(files, &c.CAFile, &c.CAData, "certificate-authority"); err != nil || len(c.CAData) == 0 {
		return err
	}
	if certs, _ := pki.ParseBundle(string(c.CAData)); len(certs) == 0 {
		return errors.New("the certificate authority has no certificate that can be read")
	}
	return nil
}

func (l *loaded) readClientCert(files digests) error {
	c := l.config
	file := c.CertFile
	if err := inline(files, &c.CertFile, &c.CertData, "client-certificate"); err != nil || len(c.CertData) == 0 {
		return err
	}
	if err := inline(files, &c.KeyFile, &c.KeyData, "client-key"); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(c.CertData, c.KeyData)
	if err != nil {
		return errors.New("client-certificate and client-key are not a certificate and its key")
	}
	l.expiries = append(l.expiries, l.expiryOf("client certificate", file, pair.Leaf.NotBefore, pair.Leaf.NotAfter))
	return nil
}

func (l *loaded) readToken(files digests) error {
	c := l.config
	file := c.BearerTokenFile
	if c.BearerTokenFile = ""; file != "" {
		// As in client-go, an inline token is the fallback while tokenFile is missing.
		if data, err := files.read(file); err == nil {
			c.BearerToken = string(data)
		}
		c.BearerToken = strings.TrimSpace(c.BearerToken)
		if c.BearerToken == "" || strings.ContainsFunc(c.BearerToken, unicode.IsControl) {
			return fmt.Errorf("the token file %s must hold one token", file)
		}
	}
	if e, ok := l.tokenExpiry(c.BearerToken, file, time.Now()); ok {
		l.expiries = append(l.expiries, e)
	}
	return nil
}

// sameConnection reports whether two kubeconfigs differ in nothing but their tokens.
func (l *loaded) sameConnection(other *loaded) bool {
	type connection struct {
		config   rest.Config
		proxy    string
		hasToken bool
	}
	of := func(config *rest.Config) connection {
		c := connection{config: *config, hasToken: config.BearerToken != ""}
		if config.Proxy != nil { // funcs are never equal, so compare the proxy-url, which ignores the request
			proxy, _ := config.Proxy(nil)
			c.proxy = proxy.String()
		}
		c.config.Proxy, c.config.BearerToken = nil, ""
		return c
	}
	return reflect.DeepEqual(of(l.config), of(other.config))
}

func (l *loaded) same(other *loaded) bool {
	return l.config.BearerToken == other.config.BearerToken && l.sameConnection(other)
}

// connect makes no call, so it succeeds for a cluster that is down.
func (l *loaded) connect() (*Client, error) {
	config, token := rest.CopyConfig(l.config), newBearer(l.config.BearerToken)
	config.Wrap(token.wrap)
	c, err := newClient(config, l.origin, token)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.origin, withoutPassword(err))
	}
	return c, nil
}
