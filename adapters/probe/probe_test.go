package probe_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/fsm/trust"
)

// These are the answers that a real API server does not give on demand.
func TestOnlyTheProbesOwnNameIsAcceptance(t *testing.T) {
	ca, err := pki.NewCA(pki.SystemEntropy{}, "ca", trust.ECDSAP256, time.Now(), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := ca.Issue(pki.SystemEntropy{}, pki.Leaf{CommonName: "probe"})
	if err != nil {
		t.Fatal(err)
	}
	as := func(user string) string { return fmt.Sprintf(`{"status":{"userInfo":{"username":%q}}}`, user) }
	for _, c := range []struct {
		status            int
		body, want        string
		noCert, otherRoot bool
	}{
		{status: 201, body: as("probe"), want: "VERDICT_ACCEPTED 201"},
		{status: 201, body: as("system:anonymous"),
			want: `VERDICT_UNKNOWN 201 it took the probe for user "system:anonymous"`},
		{status: 201, body: "<html>", want: "VERDICT_UNKNOWN 201 the body is not"},
		{status: 200, body: as("probe"), want: "VERDICT_UNKNOWN 200"},
		{status: 401, want: "VERDICT_UNKNOWN 401"},
		{status: 403, want: "VERDICT_UNKNOWN 403"},
		{status: 307, want: "VERDICT_UNKNOWN 307"},
		{status: 401, noCert: true, want: "VERDICT_UNKNOWN 0 it asked for no client certificate"},
		{status: 401, otherRoot: true, want: "VERDICT_UNKNOWN 0 its serving certificate is not from the kubeconfig's CA"},
	} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !c.noCert && len(r.TLS.PeerCertificates) == 0 || r.Header.Get("Authorization") != "" {
				t.Error("the probe must bring its certificate, and nothing else")
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		// It names another CA, for which Go would send no certificate unless forced.
		server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert, ClientCAs: x509.NewCertPool()}
		server.TLS.ClientCAs.AddCert(leaf.Cert.Certificate)
		if c.noCert {
			server.TLS.ClientAuth = tls.NoClientCert
		}
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		roots := x509.NewCertPool()
		if !c.otherRoot {
			roots.AddCert(server.Certificate())
		}
		answer := probe.Ask(t.Context(), probe.Server{Address: server.Listener.Addr().String(), Roots: roots},
			probe.Question{Client: leaf.TLS()}).Answer
		server.Close()
		if got := fmt.Sprintln(answer.GetVerdict(), answer.GetHttpStatus(), answer.GetDetail()); !strings.HasPrefix(got,
			c.want) {
			t.Errorf("got %swant %s", got, c.want)
		}
	}
}
