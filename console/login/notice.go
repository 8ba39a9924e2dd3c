package login

import (
	"crypto/sha256"
	_ "embed" // for the page and its style
	"encoding/base64"
	"html/template"
	"net/http"
)

var (
	//go:embed notice.html
	noticeHTML string
	// noticeCSS goes into the page, since no file is served without a session.
	//
	//go:embed notice.css
	noticeCSS string

	noticePage = template.Must(template.New("notice").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(noticeCSS) }, //nolint:gosec // it is our own file
	}).Parse(noticeHTML))
	styleHash    = sha256.Sum256([]byte(noticeCSS))
	noticePolicy = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) + "'"
)

// notice is a page for a visitor with no session, with one link as its next step.
type notice struct{ Title, Text, Action, Link string }

func show(w http.ResponseWriter, status int, n notice) {
	noStore(w)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", noticePolicy)
	w.WriteHeader(status)
	_ = noticePage.Execute(w, n) // the visitor has left
}
