// Package webhook answers an API server's AdmissionReviews, and records the answers.
package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/server/internal/command/coalesce"
	"github.com/purser/purser/server/internal/transport/httpserver"
)

// Path is the path of Hive's webhook.
const Path = "/apis/admission.hive.openshift.io/v1/clusterdeploymentvalidators"

const (
	// maxBody is above the 7 MiB that an API server can send.
	maxBody = 8 << 20
	// The part of a body past ownBytes counts towards sharedBytes, so large bodies cannot crowd out normal ones.
	ownBytes    = 256 << 10
	sharedBytes = 32 << 20
)

// Webhook is the handler of one listener.
type Webhook struct {
	Rules    *admission.RuleSet
	Features func() admission.Features
	// RecordOnly allows each request, and turns a denial into warnings.
	RecordOnly bool
	// Verified says that clients need a certificate, so the user that a review names can be trusted.
	Verified bool
	// Recorder may be nil for Handler, but not for Serve.
	Recorder *coalesce.Recorder
	// Count, if set, is called with each verdict.
	Count func(operation string, allowed bool)

	// held is how much of sharedBytes is in use.
	held atomic.Int64
}

// Handler serves the reviews, and /healthz.
func (h *Webhook) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc(Path, func(w http.ResponseWriter, r *http.Request) {
		source := &meteredReader{source: http.MaxBytesReader(w, r.Body, maxBody), held: &h.held}
		defer source.release()
		buffer, _ := buffers.Get().(*bytes.Buffer)
		defer recycle(buffer)
		body, status, err := h.read(w, r, source, buffer)
		if err == nil {
			status = http.StatusBadRequest
			body, err = h.answer(r.Context(), body)
		}
		if err != nil {
			// Otherwise the server would first wait for the rest of the body.
			if r.ProtoMajor == 1 {
				w.Header().Set("Connection", "close")
			}
			http.Error(w, err.Error(), status)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	})
	return mux
}

var buffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

func recycle(buffer *bytes.Buffer) {
	if buffer.Reset(); buffer.Cap() <= ownBytes {
		buffers.Put(buffer)
	}
}

var errTooLarge = fmt.Errorf("the body is larger than %d MiB", maxBody>>20)

func (h *Webhook) read(w http.ResponseWriter, r *http.Request, source io.Reader,
	buffer *bytes.Buffer) (body []byte, status int, err error) {
	switch {
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return nil, http.StatusMethodNotAllowed, errors.New("send an AdmissionReview with POST")
	case h.Verified && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0):
		return nil, http.StatusUnauthorized, errors.New("a client certificate of admission.clientCAFile is required")
	case !isJSON(r.Header.Get("Content-Type")):
		return nil, http.StatusUnsupportedMediaType, errors.New("the content type must be application/json")
	case r.ContentLength > maxBody:
		return nil, http.StatusRequestEntityTooLarge, errTooLarge
	}
	// The buffer grows with the bytes received, not with the announced length.
	buffer.Grow(int(min(max(r.ContentLength, 0), ownBytes)) + bytes.MinRead)
	switch _, err := buffer.ReadFrom(source); {
	case errors.Is(err, errBusy):
		w.Header().Set("Retry-After", "1")
		return nil, http.StatusTooManyRequests, errBusy
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, http.StatusRequestEntityTooLarge, errTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, http.StatusRequestTimeout, fmt.Errorf("the body did not arrive within %s", httpserver.ReadTimeout)
	case err != nil:
		return nil, http.StatusBadRequest, errors.New("the body is cut short")
	}
	return buffer.Bytes(), http.StatusOK, nil
}

func isJSON(contentType string) bool {
	if contentType == "application/json" {
		return true
	}
	name, _, err := mime.ParseMediaType(contentType)
	return err == nil && name == "application/json"
}

// Serve returns once ctx has ended, and the answers under way have been given and recorded.
func (h *Webhook) Serve(ctx context.Context, listener net.Listener, config *tls.Config, logger zerolog.Logger) error {
	defer h.Recorder.Start(ctx)()
	logger = logger.With().Str("from", "webhook").Logger()
	return httpserver.Serve(ctx, tls.NewListener(listener, config), h.Handler(), logger)
}
