// Package tlsfiles serves TLS from files that may change.
package tlsfiles

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/server/internal/config"
)

// Source rereads its files at each handshake. That costs less than the handshake, and misses no kind of change.
type Source struct {
	clientAuth tls.ClientAuthType
	files      config.Listener
	protocols  []string
	log        zerolog.Logger

	mu sync.Mutex
	// contents are the files as they were last read, whether or not they were good.
	contents [][]byte
	config   *tls.Config
}

// Open returns a source that reloads changed files, and keeps the old ones while the new ones are broken. clientAuth
// applies if there is a client CA.
func Open(files config.Listener, clientAuth tls.ClientAuthType, protocols []string,
	log zerolog.Logger) (*Source, error) {
	s := &Source{files: files, clientAuth: clientAuth, protocols: protocols, log: log}
	return s, s.load()
}

// Config is for a listener.
func (s *Source) Config() *tls.Config {
	current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.current(), nil }
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: s.protocols, GetConfigForClient: current}
}

// ClientCAs returns the current client CAs, or nil if there is no such file.
func (s *Source) ClientCAs() *x509.CertPool { return s.current().ClientCAs }

func (s *Source) current() *tls.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.config
	if err := s.load(); err != nil {
		s.log.Error().Str("address", s.files.Address).Err(err).
			Msg("the new TLS files are broken, so the old ones stay in use")
	} else if s.config != before {
		s.log.Info().Str("address", s.files.Address).Msg("loaded new TLS files")
	}
	return s.config
}

// load returns an error only once for each state of the files.
func (s *Source) load() error {
	var contents [][]byte
	var unreadable error
	for _, file := range []config.File{s.files.CertFile, s.files.KeyFile, s.files.ClientCAFile} {
		content, err := file.ReadPEM()
		if contents = append(contents, content); err != nil && unreadable == nil {
			unreadable = file.Wrap(err)
		}
	}
	if slices.EqualFunc(contents, s.contents, bytes.Equal) {
		return nil
	}
	if s.contents = contents; unreadable != nil {
		return unreadable
	}
	next, err := s.parse(contents[0], contents[1], contents[2])
	if err == nil {
		s.config = next
	}
	return err
}

var errCutShort = errors.New("a certificate in it is cut short")

func whole(pem []byte) bool {
	return bytes.Count(pem, []byte("-----BEGIN ")) == bytes.Count(pem, []byte("-----END "))
}

func (s *Source) parse(cert, key, clientCA []byte) (*tls.Config, error) {
	pair, err := tls.X509KeyPair(cert, key)
	switch {
	case err != nil:
		return nil, s.files.CertFile.Wrap(fmt.Errorf("it and keyFile are not a certificate and its key, in PEM: %w", err))
	case !whole(cert):
		return nil, s.files.CertFile.Wrap(errCutShort)
	case s.config != nil && time.Now().After(pair.Leaf.NotAfter):
		return nil, s.files.CertFile.Wrap(errors.New("the certificate has expired"))
	}
	next := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: s.protocols, Certificates: []tls.Certificate{pair}}
	if s.files.ClientCAFile.Path == "" {
		return next, nil
	}
	next.ClientAuth, next.ClientCAs = s.clientAuth, x509.NewCertPool()
	switch {
	case !next.ClientCAs.AppendCertsFromPEM(clientCA):
		return nil, s.files.ClientCAFile.Wrap(errors.New("it has no certificate in PEM"))
	case !whole(clientCA):
		return nil, s.files.ClientCAFile.Wrap(errCutShort)
	}
	return next, nil
}
