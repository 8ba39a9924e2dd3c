package lab

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Manifest returns the text of a file in deploy/.
func Manifest(name string) (string, error) {
	root, err := root()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(root, "deploy", name))
	return string(text), err
}

// Apply applies each YAML document, as kubectl apply --server-side would.
func (l *Lab) Apply(ctx context.Context, manifest string) error { return l.apply(ctx, manifest, nil) }

// DryRun has the API server judge each document, and store none.
func (l *Lab) DryRun(ctx context.Context, manifest string) error {
	return l.apply(ctx, manifest, []string{metav1.DryRunAll})
}

func (l *Lab) apply(ctx context.Context, manifest string, dryRun []string) error {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		options := metav1.ApplyOptions{FieldManager: "lab", Force: true, DryRun: dryRun}
		client := l.Dynamic.Resource(resource).Namespace(object.GetNamespace())
		if _, err := client.Apply(ctx, object.GetName(), &object, options); err != nil {
			return err
		}
	}
}

// Kubeconfig returns a kubeconfig for the first replica.
func (l *Lab) Kubeconfig(user *clientcmdapi.AuthInfo) ([]byte, error) {
	cluster := &clientcmdapi.Cluster{Server: l.Replicas[0].URL(), CertificateAuthorityData: l.ServingCA.Cert}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": user},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	})
}

// WriteKubeconfig saves a kubeconfig with a client certificate.
func (l *Lab) WriteKubeconfig(path string, client Pair) error {
	return l.writeKubeconfig(path, &clientcmdapi.AuthInfo{ClientCertificateData: client.Cert, ClientKeyData: client.Key})
}

// WriteTokenKubeconfig saves a kubeconfig with the token of a service account.
func (l *Lab) WriteTokenKubeconfig(ctx context.Context, path, namespace, serviceAccount string) error {
	accounts := l.Core.ServiceAccounts(namespace)
	token, err := accounts.CreateToken(ctx, serviceAccount, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return l.writeKubeconfig(path, &clientcmdapi.AuthInfo{Token: token.Status.Token})
}

func (l *Lab) writeKubeconfig(path string, user *clientcmdapi.AuthInfo) error {
	text, err := l.Kubeconfig(user)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

// deleteSecrets keeps a site's keys from the holders of later sites, each of whom would try them all.
func (s *Site) deleteSecrets(ctx context.Context) error {
	if err := s.Lab.Replicas[0].Start(ctx); err != nil {
		return err
	}
	return s.Lab.Core.Secrets(s.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}

// ReadPair reads a Secret of the site's namespace.
func (s *Site) ReadPair(ctx context.Context, name string) (Pair, error) {
	secret, err := s.Lab.Core.Secrets(s.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Pair{}, err
	}
	if cert, isProbe := secret.Data["probe-cert"]; isProbe {
		return Pair{Cert: cert, Key: secret.Data["probe-key"]}, nil
	}
	return Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}, nil
}
