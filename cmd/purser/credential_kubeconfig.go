package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) credentialKubeconfigCommand() *cobra.Command {
	cmd := command("kubeconfig --cluster C --class K", "Print a kubeconfig that gets its credentials from Purser")
	cmd.Long = `Print a kubeconfig that runs purser credential exec. The kubeconfig holds no secret. It names the
server and the identity files that you use now, so those files must stay where they are. With no
identity files, it uses your login: see purser login.`
	cmd.Example = `  purser credential kubeconfig --cluster prod-1 --class on-call > prod-1.kubeconfig
  kubectl --kubeconfig prod-1.kubeconfig get nodes`
	flagged := credentialFlags(cmd, ownTTLUsage, 0)
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		request := flagged()
		args, err := c.execArgs(request)
		if err != nil {
			return badInput(err)
		}
		request.ValidateOnly = true
		response, err := c.credentials.IssueCredential(ctx, request)
		if err != nil {
			return err
		}
		progressEach("warning", response.GetNotes())
		return c.printKubeconfig(request, response, kubeconfig.AuthInfo{Exec: &kubeconfig.ExecConfig{
			APIVersion: authentication.SchemeGroupVersion.String(), Command: ownCommand(), Args: args,
			InteractiveMode: kubeconfig.NeverExecInteractiveMode, ProvideClusterInfo: true,
		}})
	})
}

// ownCommand prefers the name on PATH, which survives an upgrade that moves the program.
func ownCommand() string {
	self, selfErr := os.Executable()
	onPath, _ := exec.LookPath("purser")
	selfInfo, _ := os.Stat(self)
	if pathInfo, err := os.Stat(onPath); selfErr != nil || err == nil && os.SameFile(selfInfo, pathInfo) {
		return "purser"
	}
	return self
}

// execArgs returns the arguments that make the request from any directory and environment.
func (c *cli) execArgs(request *pb.IssueCredentialRequest) ([]string, error) {
	address, err := c.serverAddress()
	if err != nil {
		return nil, err
	}
	args := []string{"credential", "exec", "--cluster=" + request.GetCluster(), "--class=" + request.GetSignerClass()}
	for _, group := range request.GetGroups() {
		args = append(args, "--group="+group)
	}
	if ttl := request.GetTtl(); ttl != nil {
		args = append(args, "--ttl="+ttl.AsDuration().String())
	}
	if args = append(args, "--server="+address); strings.HasPrefix(address, "unix://") {
		return args, nil
	}
	files, _ := c.remote.withEnvironment() // connect reports a missing identity
	for _, file := range []struct {
		flag string
		name fileFlag
	}{{"--cacert", files.ca}, {"--cert", files.cert}, {"--key", files.key}, {"--token-file", files.token}} {
		if file.name == "" {
			continue
		}
		path, err := filepath.Abs(string(file.name))
		if info, statErr := os.Stat(path); err != nil || statErr != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s must name a regular file, since kubectl has it read again at each renewal", file.flag)
		}
		args = append(args, file.flag+"="+path)
	}
	return args, nil
}

func (c *cli) printKubeconfig(request *pb.IssueCredentialRequest, response *pb.IssueCredentialResponse,
	auth kubeconfig.AuthInfo) error {
	cluster := request.GetCluster()
	user := response.GetCredential().GetUser() + "@" + cluster
	if auth.Exec != nil { // people merge these files, and may have several classes in a cluster
		user += "/" + request.GetSignerClass()
	}
	data, err := json.Marshal(kubeconfig.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: user,
		Clusters: []kubeconfig.NamedCluster{{Name: cluster, Cluster: kubeconfig.Cluster{
			Server: response.GetServer(), CertificateAuthorityData: response.GetServerCas(),
			TLSServerName: response.GetTlsServerName(), ProxyURL: response.GetProxyUrl(),
		}}},
		AuthInfos: []kubeconfig.NamedAuthInfo{{Name: user, AuthInfo: auth}},
		Contexts:  []kubeconfig.NamedContext{{Name: user, Context: kubeconfig.Context{Cluster: cluster, AuthInfo: user}}},
	})
	if err != nil {
		return err
	}
	return c.format.printDocument(string(data))
}
