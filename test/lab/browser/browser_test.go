package browser_test

import (
	"bytes"
	"fmt"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/test/lab/browser"
)

const form = `<!doctype html><title>Form</title><script src="/restless.js" defer></script>
<div id="restless"></div><p id="count">0 clicks</p>
<form method="post" action="/save"><input name="reason" value="old"><button>Save all</button></form>
<form method="post" action="/upload" enctype="multipart/form-data"><input type="file" name="file" hidden>
<button>Upload</button></form>
<textarea rows="200"></textarea>`

// The button is replaced again and again, and so is the one that takes its place at times.
const restless = `let clicks = 0, turn = 0
setInterval(() => { restless.innerHTML = (turn++ % 2 ? "<button>Wrong</button>" : "") + "<button>Count</button>" }, 150)
restless.onclick = e => { count.textContent = e.target.textContent == "Count" ? ++clicks + " clicks" : clicks = NaN }`

func site(t *testing.T) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'")
		w.Header().Set("Content-Type", "text/html")
		switch r.URL.Path {
		case "/":
			_, _ = io.WriteString(w, form)
		case "/restless.js":
			w.Header().Set("Content-Type", "text/javascript")
			_, _ = io.WriteString(w, restless)
		case "/save":
			w.Header().Set("Set-Cookie", "reason="+r.FormValue("reason"))
			http.Redirect(w, r, "/saved", http.StatusSeeOther)
		case "/inline":
			_, _ = io.WriteString(w, "<script>1</script>")
		default:
			w.WriteHeader(http.StatusTeapot)
			_, _ = fmt.Fprintf(w, "cookie [%s]", r.Header.Get("Cookie"))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type panics struct{}

func (panics) Helper()           {}
func (panics) Fatal(args ...any) { panic(fmt.Sprint(args...)) }

func TestTab(t *testing.T) {
	url := site(t)
	b := browser.New(t)
	tab := b.Tab(t)
	tab.Go(url)
	for range 10 {
		tab.ClickText("Count")
	}
	tab.WaitText("10  clicks")
	tab.WaitNoText("0 saved")

	tab.Dark(true)
	tab.Viewport(400, 300)
	tab.Wait(`matchMedia("(prefers-color-scheme: dark)").matches`)
	if size, err := png.DecodeConfig(bytes.NewReader(tab.Screenshot())); err != nil || size.Width > 400 ||
		size.Height < 1000 {
		t.Errorf("the screenshot is %d by %d: %v", size.Width, size.Height, err)
	}

	tab.Type("[name=reason]", "leak")
	tab.ClickText("Save")
	if text := tab.Text(); text != "cookie [reason=leak]" || tab.URL() != url+"/saved" {
		t.Errorf("after the click, %s shows %q", tab.URL(), text)
	}
	tab.Go(url)
	tab.Type("[name=reason]", "")
	tab.Press("key" + browser.Enter)
	tab.WaitText("[reason=key]")

	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte("content"), 0o600); err != nil {
		t.Fatal(err)
	}
	tab.Go(url)
	tab.ChooseFile("[type=file]", file)
	var content string
	if tab.Eval(`document.querySelector("[type=file]").files[0].text()`, &content); content != "content" {
		t.Errorf("the chosen file has %q", content)
	}
	tab.ClickText("Upload")
	sent := tab.Requests()
	if !slices.Contains(sent, browser.Request{Method: "POST", URL: url + "/save", Body: "reason=leak"}) ||
		!slices.ContainsFunc(sent, func(r browser.Request) bool { return r.URL == url+"/upload" && r.Partial }) {
		t.Errorf("the tab sent %v", sent)
	}

	if problems := tab.Problems(); len(problems) != 0 {
		t.Errorf("clean pages have problems: %q", problems)
	}
	tab.Go(url + "/inline")
	tab.Eval(`console.error("logged"); new Promise(r => setTimeout(() => { setTimeout(r); throw new Error("thrown") }))`, nil)
	problems := strings.Join(tab.Problems(), "\n")
	for _, want := range []string{"Content Security Policy", "logged", "thrown"} {
		if !strings.Contains(problems, want) {
			t.Errorf("the problems lack %q: %s", want, problems)
		}
	}

	other := b.Tab(panics{})
	if status := other.Go(url + "/saved"); status != http.StatusTeapot {
		t.Errorf("the status is %d", status)
	}
	defer func() {
		if failure := fmt.Sprint(recover()); !strings.Contains(failure, "cookie []") {
			t.Errorf("a wait in another tab ended with: %s", failure)
		}
	}()
	other.Patience = time.Second
	other.WaitText("reason=")
}
