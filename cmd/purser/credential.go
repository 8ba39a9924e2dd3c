package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) credentialCommand() *cobra.Command {
	request := &pb.IssueCredentialRequest{}
	issue := command("issue --cluster C --class K --user U", "Print a short-lived kubeconfig")
	issue.Long = `Print a kubeconfig with a new client certificate from a signer class. The private key is generated
locally, and never sent. The log records who issued the certificate, and for whom.`
	issue.Example = `  umask 077
  purser credential issue --cluster prod-1 --class on-call --user alice --group sre > alice.kubeconfig`
	flags := issue.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	flags.StringVar(&request.SignerClass, "class", "", "the signer class")
	flags.StringVar(&request.User, "user", "", "the user's name")
	flags.StringArrayVar(&request.Groups, "group", nil, "a group of the user; repeat the flag for more")
	ttl := flags.Duration("ttl", time.Hour, "the certificate's lifetime: at most 24h, and no longer than its signer")
	requireFlags(issue, "cluster", "class", "user")
	c.client(issue, func(ctx context.Context, _ []string) error {
		request.Ttl = durationpb.New(*ttl)
		return c.issueCredential(ctx, request)
	})
	return c.group("credential", "credentials", "Issue client certificates", issue).Command
}

func (c *cli) issueCredential(ctx context.Context, request *pb.IssueCredentialRequest) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err == nil {
		request.CertificateRequest, err = x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	}
	if err != nil {
		return err
	}
	response, err := c.credentials.IssueCredential(ctx, request)
	if err != nil {
		return err
	}
	cluster, user := request.GetCluster(), request.GetUser()+"@"+request.GetCluster()
	data, err := json.Marshal(kubeconfig.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: user,
		Clusters: []kubeconfig.NamedCluster{{Name: cluster, Cluster: kubeconfig.Cluster{
			Server: response.GetServer(), CertificateAuthorityData: response.GetServerCas(),
			TLSServerName: response.GetTlsServerName(), ProxyURL: response.GetProxyUrl(),
		}}},
		AuthInfos: []kubeconfig.NamedAuthInfo{{Name: user, AuthInfo: kubeconfig.AuthInfo{
			ClientCertificateData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: response.GetCertificate()}),
			ClientKeyData:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
		}}},
		Contexts: []kubeconfig.NamedContext{{Name: user, Context: kubeconfig.Context{Cluster: cluster, AuthInfo: user}}},
	})
	if err != nil {
		return err
	}
	issued := response.GetCredential()
	note := fmt.Sprintf("The credential of %s is valid until %s.", issued.GetUser(), stamp(issued.GetNotAfter()))
	if issued.GetNotAfter().AsTime().Sub(issued.GetIssueTime().AsTime()) < request.GetTtl().AsDuration()-time.Minute {
		note += " That is less than --ttl, since no credential lasts longer than a day, or than its signer."
	}
	progress(note)
	progressEach("warning", response.GetNotes())
	return c.format.printDocument(string(data))
}
