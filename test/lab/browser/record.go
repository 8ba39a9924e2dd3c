package browser

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// Request is what a tab has sent.
type Request struct {
	Method, URL, Body string
	// Partial says that Body lacks a file or a stream that was sent too.
	Partial bool
}

// record is what has happened in a tab.
type record struct {
	loading atomic.Bool

	mu       sync.Mutex
	requests []Request
	problems []string
	marker   string // the last debug message
}

// Requests returns all that the tab has sent so far, oldest first.
func (t *Tab) Requests() []Request {
	t.report.Helper()
	t.flush()
	t.record.mu.Lock()
	defer t.record.mu.Unlock()
	return slices.Clone(t.record.requests)
}

// Problems returns each console error, uncaught exception and violation of the content security policy so far.
// A request that fails is none: Chromium logs every refusal and lost connection, which tests cause on purpose.
func (t *Tab) Problems() []string {
	t.report.Helper()
	t.flush()
	return t.record.problemsSoFar()
}

// flush waits until the record has caught up with the page.
func (t *Tab) flush() {
	t.report.Helper()
	marker := rand.Text()
	t.until("reading the console", func(ctx context.Context) error {
		_, err := evaluate[chromedp.Void](ctx, "console.debug("+quote(marker)+")")
		t.record.mu.Lock()
		defer t.record.mu.Unlock()
		if err == nil && t.record.marker != marker {
			return errors.New("a message did not arrive")
		}
		return err
	})
}

func (r *record) problemsSoFar() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.problems)
}

func (r *record) event(event any) {
	switch e := event.(type) {
	case *page.EventFrameStartedLoading:
		r.loading.Store(true)
	case *page.EventFrameStoppedLoading:
		r.loading.Store(false)
	case *network.EventRequestWillBeSent:
		sent := Request{Method: e.Request.Method, URL: e.Request.URL}
		sent.Partial = e.Request.HasPostData && len(e.Request.PostDataEntries) == 0
		for _, entry := range e.Request.PostDataEntries {
			sent.Body += string(entry.Bytes)
			sent.Partial = sent.Partial || len(entry.Bytes) == 0
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests = append(r.requests, sent)
	}
}

func (r *record) console(messages iter.Seq2[chromedp.ConsoleMessage, error]) {
	for m, err := range messages {
		r.mu.Lock()
		switch {
		case err != nil:
			r.problems = append(r.problems, "the console is no longer read: "+err.Error())
		case m.Type == chromedp.ConsoleDebug:
			r.marker = m.Text
		case m.IsException(), m.Type == chromedp.ConsoleError && m.Source != "network":
			r.problems = append(r.problems, fmt.Sprintf("%s (%s:%d)", m, m.URL, m.Line+1))
		}
		r.mu.Unlock()
	}
}
