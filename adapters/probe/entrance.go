package probe

import (
	"context"
	"crypto/tls"
	"time"
)

// Entrance is the settings that a kubeconfig needs to reach and verify a server, and the reply that they get.
type Entrance struct {
	Reply
	// SystemRoots says that the kubeconfig must name no CA. Name is its tls-server-name, if it needs one.
	SystemRoots bool
	Name        string
	// ProxyURL is set if the server is reachable only through a proxy. It has no user or password.
	ProxyURL string
}

// directTimeout is short, so that time is left to try the proxy.
const directTimeout = 2 * time.Second

// Enter finds how a client can reach and verify the server. It uses the proxy only if a direct connection fails.
func Enter(ctx context.Context, server Server, client *tls.Certificate) Entrance {
	proxy := server.proxyURL()
	if proxy == nil {
		return verify(ctx, server, client)
	}
	direct := server
	direct.Proxy = nil
	hasty, cancel := context.WithTimeout(ctx, directTimeout)
	defer cancel()
	if e := verify(hasty, direct, client); !e.Unreachable {
		return e
	}
	e := verify(ctx, server, client)
	if !e.Unreachable {
		e.ProxyURL = proxy.Scheme + "://" + proxy.Host
	}
	return e
}

// verify tries to verify the server with its Roots, then with its Roots and Name, then with the system's roots.
func verify(ctx context.Context, server Server, client *tls.Certificate) Entrance {
	try := func(e Entrance) Entrance {
		s := Server{Address: server.Address, Proxy: server.Proxy, Name: e.Name}
		if !e.SystemRoots {
			s.Roots = server.Roots
		}
		e.Reply = Ask(ctx, s, Question{Client: client})
		return e
	}
	first := try(Entrance{})
	if !first.Unverified {
		return first
	}
	for _, other := range []Entrance{{Name: server.Name}, {SystemRoots: true}} {
		if e := try(other); !e.Unverified && !e.Unreachable {
			return e
		}
	}
	return first
}
