// Package console serves Purser's web pages. It is a plain client of the gRPC API.
package console

import (
	"fmt"
	"net/http"
	"net/url"

	"google.golang.org/grpc"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Options say whom a console serves, and where.
type Options struct {
	// Conn gets each request's context, which may carry the visitor's credentials.
	Conn grpc.ClientConnInterface
	// URL is the address of the home page, with no slash at its end. No other host or origin is served.
	URL *url.URL
	// Login, if set, passes on only the requests that have a session. It also serves POST /logout.
	Login func(pages http.Handler) http.Handler
}

// New returns the handler of all pages.
func New(o Options) http.Handler {
	var pages http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		identity, err := pb.NewAccessServiceClient(o.Conn).GetIdentity(r.Context(), &pb.GetIdentityRequest{})
		w.Header().Set("Content-Type", "text/plain")
		_, _ = fmt.Fprintln(w, identity.GetActor().GetName(), err)
	})
	if o.Login != nil {
		pages = o.Login(pages)
	}
	return pages
}
