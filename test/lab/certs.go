package lab

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"time"
)

// This file shares no code with the product, so that it can judge it.

// Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// NewCA mints a self-signed CA.
func NewCA(name string) (Pair, error) {
	return mint(nil, &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, KeyUsage: x509.KeyUsageCertSign})
}

// Intermediate mints a CA under the CA p.
func (p Pair) Intermediate(name string) (Pair, error) {
	return mint(&p, &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, KeyUsage: x509.KeyUsageCertSign})
}

// Recertify has issuer, which may be p, sign a new certificate for the key and name of the CA p, valid until end.
func (p Pair) Recertify(issuer Pair, end time.Time) (Pair, error) {
	own, ownErr := tls.X509KeyPair(p.Cert, p.Key)
	parent, err := tls.X509KeyPair(issuer.Cert, issuer.Key)
	if err = errors.Join(ownErr, err); err != nil {
		return Pair{}, err
	}
	template := *own.Leaf
	template.SerialNumber, template.NotBefore, template.NotAfter = nil, time.Now().Add(-100*24*time.Hour), end
	cert, err := x509.CreateCertificate(rand.Reader, &template, parent.Leaf, own.Leaf.PublicKey, parent.PrivateKey)
	return Pair{Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), Key: p.Key}, err
}

// Client mints a client certificate under the CA p.
func (p Pair) Client(user string, groups ...string) (Pair, error) {
	return mint(&p, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// Until mints a client certificate that expires at a time, which may have passed.
func (p Pair) Until(end time.Time, user string) (Pair, error) {
	return mint(&p, &x509.Certificate{
		Subject: pkix.Name{CommonName: user}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		NotBefore: end.Add(-time.Hour), NotAfter: end,
	})
}

// Save writes the files PREFIX.crt and PREFIX.key.
func (p Pair) Save(prefix string) error {
	return errors.Join(os.WriteFile(prefix+".crt", p.Cert, 0o600), os.WriteFile(prefix+".key", p.Key, 0o600))
}

// Server mints a serving certificate for loopback under the CA p.
func (p Pair) Server(moreNames ...string) (Pair, error) {
	return mint(&p, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    append([]string{"kube-apiserver"}, moreNames...),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
}

func mint(issuer *Pair, template *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if template.BasicConstraintsValid = true; template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Minute), time.Now().Add(7*24*time.Hour)
	}
	parent := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		if parent, err = tls.X509KeyPair(issuer.Cert, issuer.Key); err != nil {
			return Pair{}, err
		}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, err
}

// Try returns the status that the replica gives a client certificate: 201 if it accepts it, and 401 if not.
func (r *Replica) Try(ctx context.Context, client Pair) (int, error) {
	return r.TryAs(ctx, client, "")
}

// TryAs is Try for a front proxy that names a user.
func (r *Replica) TryAs(ctx context.Context, client Pair, user string) (int, error) {
	review := []byte(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`)
	url := r.URL() + "/apis/authentication.k8s.io/v1/selfsubjectreviews"
	return Answered(ctx, func() (int, error) { return r.lab.request(ctx, client, http.MethodPost, url, review, user) })
}

// Request returns the status of one request, on a new connection, to a server of the lab.
func (l *Lab) Request(ctx context.Context, client Pair, method, url string, body []byte) (int, error) {
	return l.request(ctx, client, method, url, body, "")
}

// Transport makes a new connection for each request. With an empty pair, it presents no certificate.
func (l *Lab) Transport(client Pair) (_ *http.Transport, err error) {
	var cert tls.Certificate
	if client.Cert != nil {
		cert, err = tls.X509KeyPair(client.Cert, client.Key)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(l.ServingCA.Cert)
	return &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil },
	}}, err
}

func (l *Lab) request(ctx context.Context, client Pair, method, url string, body []byte, asUser string) (int, error) {
	transport, err := l.Transport(client)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	if asUser != "" {
		request.Header.Set("X-Remote-User", asUser)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}
