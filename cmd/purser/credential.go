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
	issue := &cobra.Command{
		Use:     "issue --cluster C --class K --user U",
		Short:   "Print a short-lived kubeconfig",
		Long:    "Print a kubeconfig with a new client certificate of a class. Its key is made here, and never sent. The log records who issued what for whom.",
		Example: "  (umask 077; purser credential issue --cluster prod-1 --class on-call --user alice --group sre > alice.kubeconfig)",
		Args:    needs(),
	}
	flags := issue.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	flags.StringVar(&request.SignerClass, "class", "", "the signer class")
	flags.StringVar(&request.User, "user", "", "the user's name")
	flags.StringArrayVar(&request.Groups, "group", nil, "a group of the user's; repeat it for more")
	ttl := flags.Duration("ttl", time.Hour, "how long it is valid: at most 24h, and no longer than its signer")
	requireFlags(issue, "cluster", "class", "user")
	issue.RunE = c.client(func(ctx context.Context, _ []string) error {
		request.Ttl = durationpb.New(*ttl)
		return c.issueCredential(ctx, request)
	})
	cmd := &cobra.Command{Use: "credential", Aliases: []string{"credentials"}, Short: "Issue client certificates"}
	cmd.AddCommand(issue)
	return cmd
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
	response, err := c.credentials().IssueCredential(ctx, request)
	if err != nil {
		return err
	}
	cluster, user := request.GetCluster(), request.GetUser()+"@"+request.GetCluster()
	data, err := json.Marshal(kubeconfig.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: user,
		Clusters: []kubeconfig.NamedCluster{{Name: cluster, Cluster: kubeconfig.Cluster{
			Server: response.GetServer(), CertificateAuthorityData: response.GetServerCas(), TLSServerName: response.GetTlsServerName(),
			ProxyURL: response.GetProxyUrl(),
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
		note += " That is less than --ttl, since none lasts longer than a day, or than its signer."
	}
	progress(note)
	for _, note := range response.GetNotes() {
		progress("warning: " + note)
	}
	return c.format.printDocument(string(data))
}
