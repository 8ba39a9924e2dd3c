package lab

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// Holder has a leaked client certificate. It watches all Secrets on each replica, over HTTP/1.1 and HTTP/2. It tries
// each key that it sees at once, signs a certificate with each CA's key, and opens more watches with whatever works.
type Holder struct {
	lab     *Lab
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	loot map[string]stolen
	// open counts the watches, by replica and protocol.
	open map[string]int
}

type stolen struct {
	what string
	pair Pair
}

// NewHolder returns once its watches are open.
func (l *Lab) NewHolder(ctx context.Context, leaked Pair) (*Holder, error) {
	h := &Holder{lab: l, loot: map[string]stolen{}, open: map[string]int{}}
	h.ctx, h.stop = context.WithCancel(ctx)
	h.Take("the leaked certificate", leaked)
	err := Eventually(ctx, func() error {
		if open := h.Watches(); len(open) < 2*len(l.Replicas) {
			return fmt.Errorf("the holder has only the watches %q", open)
		}
		return nil
	})
	if err != nil {
		h.Stop()
	}
	return h, err
}

// Stop ends its watches.
func (h *Holder) Stop() {
	h.stop()
	h.running.Wait()
}

// Take adds a certificate and its key to the loot, unless the two do not fit.
func (h *Holder) Take(what string, pair Pair) {
	parsed, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return
	}
	h.mu.Lock()
	_, known := h.loot[string(pair.Cert)]
	if !known {
		h.loot[string(pair.Cert)] = stolen{what, pair}
	}
	h.mu.Unlock()
	switch {
	case known:
	case parsed.Leaf.IsCA:
		if forged, err := pair.Client("holder", "system:masters"); err == nil {
			h.Take("a certificate signed with "+what, forged)
		}
	default:
		for _, r := range h.lab.Replicas {
			for _, http2 := range []bool{false, true} {
				h.running.Go(func() { h.watch(r, parsed, http2) })
			}
		}
	}
}

func (h *Holder) watch(r *Replica, cert tls.Certificate, http2 bool) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(h.lab.ServingCA.Cert)
	transport := &http.Transport{ForceAttemptHTTP2: http2, TLSClientConfig: &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil },
	}}
	defer transport.CloseIdleConnections()
	url := r.URL() + "/api/v1/secrets?watch=true&resourceVersion=0&timeoutSeconds=31536000"
	for again := true; again; { // it reconnects for as long as it is let in
		request, _ := http.NewRequestWithContext(h.ctx, http.MethodGet, url, nil)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return
		}
		if again = response.StatusCode == http.StatusOK; again {
			h.read(response.Proto+" on "+r.Address(), response.Body)
		}
		_ = response.Body.Close()
	}
}

func (h *Holder) read(watch string, body io.Reader) {
	count := func(change int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.open[watch] += change; h.open[watch] == 0 {
			delete(h.open, watch)
		}
	}
	count(1)
	defer count(-1)
	for events := json.NewDecoder(body); ; {
		var event struct{ Object corev1.Secret }
		if events.Decode(&event) != nil {
			return
		}
		name, data := "Secret "+event.Object.Name, event.Object.Data
		h.Take(name, Pair{data["tls.crt"], data["tls.key"]})
		h.Take(name, Pair{data["probe-cert"], data["probe-key"]})
	}
}

// Watches names the replicas and protocols on which it has an open watch.
func (h *Holder) Watches() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.open))
}

// Working names each of its certificates that a replica accepts, and does not block, now.
func (h *Holder) Working(ctx context.Context) (working []string, _ error) {
	h.mu.Lock()
	loot := slices.Collect(maps.Values(h.loot))
	h.mu.Unlock()
	for _, s := range loot {
		for _, r := range h.lab.Replicas {
			if status, err := r.Try(ctx, s.pair); err != nil {
				return nil, err
			} else if status != http.StatusUnauthorized && status != http.StatusForbidden {
				working = append(working, s.what)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(working))), nil
}
