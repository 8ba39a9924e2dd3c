package trust_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"github.com/purser/purser/fsm/trust"
)

func TestTheEndOfAnyCertificateFitsTheLog(t *testing.T) {
	for year, want := range map[int]int{0: 1, 2031: 2031, 9999: 9999} {
		public, key, keyErr := ed25519.GenerateKey(rand.Reader)
		template := &x509.Certificate{NotAfter: time.Date(year, 12, 31, 23, 59, 59, 0, time.UTC)}
		der, certErr := x509.CreateCertificate(rand.Reader, template, template, public, key)
		cert, err := trust.ParseCert(der)
		if err := errors.Join(keyErr, certErr, err); err != nil {
			t.Fatal(err)
		}
		if end := cert.Proto().GetNotAfter(); !end.IsValid() || end.AsTime().Year() != want {
			t.Errorf("an end in %d is logged as %v", year, end)
		}
	}
}
