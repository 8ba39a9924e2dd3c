package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/purser/purser/test/lab"
)

// patience only ends a wait that would never end. Nothing is timed by it.
const patience = 2 * time.Minute

// Reporter is told when a tab fails. A testing.TB is one. Fatal must not return.
type Reporter interface {
	Helper()
	Fatal(args ...any)
}

// Tab is a page with cookies of its own. Use it from one goroutine.
type Tab struct {
	// Patience ends each wait.
	Patience time.Duration

	ctx    context.Context
	cancel context.CancelFunc
	report Reporter
	record record
}

// Tab opens an empty tab of 1280 by 800 pixels, in light mode.
func (b *Browser) Tab(report Reporter) *Tab {
	report.Helper()
	t := &Tab{Patience: patience, report: report}
	t.ctx, t.cancel = chromedp.NewContext(b.ctx, chromedp.WithNewBrowserContext())
	t.must("opening a tab", chromedp.Listen(t.ctx, t.record.event))
	go t.record.console(chromedp.Console(t.ctx))
	// Only one window has the focus, but every tab is to act as if a person looked at it.
	_, err := chromedp.Call(t.ctx, emulation.SetFocusEmulationEnabled,
		emulation.SetFocusEmulationEnabledParams{Enabled: true})
	t.must("focusing the tab", err)
	t.Viewport(1280, 800)
	t.Dark(false)
	return t
}

// Close closes the tab before its browser ends.
func (t *Tab) Close() { t.cancel() }

// Go loads a URL, and returns the HTTP status of the page where its redirects end.
func (t *Tab) Go(url string) int {
	t.report.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, t.Patience)
	defer cancel()
	response, err := chromedp.Run(ctx, chromedp.NavigateResponse(url))
	t.must("loading "+url, err)
	if response == nil {
		return 0 // only the fragment changed
	}
	return int(response.Status)
}

// URL returns the address of the page.
func (t *Tab) URL() string {
	t.report.Helper()
	return read[string](t, "location.href")
}

// Text returns the page's visible text, as CSS has transformed it.
func (t *Tab) Text() string {
	t.report.Helper()
	return read[string](t, visibleText)
}

const visibleText = `document.body?.innerText ?? ""`

// WaitText waits until the visible text has all the phrases at once. Any run of white space matches any other.
func (t *Tab) WaitText(phrases ...string) {
	t.report.Helper()
	t.wait(fmt.Sprintf("the text %q", phrases), quote(phrases)+".every(p => "+hasText+"(p))")
}

// WaitNoText waits until the visible text lacks the phrase.
func (t *Tab) WaitNoText(phrase string) {
	t.report.Helper()
	t.wait(fmt.Sprintf("the text %q to go", phrase), "!"+hasText+"("+quote(phrase)+")")
}

const hasText = `(p => (` + visibleText + `).replace(/\s+/g, " ").includes(p.replace(/\s+/g, " ")))`

// Wait waits until a JavaScript expression is truthy in a page that has loaded. An exception means not yet.
func (t *Tab) Wait(expression string) {
	t.report.Helper()
	t.wait(expression, expression)
}

func (t *Tab) wait(what, expression string) {
	t.report.Helper()
	t.until("waiting for "+what, func(ctx context.Context) error {
		met, err := evaluate[bool](ctx, `document.readyState === "complete" && !!(`+expression+`)`)
		if err == nil && !met {
			return errors.New("it did not happen")
		}
		return err
	})
}

// Eval runs JavaScript once, awaits its value if that is a promise, and decodes it from JSON. result may be nil.
func (t *Tab) Eval(expression string, result any) {
	t.report.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, t.Patience)
	defer cancel()
	value, err := evaluate[[]byte](ctx, expression)
	if err == nil && result != nil {
		err = json.Unmarshal(value, result)
	}
	t.must(fmt.Sprintf("evaluating %.200s", expression), err)
}

// Viewport sets the size of the window, in CSS pixels.
func (t *Tab) Viewport(width, height int64) {
	t.report.Helper()
	t.until("setting the viewport", func(ctx context.Context) error {
		return chromedp.Do(ctx, chromedp.EmulateViewport(width, height))
	})
}

// Dark sets the colour scheme that the user prefers.
func (t *Tab) Dark(dark bool) {
	t.report.Helper()
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if dark {
		scheme.Value = "dark"
	}
	t.until("setting the colour scheme", func(ctx context.Context) error {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}})
		return err
	})
}

// Screenshot returns the whole page as a PNG.
func (t *Tab) Screenshot() (png []byte) {
	t.report.Helper()
	t.until("taking a screenshot", func(ctx context.Context) (err error) {
		png, err = chromedp.Run(ctx, chromedp.FullScreenshot(100))
		return err
	})
	return png
}

// read evaluates an expression that has no effect, again if the page is replaced meanwhile.
func read[T any](t *Tab, expression string) (value T) {
	t.report.Helper()
	t.until("reading "+expression, func(ctx context.Context) (err error) {
		value, err = evaluate[T](ctx, expression)
		return err
	})
	return value
}

func evaluate[T any](ctx context.Context, expression string) (T, error) {
	return chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// until repeats a step until it works.
func (t *Tab) until(what string, step func(context.Context) error) {
	t.report.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, t.Patience)
	defer cancel()
	var cause error
	t.must(what, lab.Eventually(ctx, func() error {
		// The step that the deadline cuts short says less than the one before it.
		if err := step(ctx); err == nil || cause == nil || ctx.Err() == nil {
			cause = err
		}
		return cause
	}))
}

// must reports an error, with what the page shows.
func (t *Tab) must(what string, err error) {
	t.report.Helper()
	if err == nil {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, patience/4)
	defer cancel()
	page, pageErr := evaluate[string](ctx, `location.href + " shows:\n" + (`+visibleText+`).slice(0, 8000)`)
	if pageErr != nil {
		page = "The page cannot be read: " + pageErr.Error()
	}
	t.report.Fatal(fmt.Sprintf("%s: %v\n%s\n%s", what, err, page, strings.Join(t.record.problemsSoFar(), "\n")))
}

// quote returns a JavaScript literal.
func quote[T string | []string](value T) string {
	literal, _ := json.Marshal(value)
	return string(literal)
}
