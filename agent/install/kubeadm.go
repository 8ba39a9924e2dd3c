package install

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/setup/yamledit"
)

const (
	clusterConfigKey = "ClusterConfiguration"
	// earlierAnnotation has the ClusterConfiguration from before the flag. It is in the cluster, since any node may be
	// the first to uninstall.
	earlierAnnotation = "purser/earlier-cluster-configuration"
)

// addFlag has kubeadm give each API server the agent's file.
func addFlag(configMap *corev1.ConfigMap) (changed bool, _ error) {
	text := configMap.Data[clusterConfigKey]
	edited, was, err := setFlag(text, Out)
	if err != nil || was == Out {
		return false, err
	}
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, earlierAnnotation, text)
	configMap.Data[clusterConfigKey] = edited
	return true, nil
}

// removeFlag undoes addFlag, byte for byte if nothing else has changed the config.
func removeFlag(configMap *corev1.ConfigMap) (changed bool, _ error) {
	text := configMap.Data[clusterConfigKey]
	earlier, annotated := configMap.Annotations[earlierAnnotation]
	edited, was, err := setFlag(text, earlierFlag(configMap))
	if err != nil {
		return false, err
	}
	delete(configMap.Annotations, earlierAnnotation)
	if was != Out {
		return annotated, nil
	}
	if written, _, _ := setFlag(earlier, Out); written == text {
		edited = earlier
	}
	configMap.Data[clusterConfigKey] = edited
	return true, nil
}

// earlierFlag returns the value that addFlag replaced, or "".
func earlierFlag(configMap *corev1.ConfigMap) string {
	if _, was, _ := setFlag(configMap.Annotations[earlierAnnotation], Out); was != Out {
		return was
	}
	return ""
}

// setFlag sets client-ca-file in apiServer.extraArgs of a ClusterConfiguration. An empty value removes the flag.
func setFlag(text, value string) (edited, was string, _ error) {
	file, err := yamledit.Parse(text)
	if err != nil {
		return "", "", err
	}
	roots := file.Roots()
	if len(roots) != 1 || yamledit.Value(roots[0], "kind") != clusterConfigKey {
		return "", "", errors.New("it does not hold one ClusterConfiguration")
	}
	kind, set := yaml.SequenceNode, setInList
	switch version := yamledit.Value(roots[0], "apiVersion"); version {
	case "kubeadm.k8s.io/v1beta4":
	case "kubeadm.k8s.io/v1beta3":
		kind, set = yaml.MappingNode, setInMap
	default:
		return "", "", fmt.Errorf("its apiVersion is %.60q, and Purser knows kubeadm's v1beta3 and v1beta4", version)
	}
	apiServer, err := yamledit.Ensure(roots[0], "apiServer", yaml.MappingNode)
	if err != nil {
		return "", "", err
	}
	args, err := yamledit.Ensure(apiServer, "extraArgs", kind)
	if err != nil {
		return "", "", err
	}
	if was, err = set(args, value); err != nil {
		return "", "", err
	}
	if len(args.Content) == 0 {
		yamledit.Delete(apiServer, "extraArgs")
	}
	edited, err = file.Text()
	return edited, was, err
}

func setInMap(args *yaml.Node, value string) (was string, _ error) {
	if was = yamledit.Value(args, clientCAFlag); value == "" {
		yamledit.Delete(args, clientCAFlag)
	} else {
		yamledit.Set(args, clientCAFlag, value)
	}
	return was, nil
}

func setInList(args *yaml.Node, value string) (was string, _ error) {
	isFlag := func(arg *yaml.Node) bool { return yamledit.Value(arg, "name") == clientCAFlag }
	i := slices.IndexFunc(args.Content, isFlag)
	if i < 0 {
		i, args.Content = len(args.Content), append(args.Content, &yaml.Node{Kind: yaml.MappingNode})
		yamledit.Set(args.Content[i], "name", clientCAFlag)
	}
	if slices.ContainsFunc(args.Content[i+1:], isFlag) {
		return "", fmt.Errorf("apiServer.extraArgs has %s twice: keep one", clientCAFlag)
	}
	if was = yamledit.Value(args.Content[i], "value"); value == "" {
		args.Content = slices.Delete(args.Content, i, i+1)
	} else {
		yamledit.Set(args.Content[i], "value", value)
	}
	return was, nil
}
