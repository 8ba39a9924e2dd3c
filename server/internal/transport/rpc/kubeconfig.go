package rpc

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file gives an issued credential a server that it can connect to.

// liveServer returns the URL, or another replica's if it is that of a replica which does not answer.
func liveServer(url string, round *pb.Round) string {
	urlOf := func(r *pb.ReplicaAnswers) string { return "https://" + r.GetReplica().GetAddress() }
	live := func(r *pb.ReplicaAnswers) bool { return r.GetAnswers()[0].GetHttpStatus() != 0 }
	replicas := round.GetReplicas()
	i := slices.IndexFunc(replicas, func(r *pb.ReplicaAnswers) bool { return urlOf(r) == url })
	if i < 0 || live(replicas[i]) {
		return url
	}
	return urlOf(replicas[slices.IndexFunc(replicas, live)])
}

// connect tries the response's server as the kubeconfig will, and fills in how to verify it.
func connect(ctx context.Context, snapshot *signing.Snapshot, response *pb.IssueCredentialResponse) error {
	server := response.GetServer()
	entrance, err := snapshot.Enter(ctx, server)
	switch answer := entrance.Answer; {
	case err != nil:
		return err
	case answer.GetVerdict() == pb.Answer_VERDICT_ACCEPTED:
	case entrance.Unreachable || answer.GetHttpStatus() >= http.StatusInternalServerError:
		// A public URL may be out of Purser's reach, and still within the holder's.
		response.Notes = append(response.Notes,
			fmt.Sprintf("Purser could not try the kubeconfig at %s: %s", server, answer.GetDetail()))
	case entrance.Unverified:
		return fmt.Errorf("no kubeconfig could connect to %s, since its serving certificate is for another name, "+
			"has expired, or is from a CA that neither Purser's kubeconfig nor this system has: "+
			"add its CA to that kubeconfig's certificate-authority, or correct apiServers.publicURL", server)
	case answer.GetHttpStatus() == trust.StatusUnauthorized:
		return fmt.Errorf("%s refuses the signer, which the replicas accept: point apiServers.publicURL at this cluster, "+
			"and list each replica in apiServers.endpoints", server)
	default:
		return fmt.Errorf("a client certificate does not work at %s (%s): point apiServers.publicURL at the API servers, "+
			"or at a load balancer that passes TLS through", server, answer.GetDetail())
	}
	if response.ProxyUrl = entrance.ProxyURL; entrance.ProxyURL != "" {
		response.Notes = append(response.Notes, fmt.Sprintf(
			"Purser reaches %s only through %s, so the kubeconfig has that as its proxy-url, with no password",
			server, entrance.ProxyURL))
	}
	if response.TlsServerName = entrance.Name; !entrance.SystemRoots {
		for _, ca := range snapshot.APIServers.ServerCAs {
			response.ServerCas = append(response.ServerCas, pki.EncodeCert(ca)...)
		}
	}
	return nil
}
