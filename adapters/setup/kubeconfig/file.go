package kubeconfig

import (
	"io/fs"
	"os"
	"regexp"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/adapters/input"
)

// Limit has room for two thousand clusters with their certificates.
var Limit = input.Limit{
	Size: 16 << 20, Of: "a kubeconfig", WayOut: "keep one context, with kubectl config view --minify --flatten",
}

// ReadFile is clientcmd.LoadFromFile within the limits. An input.LimitError names the file.
func ReadFile(path string) (*api.Config, error) {
	data, err := Limit.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := Parse(data)
	if input.PastLimit(err) {
		return nil, &input.LimitError{Problem: path + ": " + err.Error()}
	} else if err != nil {
		return nil, err
	}
	for _, cluster := range file.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range file.AuthInfos {
		user.LocationOfOrigin = path
	}
	return file, nil
}

var yamlLine = regexp.MustCompile(`\bline \d+`)

// Hint keeps only the line number of a parser's error, since the rest may quote a key or a token.
func Hint(err error) string {
	if line := yamlLine.FindString(err.Error()); line != "" {
		return "see " + line
	}
	return "kubectl config view shows why"
}

// CheckNamedFiles refuses a context that names a file without end, or one past the limit. client-go would read it all.
func CheckNamedFiles(file *api.Config, context string) error {
	var paths []string
	if c := file.Contexts[context]; c != nil {
		if cluster := file.Clusters[c.Cluster]; cluster != nil {
			paths = append(paths, cluster.CertificateAuthority)
		}
		if user := file.AuthInfos[c.AuthInfo]; user != nil {
			paths = append(paths, user.ClientCertificate, user.ClientKey, user.TokenFile)
		}
	}
	for _, path := range paths {
		// A pipe can be read only once.
		if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe == 0 {
			if _, err := input.Credential.ReadFile(path); input.PastLimit(err) {
				return err
			}
		}
	}
	return nil
}
