package main

import (
	"context"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/agent"
)

func agentCommand() *cobra.Command {
	var a agent.Agent
	var kubeconfig, namespace string
	cmd := command("agent --namespace N --configmap NAME --base-ca FILE --out FILE",
		"Keep an API server's client CA file up to date")
	cmd.Long = `Keep an API server's --client-ca-file equal to the base CA plus a ConfigMap's CA bundle.
Run one agent beside each API server replica.`
	flags := cmd.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "for the cluster that holds the ConfigMap (default: in-cluster config)")
	flags.StringVar(&namespace, "namespace", "", "the ConfigMap's namespace")
	flags.StringVar(&a.ConfigMap, "configmap", "", "the ConfigMap with the CA bundle of all classes")
	flags.StringVar(&a.BaseCA, "base-ca", "", "the cluster's own client CA, which is always kept")
	flags.StringVar(&a.Out, "out", "", "the file that the API server reads")
	requireFlags(cmd, "namespace", "configmap", "base-ca", "out")
	logger := logFlag(cmd)
	return action(cmd, func(ctx context.Context, _ []string) (err error) {
		if a.Log, err = logger(); err != nil {
			return err
		}
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(a.ConfigMap)) > 0 {
			return badInputf("--namespace %.70q and --configmap %.260q must be Kubernetes names", namespace, a.ConfigMap)
		}
		credentials, err := kube.Open(kubeconfig, a.Log)
		if err != nil {
			return badInput(err)
		}
		if err := a.Check(); err != nil {
			return badInput(err)
		}
		runAgent(ctx, &a, credentials, namespace)
		return nil
	})
}

// runAgent restarts the agent whenever the kubeconfig yields a new client. The agent keeps its last good bundle.
func runAgent(ctx context.Context, a *agent.Agent, credentials *kube.Kubeconfig, namespace string) {
	for ctx.Err() == nil {
		client := credentials.Client()
		a.Source = client.Namespace(namespace).WithRights(kube.AgentRights)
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
