package server

import (
	"time"

	"k8s.io/client-go/rest"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/fleet"
)

// cluster is a guarded cluster on the real adapters.
type cluster struct {
	*fleet.Cluster
	namespace *kube.Namespace
}

// connection is a kubeconfig that has been read, with its client.
type connection struct {
	config *rest.Config
	client *kube.Client
}

// connections lets all clusters behind one kubeconfig share a client.
type connections map[string]connection

func (cs connections) get(file config.File) (c connection, err error) {
	if known, ok := cs[file.Path]; ok {
		return known, nil
	}
	if c.config, err = kube.LoadKubeconfig(file.Path); err == nil {
		c.client, err = kube.NewClient(c.config)
	}
	if err != nil {
		return c, file.Wrap(err)
	}
	cs[file.Path] = c
	return c, nil
}

// connect reads the kubeconfigs. It makes no call, so a cluster that is down stops nothing.
func connect(cfg *config.Config) ([]cluster, error) {
	known := connections{}
	env := signing.Env{Entropy: pki.SystemEntropy{}, Now: time.Now}
	var clusters []cluster
	for _, c := range cfg.Clusters {
		management, err := known.get(c.Kubeconfig)
		guarded := management
		if err == nil && c.APIServers.Kubeconfig.Path != "" {
			guarded, err = known.get(c.APIServers.Kubeconfig)
		}
		if err != nil {
			return nil, err
		}
		if config := kube.WithFailover(management.config, c.APIServers.Addresses); config != nil {
			if management.client, err = kube.NewClient(config); err != nil {
				return nil, c.Kubeconfig.Wrap(err)
			}
		}
		namespace := management.client.Namespace(c.Namespace)
		servers := namespace.APIServers(kube.Guest{
			Addresses: c.APIServers.Addresses, Config: guarded.config, KubeconfigSecret: c.APIServers.KubeconfigSecret,
		})
		clusters = append(clusters, cluster{fleet.NewCluster(c.Name, c.Classes, namespace, servers, env), namespace})
	}
	return clusters, nil
}
