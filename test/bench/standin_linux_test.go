package bench

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/purser/purser/test/lab"
)

// standIn answers one cluster's probes from that cluster's bundle, since one API server cannot trust so many CAs.
type standIn struct {
	address string
	trusted atomic.Pointer[x509.CertPool]
}

func newStandIn(b *testing.B, l *lab.Lab, distance *lab.Distance) *standIn {
	pair, err := tls.LoadX509KeyPair(l.Path("tls.crt"), l.Path("tls.key"))
	must(b, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	s := &standIn{address: listener.Addr().String()}
	s.trust("")
	server := &http.Server{Handler: s, ReadTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	config := &tls.Config{MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair},
				ClientAuth: tls.RequestClientCert, ClientCAs: s.trusted.Load()}, nil
		}}
	go func() { _ = server.Serve(tls.NewListener(distance.Listener(listener), config)) }()
	b.Cleanup(func() { must(b, server.Close()) })
	return s
}

func (s *standIn) trust(bundle string) {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(bundle))
	s.trusted.Store(pool)
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.Method != http.MethodPost || len(r.TLS.PeerCertificates) == 0 {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	client := r.TLS.PeerCertificates[0]
	if _, err := client.Verify(x509.VerifyOptions{Roots: s.trusted.Load(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	w.WriteHeader(http.StatusCreated)
	_, _ = fmt.Fprintf(w, `{"status":{"userInfo":{"username":%q}}}`, client.Subject.CommonName)
}
