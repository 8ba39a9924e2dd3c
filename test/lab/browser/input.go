package browser

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// Keys for Press.
const (
	Enter     = kb.Enter
	TabKey    = kb.Tab
	Escape    = kb.Escape
	Backspace = kb.Backspace
	Up        = kb.ArrowUp
	Down      = kb.ArrowDown
)

//go:embed aim.js
var aim string

// Click waits for a visible, enabled element that matches a CSS selector, and clicks it once with the mouse.
// If that loads a page, Click waits for the page.
func (t *Tab) Click(selector string) {
	t.report.Helper()
	t.click(selector, "")
}

// ClickText is Click for the link, button, summary or label with this text, or else the first that contains it.
func (t *Tab) ClickText(text string) {
	t.report.Helper()
	t.click("a, button, summary, label, [role=button], input[type=submit]", text)
}

func (t *Tab) click(selector, text string) {
	t.report.Helper()
	t.until(fmt.Sprintf("clicking %q in %s", text, selector), func(ctx context.Context) error {
		at, err := evaluate[struct{ X, Y float64 }](ctx, fmt.Sprintf("(%s)(%s, %s)", aim, quote(selector), quote(text)))
		if err != nil {
			return err
		}
		if err := chromedp.Do(ctx, chromedp.MouseClickXY(at.X, at.Y)); err != nil {
			return err
		}
		// An error means that the click has loaded another page.
		if missed, _ := evaluate[bool](ctx, "window.labClickMissed?.() ?? false"); missed {
			return errors.New("the element moved away")
		}
		return nil
	})
	t.settle()
}

// settle waits for the page that an input may have asked for.
func (t *Tab) settle() {
	t.report.Helper()
	t.until("waiting for the page to load", func(ctx context.Context) error {
		// A form is submitted in a task of its own.
		loaded, err := evaluate[bool](ctx, `new Promise(r => setTimeout(() => r(document.readyState === "complete")))`)
		if err == nil && (!loaded || t.record.loading.Load()) {
			return errors.New("it is still loading")
		}
		return err
	})
}

// Type clicks a field, and replaces its content with text in one input event, as a paste does.
func (t *Tab) Type(selector, text string) {
	t.report.Helper()
	t.Click(selector)
	t.Eval("document.activeElement.select()", nil)
	if text == "" {
		t.Press(Backspace)
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.Patience)
	defer cancel()
	_, err := chromedp.Call(ctx, input.InsertText, input.InsertTextParams{Text: text})
	t.must("typing into "+selector, err)
}

// Press presses a key for each character, wherever the focus is. If that loads a page, Press waits for the page.
func (t *Tab) Press(keys string) {
	t.report.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, t.Patience)
	defer cancel()
	t.must(fmt.Sprintf("pressing %q", keys), chromedp.Do(ctx, chromedp.KeyEvent(keys)))
	t.settle()
}

// ChooseFile gives a file to an input, which may be hidden.
func (t *Tab) ChooseFile(selector, path string) {
	t.report.Helper()
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = os.Stat(path)
	}
	t.must("choosing a file", err)
	element := "document.querySelector(" + quote(selector) + ")"
	t.Wait(element)
	t.until("choosing a file for "+selector, func(ctx context.Context) error {
		object, err := evaluate[*runtime.RemoteObject](ctx, element)
		if err == nil {
			_, err = chromedp.Call(ctx, dom.SetFileInputFiles,
				dom.SetFileInputFilesParams{Files: []string{path}, ObjectID: object.ObjectID})
		}
		return err
	})
}
