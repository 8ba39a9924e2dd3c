package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/adapters/input"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	greetingTimeout = 10 * time.Second
	maxTokenLength  = 32 << 10
	// These keep a command that makes many calls under the server's default rate limit.
	callsPerSecond, callsAtOnce = 400, 1000
	// pingEvery ends a stream whose server has vanished, so that the command can reconnect.
	pingEvery = 15 * time.Second
)

// remoteFiles name the CA and the credentials for a server on TCP.
type remoteFiles struct{ ca, cert, key, token fileFlag }

func (f *remoteFiles) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.Var(&f.ca, "cacert", "the CA of a server on TCP (default: $PURSER_CACERT, else the system's CAs)")
	flags.Var(&f.cert, "cert", "your client certificate, for a server on TCP (default: $PURSER_CERT)")
	flags.Var(&f.key, "key", "the key of --cert (default: $PURSER_KEY)")
	flags.Var(&f.token, "token-file", "your Kubernetes token or ID token, instead of --cert (default: $PURSER_TOKEN_FILE)")
}

func (f remoteFiles) hasIdentity() bool { return f.cert+f.key+f.token != "" }

var errNoIdentity = errors.New(
	"a server on TCP must know who you are: run purser login, or give --cert and --key, or --token-file")

// withEnvironment takes an identity from the environment only where the flags give none.
func (f remoteFiles) withEnvironment() (remoteFiles, error) {
	from := func(name string) fileFlag { return fileFlag(os.Getenv(name)) }
	f.ca = cmp.Or(f.ca, from("PURSER_CACERT"))
	if !f.hasIdentity() {
		f.cert, f.key, f.token = from("PURSER_CERT"), from("PURSER_KEY"), from("PURSER_TOKEN_FILE")
	}
	switch {
	case f.token != "" && f.cert+f.key != "":
		return f, errors.New("give --cert and --key, or --token-file, but not both: a caller has one identity")
	case (f.cert == "") != (f.key == ""):
		return f, errors.New("a server on TCP must know who you are: give both --cert and --key")
	}
	return f, nil
}

// readCredential keeps the file name out of errors, since the user may have pasted a secret as the name.
func readCredential(flag string, name fileFlag) ([]byte, error) {
	file, err := openInput(string(name))
	if err != nil {
		return nil, fmt.Errorf("cannot read the file of %s: %w", flag, errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	data, err := input.Credential.Read("the file of "+flag, decoded)
	switch {
	case input.PastLimit(err):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("cannot read the file of %s: %w", flag, cmp.Or(errors.Unwrap(err), err))
	}
	return bytes.ReplaceAll(data, []byte("\uFEFF"), nil), nil
}

// renewable reads a credential now and at each use, since its files may be renewed. It keeps the last good value.
func renewable[T any](read func() (*T, error), names ...fileFlag) (func() *T, error) {
	var latest atomic.Pointer[T]
	first, err := read()
	latest.Store(first)
	for _, name := range names {
		if info, statErr := os.Stat(string(name)); name == "-" || statErr != nil || !info.Mode().IsRegular() {
			return latest.Load, err // a pipe can be read only once
		}
	}
	return func() *T {
		if next, err := read(); err == nil {
			latest.Store(next)
		}
		return latest.Load()
	}, err
}

func (f remoteFiles) readPair() (*tls.Certificate, error) {
	cert, err := readCredential("--cert", f.cert)
	key := cert
	if err == nil && f.key != f.cert {
		key, err = readCredential("--key", f.key)
	}
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("--cert and --key must be a certificate and its key, in PEM and with no passphrase: %w", err)
	}
	return &pair, nil
}

var oneToken = regexp.MustCompile(`^[!-~]+$`)

func (f remoteFiles) readToken() (*string, error) {
	data, err := readCredential("--token-file", f.token)
	token := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(string(data)), "Bearer "))
	if err == nil && (len(token) > maxTokenLength || !oneToken.MatchString(token)) {
		err = errors.New("the file of --token-file must hold one token and nothing else, as kubectl create token prints it")
	}
	return &token, err
}

// bearer sends a token with each call.
type bearer func() *string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + *b()}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// handshaker records the typed error of a TLS handshake, since gRPC passes on only its text.
type handshaker struct {
	credentials.TransportCredentials
	failure *atomic.Pointer[error]
}

