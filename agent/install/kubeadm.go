package install

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// extraArgs is some of apiServer.extraArgs, by name. An empty value stands for no such flag.
type extraArgs map[string]string

// ownArgs returns what Purser sets. kubeadm leaves its own --authorization-mode out if it is given the other flag.
func ownArgs(blocks bool) extraArgs {
	if !blocks {
		return extraArgs{clientCAFlag: Out}
	}
	return extraArgs{clientCAFlag: Out, authzConfigFlag: AuthzOut, authzModeFlag: ""}
}

// addFlags has kubeadm give each API server the agent's client CA file and, with blocks, its authorization file.
func addFlags(blocks bool) configEdit {
	return func(configMap *corev1.ConfigMap) (changed bool, _ error) {
		text := configMap.Data[clusterConfigKey]
		edited, was, err := setFlags(text, ownArgs(blocks))
		if err != nil || maps.Equal(was, ownArgs(blocks)) {
			return false, err
		}
		if _, saved := configMap.Annotations[earlierAnnotation]; !saved || was[clientCAFlag] != Out {
			metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, earlierAnnotation, text)
		}
		configMap.Data[clusterConfigKey] = edited
		return true, nil
	}
}

// removeFlags undoes addFlags, byte for byte if nothing else has changed the config.
func removeFlags(configMap *corev1.ConfigMap) (changed bool, _ error) {
	text := configMap.Data[clusterConfigKey]
	earlier, annotated := configMap.Annotations[earlierAnnotation]
	_, now, err := setFlags(text, ownArgs(true))
	if err != nil {
		return false, err
	}
	blocks, back := now[authzConfigFlag] == AuthzOut, earlierArgs(configMap)
	maps.DeleteFunc(back, func(name, _ string) bool { // whoever has set another value meant it
		return name == clientCAFlag && now[name] != Out || name != clientCAFlag && !blocks
	})
	if delete(configMap.Annotations, earlierAnnotation); len(back) == 0 {
		return annotated, nil
	}
	edited, _, err := setFlags(text, back)
	if written, _, _ := setFlags(earlier, ownArgs(blocks)); written == text && !strings.Contains(earlier, outDir) {
		edited = earlier
	}
	configMap.Data[clusterConfigKey] = edited
	return true, err
}

// earlierArgs returns the values that addFlags has replaced.
func earlierArgs(configMap *corev1.ConfigMap) extraArgs {
	_, was, _ := setFlags(configMap.Annotations[earlierAnnotation], ownArgs(true))
	earlier := ownArgs(true)
	for name := range earlier {
		if earlier[name] = was[name]; strings.HasPrefix(was[name], outDir) {
			earlier[name] = ""
		}
	}
	return earlier
}

// setFlags edits a ClusterConfiguration, and returns the values that those flags had.
func setFlags(text string, values extraArgs) (edited string, was extraArgs, _ error) {
	file, err := yamledit.Parse(text)
	if err != nil {
		return "", nil, err
	}
	roots := file.Roots()
	if len(roots) != 1 || yamledit.Value(roots[0], "kind") != clusterConfigKey {
		return "", nil, errors.New("it does not hold one ClusterConfiguration")
	}
	kind, set := yaml.SequenceNode, setInList
	switch version := yamledit.Value(roots[0], "apiVersion"); version {
	case "kubeadm.k8s.io/v1beta4":
	case "kubeadm.k8s.io/v1beta3":
		kind, set = yaml.MappingNode, setInMap
	default:
		return "", nil, fmt.Errorf("its apiVersion is %.60q, and Purser knows kubeadm's v1beta3 and v1beta4", version)
	}
	apiServer, err := yamledit.Ensure(roots[0], "apiServer", yaml.MappingNode)
	if err != nil {
		return "", nil, err
	}
	args, err := yamledit.Ensure(apiServer, "extraArgs", kind)
	if err != nil {
		return "", nil, err
	}
	was = extraArgs{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if was[name], err = set(args, name, values[name]); err != nil {
			return "", nil, err
		}
	}
	if len(args.Content) == 0 {
		yamledit.Delete(apiServer, "extraArgs")
	}
	edited, err = file.Text()
	return edited, was, err
}

func setInMap(args *yaml.Node, name, value string) (was string, _ error) {
	if was = yamledit.Value(args, name); value == "" {
		yamledit.Delete(args, name)
	} else {
		yamledit.Set(args, name, value)
	}
	return was, nil
}

func setInList(args *yaml.Node, name, value string) (was string, _ error) {
	isFlag := func(arg *yaml.Node) bool { return yamledit.Value(arg, "name") == name }
	i := slices.IndexFunc(args.Content, isFlag)
	if i < 0 {
		i, args.Content = len(args.Content), append(args.Content, &yaml.Node{Kind: yaml.MappingNode})
		yamledit.Set(args.Content[i], "name", name)
	}
	if slices.ContainsFunc(args.Content[i+1:], isFlag) {
		return "", fmt.Errorf("apiServer.extraArgs has %s twice: keep one", name)
	}
	if was = yamledit.Value(args.Content[i], "value"); value == "" {
		args.Content = slices.Delete(args.Content, i, i+1)
	} else {
		yamledit.Set(args.Content[i], "value", value)
	}
	return was, nil
}
