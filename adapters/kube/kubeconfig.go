// Package kube is the adapter for Kubernetes, on client-go.
package kube

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/setup/kubeconfig"
)

// callsPerSecond bounds a campaign behind one API server at about 35 clusters a second. client-go's default of 5 would
// dominate every revocation. The API server's own flow control still applies.
const callsPerSecond = 1100

func loadKubeconfig(path string) (*rest.Config, error) {
	if path == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("no kubeconfig is given, and Purser does not run in a pod: give one")
		}
		return config, err
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	file, err := kubeconfig.ReadFile(path)
	if errors.As(err, new(*fs.PathError)) || input.PastLimit(err) {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, unparsable(err))
	}
	if err := clientcmd.ResolveLocalPaths(file); err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	context, err := currentContext(file)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s %w", path, err)
	}
	if err := kubeconfig.CheckNamedFiles(file, context); err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, context, new(clientcmd.ConfigOverrides), nil).
		ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	return config, nil
}

func tuned(config *rest.Config) *rest.Config {
	config.QPS, config.Burst, config.UserAgent = callsPerSecond, callsPerSecond, "purser"
	config.WarningHandlerWithContext = quietAboutSeals{}
	return config
}

// quietAboutSeals logs the API server's warnings, except that it cannot parse a sealed key.
type quietAboutSeals struct{ rest.WarningLogger }

func (q quietAboutSeals) HandleWarningHeaderWithContext(ctx context.Context, code int, agent, text string) {
	if !strings.Contains(text, pki.SealedKeyBlock) {
		q.WarningLogger.HandleWarningHeaderWithContext(ctx, code, agent, text)
	}
}

// currentContext returns current-context or, if that is unset, the file's only context.
func currentContext(file *clientcmdapi.Config) (string, error) {
	name := file.CurrentContext
	if name == "" && len(file.Contexts) == 1 {
		for name = range file.Contexts {
			break
		}
	}
	if context := file.Contexts[name]; context == nil || file.Clusters[context.Cluster] == nil {
		return "", errors.New("has no current context with a cluster: set current-context")
	}
	return name, nil
}

// unparsable quotes nothing of the file.
func unparsable(err error) error {
	if input.PastLimit(err) {
		return fmt.Errorf("is past a limit: %w", err)
	}
	return errors.New("is not a valid kubeconfig: " + kubeconfig.Hint(err))
}

// embeddedConfig takes the CA and the credentials from a kubeconfig that was read
// from a Secret. Whoever can write that Secret must not be able to make Purser
// run a program, read a file or use a proxy. The config has no host.
func embeddedConfig(data []byte) (*rest.Config, error) {
	file, err := kubeconfig.Parse(data)
	if err != nil {
		return nil, unparsable(err)
	}
	if field := forbiddenField(file); field != "" {
		return nil, fmt.Errorf("has %s, but only embedded data is used: remove it, or set apiServers.kubeconfig", field)
	}
	context, err := currentContext(file)
	if err != nil {
		return nil, err
	}
	cluster, user := file.Clusters[file.Contexts[context].Cluster], file.AuthInfos[file.Contexts[context].AuthInfo]
	if user == nil || len(cluster.CertificateAuthorityData) == 0 {
		return nil, errors.New("lacks a user or certificate-authority-data")
	}
	return tuned(&rest.Config{
		BearerToken: user.Token,
		TLSClientConfig: rest.TLSClientConfig{
			CAData: cluster.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
	}), nil
}

// forbiddenField checks every entry, not only the current context's. Its result
// does not depend on map order.
func forbiddenField(file *clientcmdapi.Config) string {
	var exec, provider, path, proxy bool
	for _, user := range file.AuthInfos {
		exec, provider = exec || user.Exec != nil, provider || user.AuthProvider != nil
		path = path || user.ClientCertificate != "" || user.ClientKey != "" || user.TokenFile != ""
	}
	for _, cluster := range file.Clusters {
		path, proxy = path || cluster.CertificateAuthority != "", proxy || cluster.ProxyURL != ""
	}
	switch {
	case exec:
		return "an exec plugin"
	case provider:
		return "an auth provider"
	case path:
		return "a file path"
	case proxy:
		return "a proxy"
	}
	return ""
}
