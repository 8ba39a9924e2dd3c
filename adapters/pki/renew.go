package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	"github.com/purser/purser/fsm/trust"
)

// This file makes the successors of certificates that others have made. Each keeps its model's size of RSA or ECDSA
// key.

func keyLike(model *trust.Cert) (crypto.Signer, error) {
	switch key := model.PublicKey.(type) {
	case *rsa.PublicKey:
		return rsa.GenerateKey(rand.Reader, key.N.BitLen())
	case *ecdsa.PublicKey:
		return ecdsa.GenerateKey(key.Curve, rand.Reader)
	}
	return SystemEntropy{}.NewKey(trust.ECDSAP256)
}

// Succeed mints a self-signed CA, and a cross-certificate for it, by which whoever trusts p trusts the new CA too.
func (p Pair) Succeed(commonName string, now time.Time, lifetime time.Duration) (ca Pair, cross *trust.Cert, _ error) {
	key, err := keyLike(p.Cert)
	if err != nil {
		return ca, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, NotBefore: now.Add(-Backdate), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature, BasicConstraintsValid: true, IsCA: true,
	}
	cert, err := sign(SystemEntropy{}, template, template, key.Public(), key)
	if err != nil {
		return ca, nil, err
	}
	template.NotAfter = p.Cert.NotAfter
	cross, err = sign(SystemEntropy{}, template, p.Cert.Certificate, key.Public(), p.key)
	return Pair{cert, key}, cross, err
}

// Reissue mints a leaf with a new key, and with the model's subject, names, usages and length of life.
func (p Pair) Reissue(model *trust.Cert, now time.Time) (Pair, error) {
	key, err := keyLike(model)
	if err != nil {
		return Pair{}, err
	}
	cert, err := sign(SystemEntropy{}, &x509.Certificate{
		RawSubject: model.RawSubject, DNSNames: model.DNSNames, IPAddresses: model.IPAddresses,
		KeyUsage: model.KeyUsage, ExtKeyUsage: model.ExtKeyUsage, BasicConstraintsValid: true,
		NotBefore: now.Add(-Backdate), NotAfter: now.Add(model.NotAfter.Sub(model.NotBefore)),
	}, p.Cert.Certificate, key.Public(), p.key)
	return Pair{cert, key}, err
}
