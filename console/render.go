package console

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"unicode/utf8"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

func (c *console) parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"url":    func(path string) string { return c.base + path },
		"stream": streamCell,
	}).ParseFS(files, "templates/*.html"))
}

// frame is a page with what surrounds it.
type frame struct {
	*page
	Menu     []menuEntry
	User     string
	HasLogin bool
}

type menuEntry struct{ Text, Href string }

func (v *visit) menu() []menuEntry {
	menu := []menuEntry{{"Home", "/"}}
	add := func(applies bool, entries ...menuEntry) {
		if applies {
			menu = append(menu, entries...)
		}
	}
	add(v.has(operator), menuEntry{"Contain a leak", "/contain"})
	add(v.seesClusters(), menuEntry{"Fleet", "/fleet"}, menuEntry{"Incidents", "/incident"},
		menuEntry{"Revocations", "/revocation"}, menuEntry{"Campaigns", "/campaign"}, menuEntry{"Blocks", "/block"},
		menuEntry{"Rotations", "/rotation"})
	add(v.seesAccounts() || v.hasClaims(), menuEntry{"Accounts", "/account"})
	add(v.seesClusters(), menuEntry{"Approvals", "/approval"}, menuEntry{"History", "/history"})
	return menu
}

func (c *console) serve(build view) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		v := &visit{api: c.api, ctx: ctx, request: r}
		var p *page
		err := readForm(w, r)
		if err == nil {
			v.identity, err = c.access.GetIdentity(ctx, &pb.GetIdentityRequest{})
		}
		if err == nil {
			p, err = build(v)
		}
		switch {
		case err == nil:
		case r.Method == http.MethodPost && httpStatus(err) == http.StatusServiceUnavailable:
			p = retryPage(r, err)
		default:
			p = errorPage(err)
			p.Still = p.Still || r.Method == http.MethodPost
		}
		if p.Next != "" {
			http.Redirect(w, r, c.base+p.Next, http.StatusSeeOther)
			return
		}
		c.write(w, frame{page: p, Menu: v.menu(), User: v.identity.GetActor().GetName(), HasLogin: c.hasLogin})
	})
}

func readForm(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
	if r.ParseForm() != nil {
		return invalidf("the address or the form is malformed, or larger than %d MiB", maxFormSize>>20)
	}
	valid := utf8.ValidString(r.URL.Path)
	for _, values := range r.Form {
		valid = valid && utf8.ValidString(strings.Join(values, " "))
	}
	if !valid {
		return invalidf("the address or the form is not valid UTF-8")
	}
	return nil
}

func (c *console) write(w http.ResponseWriter, f frame) {
	var html bytes.Buffer
	if err := c.templates.ExecuteTemplate(&html, "frame", f); err != nil {
		http.Error(w, "Cannot draw the page: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(f.Status, http.StatusOK))
	_, _ = w.Write(reveal(html.Bytes())) // an error is a visitor who has left
}

// reveal spells out each character that could reorder the text around it, and so disguise a name or a reason.
func reveal(html []byte) []byte {
	hidden := func(r rune) bool { return r != '\n' && r != '\t' && evidence.Steers(r) }
	var shown []byte
	for {
		at := bytes.IndexFunc(html, hidden)
		if at < 0 {
			return append(shown, html...)
		}
		r, size := utf8.DecodeRune(html[at:])
		shown, html = fmt.Appendf(append(shown, html[:at]...), `\u%04x`, r), html[at+size:]
	}
}
