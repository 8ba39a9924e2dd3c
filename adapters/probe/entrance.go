package probe

import (
	"context"
	"crypto/tls"
)

// Entrance is how a kubeconfig must verify a server, with the reply that it then gets.
type Entrance struct {
	Reply
	// SystemRoots says that it must name no CA. Name is its tls-server-name, if it needs one.
	SystemRoots bool
	Name        string
}

// Enter finds the settings under which a client can verify the server: its Roots, with or without its Name, or the system's.
func Enter(ctx context.Context, server Server, client *tls.Certificate) Entrance {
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
