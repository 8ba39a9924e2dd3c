package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/purser/purser/adapters/held"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const ownTTLUsage = "the certificate's lifetime (default: the longest that your grant allows)"

func (c *cli) credentialCommand() *cobra.Command {
	return c.group("credential", "credentials", "Issue and list client certificates", c.credentialIssueCommand(),
		c.credentialExecCommand(), c.credentialKubeconfigCommand(), c.credentialListCommand()).Command
}

// credentialFlags adds the flags of a request, and returns the function that makes the request from them.
func credentialFlags(cmd *cobra.Command, ttlUsage string, defaultTTL time.Duration) func() *pb.IssueCredentialRequest {
	request, flags := &pb.IssueCredentialRequest{}, cmd.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	flags.StringVar(&request.SignerClass, "class", "", "the signer class")
	flags.StringArrayVar(&request.Groups, "group", nil,
		"a group of the user; repeat the flag for more (default for a member: all that its grants give)")
	ttl := flags.Duration("ttl", defaultTTL, ttlUsage)
	requireFlags(cmd, "cluster", "class")
	return func() *pb.IssueCredentialRequest {
		if *ttl != 0 || flags.Changed("ttl") {
			request.Ttl = durationpb.New(*ttl)
		}
		return request
	}
}

func (c *cli) credentialIssueCommand() *cobra.Command {
	cmd := command("issue --cluster C --class K --user U", "Print a short-lived kubeconfig")
	cmd.Long = `Print a kubeconfig with a new client certificate from a signer class. The private key is generated
locally, and never sent. The log records who issued the certificate, and for whom.`
	cmd.Example = `  umask 077
  purser credential issue --cluster prod-1 --class on-call --user alice --group sre > alice.kubeconfig`
	flagged := credentialFlags(cmd, "the certificate's lifetime: at most 24h, and no longer than its signer",
		class.DefaultTTL)
	user := cmd.Flags().String("user", "", "the user's name")
	wait := cmd.Flags().Bool("wait", false, "if the request needs approval, wait for that")
	timeout := timeoutFlag(cmd)
	requireFlags(cmd, "user")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		request := flagged()
		if request.User = *user; *user == "" { // the server would take that for the caller
			return badInputf("--user must name a user")
		}
		issued, err := c.issue(ctx, request)
		if *wait && held.By(err) != "" {
			if _, err = c.sitOut(ctx, err, timeout); err == nil {
				issued, err = c.issue(ctx, request)
			}
		}
		if err != nil {
			return err
		}
		credential := issued.GetCredential()
		note := fmt.Sprintf("The credential of %s is valid until %s. Its id is %s.",
			credential.GetUser(), stamp(credential.GetNotAfter()), credential.GetId())
		if headline.Elapsed(credential.GetIssueTime(), credential.GetNotAfter()) < request.GetTtl().AsDuration()-time.Minute {
			note += " That is less than --ttl, since no credential lasts longer than a day, its signer, or a member's maxTTL."
		}
		progress(note)
		return c.printKubeconfig(request, issued.IssueCredentialResponse,
			kubeconfig.AuthInfo{ClientCertificateData: issued.certPEM, ClientKeyData: issued.keyPEM})
	})
}

type issuedPair struct {
	*pb.IssueCredentialResponse
	certPEM, keyPEM []byte
}

// issue gets a certificate for a new key, and prints the server's warnings.
func (c *cli) issue(ctx context.Context, request *pb.IssueCredentialRequest) (*issuedPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err == nil {
		request.CertificateRequest, err = x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	}
	if err != nil {
		return nil, err
	}
	response, err := c.credentials.IssueCredential(ctx, request)
	if err != nil {
		return nil, err
	}
	progressEach("warning", response.GetNotes())
	return &issuedPair{
		IssueCredentialResponse: response,
		certPEM:                 pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: response.GetCertificate()}),
		keyPEM:                  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

func (c *cli) credentialListCommand() *cobra.Command {
	cmd := command("list", "List the issued credentials that are neither expired nor revoked")
	request := &pb.ListCredentialsRequest{}
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "only the credentials of this cluster")
	cmd.Flags().StringVar(&request.User, "user", "", "only the credentials of this user")
	header := []string{"CLUSTER", "CLASS", "USER", "GROUPS", "EXPIRES", "ISSUED BY", "FINGERPRINT", "ID"}
	list := newList(c, header, func(each *pb.Credential) []string {
		return []string{each.GetCluster(), each.GetSignerClass(), each.GetUser(), strings.Join(each.GetGroups(), ","),
			stamp(each.GetNotAfter()), headline.Actor(each.GetIssuer()), trust.Short(each.GetFingerprint()), each.GetId()}
	})
	return listing(cmd, list, c.credentials.ListCredentials, request, (*pb.ListCredentialsResponse).GetCredentials)
}
