package main

import (
	"context"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/agent"
)

func agentCommand() *cobra.Command {
	var a agent.Agent
	var config fileFlag
	cmd := command("agent (--config FILE | --namespace N --configmap NAME --base-ca FILE --out FILE)",
		"Keep an API server's client CA file and blocks up to date, and end its sessions on request")
	cmd.Long = `Keep an API server's --client-ca-file equal to the base CA plus the CAs of Purser's last signed order,
and close the connections of the API server's port when an order asks. That needs CAP_NET_ADMIN.
With --authz-out, also keep its --authorization-config, which denies the order's blocks. That needs Kubernetes 1.32.
Run one agent beside each API server replica. purser node install sets one up.`
	flags := cmd.Flags()
	flags.StringVar(&a.Kubeconfig, "kubeconfig", "", "for the cluster with the ConfigMap (default: in-cluster config)")
	flags.StringVar(&a.Namespace, "namespace", "", "the ConfigMap's namespace")
	flags.StringVar(&a.ConfigMap, "configmap", "", "the ConfigMap with the CA bundle of all classes")
	flags.StringVar(&a.BaseCA, "base-ca", "", "the cluster's own client CA, which is always kept")
	flags.StringVar(&a.Out, "out", "", "the file that the API server reads; the agent keeps its state in OUT.state")
	flags.StringVar(&a.Name, "name", "", "the agent's name in its reports (default: the host's name)")
	flags.Uint16Var(&a.APIServerPort, "apiserver-port", agent.DefaultPort, "the port whose connections it may close")
	flags.StringVar(&a.AuthzOut, "authz-out", "",
		"the API server's --authorization-config; the API server also reads FILE.webhook")
	flags.StringVar(&a.Authorizers, "authorizers", "", "what follows Purser's authorizer: such as Node,RBAC, or the "+
		"absolute path of an AuthorizationConfiguration (default: those in --authz-out, or else Node,RBAC)")
	var settings []string
	flags.VisitAll(func(f *pflag.Flag) { settings = append(settings, f.Name) })
	flags.Var(&config, "config", "the agent's YAML file, as purser init writes it, instead of the other flags")
	for _, name := range settings {
		cmd.MarkFlagsMutuallyExclusive("config", name)
	}
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if config == "" {
			requireFlags(cmd, "namespace", "configmap", "base-ca", "out")
		}
	}
	logger := logFlag(cmd)
	return action(cmd, func(ctx context.Context, _ []string) (err error) {
		if a.Log, err = logger(); err != nil {
			return err
		}
		if config != "" {
			if a.Config, err = agent.LoadConfig(string(config)); err != nil {
				return badInput(err)
			}
		}
		// The output files come first: the API server cannot start without them, whatever is wrong with the kubeconfig.
		defer a.Close()
		if err := a.Check(); err != nil {
			return badInput(err)
		}
		credentials, err := kube.Open(a.Kubeconfig, a.Log)
		if err != nil {
			return badInput(err)
		}
		a.Credential = credentials
		runAgent(ctx, &a, credentials)
		return nil
	})
}

// runAgent restarts the agent whenever the kubeconfig yields a new client. The agent keeps its last good bundle.
func runAgent(ctx context.Context, a *agent.Agent, credentials *kube.Kubeconfig) {
	for ctx.Err() == nil {
		client := credentials.Client()
		a.Source = client.Namespace(a.Namespace).WithRights(kube.AgentRights)
		life, end := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { a.Run(life) })
		credentials.Follow(life, kube.TryServer, func() {
			if credentials.Client() != client {
				end()
			}
		})
		end()
		running.Wait()
	}
}
