// Package kubeconfig reads kubeconfigs within their limits.
package kubeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/adapters/input"
)

const callTimeout = 15 * time.Second

// Load reads a file's current context, with the files that it names. Its errors quote nothing of the file, where
// client-go's may quote a token or a password.
func Load(path string) (*rest.Config, error) {
	file, err := ReadFile(path)
	if errors.As(err, new(*fs.PathError)) || input.PastLimit(err) {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	if err == nil {
		err = clientcmd.ResolveLocalPaths(file)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a kubeconfig: %s", path, Hint(err))
	}
	if file.CurrentContext == "" && len(file.Contexts) == 1 {
		for file.CurrentContext = range file.Contexts {
			break
		}
	}
	if err := CheckNamedFiles(file, file.CurrentContext); err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil || rest.LoadTLSFiles(config) != nil {
		return nil, fmt.Errorf("%s has no usable current context: try it with kubectl --kubeconfig", path)
	}
	if server, err := url.Parse(config.Host); err != nil || server.Scheme != "https" || server.User != nil {
		return nil, fmt.Errorf("the server in %s must be a URL such as https://10.0.0.1:6443, with no user", path)
	}
	config.Timeout, config.QPS, config.UserAgent = callTimeout, -1, "purser"
	return config, nil
}