func (h handshaker) Clone() credentials.TransportCredentials { return h }

func (h handshaker) ClientHandshake(
	ctx context.Context, authority string, raw net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := h.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil {
		h.failure.Store(&err)
	}
	return conn, info, err
}

// readCA returns nil without --cacert.
func (f remoteFiles) readCA() ([]byte, error) {
	if f.ca == "" {
		return nil, nil
	}
	pem, err := readCredential("--cacert", f.ca)
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(pem) {
		err = errors.New("the file of --cacert has no certificate in PEM")
	}
	return pem, err
}

// caller is what a connection trusts, and the identity that it shows. Each field may be nil.
type caller struct {
	ca    []byte
	pair  func() *tls.Certificate
	token credentials.PerRPCCredentials
}

// readCaller uses the saved login unless the files give an identity.
func (f remoteFiles) readCaller(address string) (who caller, err error) {
	if who.ca, err = f.readCA(); err != nil {
		return who, err
	}
	switch {
	case f.token != "":
		token, err := renewable(f.readToken, f.token)
		who.token = bearer(token)
		return who, err
	case f.cert != "":
		who.pair, err = renewable(f.readPair, f.cert, f.key)
		return who, err
	}
	slot, login := savedLogin(address)
	if login == nil {
		return who, errNoIdentity
	}
	who.token = &loginToken{address: address, slot: slot, ca: who.ca}
	return who, nil
}

func (who caller) dialOptions(failure *atomic.Pointer[error]) []grpc.DialOption {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if who.ca != nil {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(who.ca)
	}
	if who.pair != nil {
		// Always send the certificate. Go withholds one from another CA, and the server could not explain the refusal.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return who.pair(), nil }
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(handshaker{credentials.NewTLS(config), failure}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery}),
	}
	if who.token != nil {
		options = append(options, grpc.WithPerRPCCredentials(who.token))
	}
	return options
}

func (c *cli) connectRemote(ctx context.Context, address string) error {
	files, err := c.remote.withEnvironment()
	if err != nil {
		return badInput(err)
	}
	who, err := files.readCaller(address)
	if err != nil {
		return badInput(err)
	}
	if login, ok := who.token.(*loginToken); ok {
		// Refresh now, so that the issuer's failure is not taken for the server's.
		if _, err := login.current(ctx); err != nil {
			return err
		}
	}
	_, err = c.dialRemote(ctx, address, who)
	return err
}

// dialRemote opens c.conn, and returns the caller as the server sees it.
func (c *cli) dialRemote(ctx context.Context, address string, who caller) (*pb.Identity, error) {
	var failure atomic.Pointer[error]
	c.conn.pace = rate.NewLimiter(callsPerSecond, callsAtOnce)
	if err := c.conn.open("passthrough:///"+address, who.dialOptions(&failure)...); err != nil {
		return nil, err
	}
	// Check the address now, since a command that follows a stream would retry a wrong address forever.
	greeting, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	identity, err := c.access.GetIdentity(greeting, &pb.GetIdentityRequest{})
	switch s := status.Convert(err); {
	case err == nil || len(s.Details()) > 0 || s.Code() == codes.Unauthenticated:
		return identity, err
	case failure.Load() != nil:
		return nil, handshakeError(address, *failure.Load())
	case s.Code() == codes.DeadlineExceeded:
		return nil, fmt.Errorf("%s does not answer within %s: check the address and the network", address, greetingTimeout)
	default:
		cause := s.Message()
		if _, after, ok := strings.Cut(cause, "Error while dialing: "); ok {
			cause = strings.TrimSuffix(after, `"`)
		}
		return nil, fmt.Errorf("no Purser answers at %s: %s; the address must be the server's grpc.address", address, cause)
	}
}

func handshakeError(address string, err error) error {
	var wrongName x509.HostnameError
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("the certificate of %s is from a CA that you do not trust: "+
			"name the server's CA with --cacert", address)
	case errors.As(err, &wrongName):
		return fmt.Errorf("the server at %s has another name: %w; use a name in its certificate", address, wrongName)
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%s does not speak TLS: the address must be the server's grpc.address", address)
	}
	return fmt.Errorf("no TLS with %s: %w", address, err)
}
