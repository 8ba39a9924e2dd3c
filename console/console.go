// Package console serves Purser's web pages. It is a plain client of the gRPC API.
package console

import (
	"embed"
	"html/template"
	"net/http"
	"net/url"

	"google.golang.org/grpc"
)

// Options say whom a console serves, and where.
type Options struct {
	// Conn gets each request's context, which may carry the visitor's credentials.
	Conn grpc.ClientConnInterface
	// URL is the address of the home page, with no slash at its end. No other host or origin is served. Without Login,
	// its path must be a secret.
	URL *url.URL
	// Login, if set, passes on only the requests that have a session. It also serves POST /logout.
	Login func(pages http.Handler) http.Handler
}

//go:embed static templates
var files embed.FS

type console struct {
	api
	// base starts each path.
	base      string
	hasLogin  bool
	templates *template.Template
}

// view builds one page.
type view func(*visit) (*page, error)

// New returns the handler of all pages. An object's page has the name of its stream, such as /revocation/ID.
func New(o Options) http.Handler {
	c := &console{api: newAPI(o.Conn), base: o.URL.Path, hasLogin: o.Login != nil}
	c.templates = c.parseTemplates()
	mux := http.NewServeMux()
	for pattern, build := range map[string]view{
		"/": notFound, "GET /{$}": homePage, "GET /me": identityPage, "GET /history": historyPage,
		"GET /fleet": fleetPage, "GET /cluster/{id}": clusterPage, "GET /class/{id}/{class}": clusterPage,
		"GET /cluster/{id}/doctor": doctorPage, "GET /contain": containPage,
		"GET /incident": incidentList, "GET /incident/{id}": incidentPage,
		"GET /revocation": revocationList, "GET /revocation/{id}": revocationPage,
		"GET /campaign": campaignList, "GET /campaign/{id}": campaignPage,
		"GET /block": blockList, "GET /block/{id}": blockPage,
		"GET /rotation": rotationList, "GET /rotation/{id}": rotationPage,
		"GET /account": accountsPage, "GET /account/{id}": accountPage,
		"GET /claim/{id}": claimPage, "GET /pool/{id}": poolPage,
		"GET /approval": approvalList, "GET /approval/{id}": approvalPage,
		"GET /new/revocation": revokeForm, "GET /new/block": blockForm,
		"GET /do/{action}": confirmPage, "POST /do/{action}": confirmPage,
	} {
		mux.Handle(pattern, c.serve(build))
	}
	mux.HandleFunc("GET /changes", c.sendChanges)
	mux.HandleFunc("GET /contain/keys", c.sendTokenKeys)
	mux.HandleFunc("GET /receipt/{machine}/{id}", c.sendReceipt)
	mux.Handle("GET /static/", http.FileServerFS(files))

	var handler http.Handler = mux
	if o.Login != nil {
		handler = o.Login(handler)
	}
	return guard(o.URL, handler)
}
