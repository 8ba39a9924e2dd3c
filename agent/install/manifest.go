package install

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/purser/purser/adapters/yamltree"
)

const (
	clientCAFlag    = "client-ca-file"
	authzModeFlag   = "authorization-mode"
	authzConfigFlag = "authorization-config"
	// ownAuthz is the argument that makes the API server use the agent's authorization file.
	ownAuthz = "--" + authzConfigFlag + "=" + AuthzOut
)

// flags is what install changes in the manifest.
type flags struct {
	// ClientCA is the value of --client-ca-file.
	ClientCA string
	// Authz is the whole argument that names the authorizers, or is empty if there is not exactly one such argument.
	Authz string
}

func (f flags) String() string {
	return strings.TrimSpace("--" + clientCAFlag + "=" + f.ClientCA + " " + f.Authz)
}

// manifest is the API server's static pod.
type manifest struct {
	text      []byte
	pod       corev1.Pod
	container *corev1.Container
	flags
}

func (h Host) readManifest() (*manifest, error) {
	text, err := h.read(manifestPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s, so this is not a kubeadm control plane node: "+
			"if it is about to become one, run purser node install with --before-join", manifestPath)
	}
	var m *manifest
	if err == nil {
		m, err = parseManifest(text)
	}
	if err != nil {
		return nil, InputError{fmt.Errorf("%s: %w", manifestPath, err)}
	}
	_, err = h.accessOf(manifestPath)
	return m, err
}

func parseManifest(text []byte) (*manifest, error) {
	if err := yamltree.NodeFile.Check(text); err != nil {
		return nil, err
	}
	m := &manifest{text: text}
	if err := yaml.Unmarshal(text, &m.pod); err != nil {
		return nil, fmt.Errorf("it is not a pod: %w", err)
	}
	i := slices.IndexFunc(m.pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "kube-apiserver" })
	if i < 0 {
		return nil, errors.New("it has no container kube-apiserver, as kubeadm writes it")
	}
	m.container = &m.pod.Spec.Containers[i]
	values := m.flag(clientCAFlag)
	if len(values) != 1 {
		return nil, fmt.Errorf("its command has --%s %d times: give it once, as an argument of its own",
			clientCAFlag, len(values))
	}
	if m.ClientCA = values[0]; !path.IsAbs(m.ClientCA) || strings.Contains(m.ClientCA, "$(") {
		return nil, fmt.Errorf("--%s is %.200q: make it an absolute path, with no variable", clientCAFlag, m.ClientCA)
	}
	if len(m.flag(authzModeFlag))+len(m.flag(authzConfigFlag)) == 1 {
		for _, arg := range slices.Concat(m.container.Command, m.container.Args) {
			if strings.HasPrefix(arg, "--"+authzModeFlag+"=") || strings.HasPrefix(arg, "--"+authzConfigFlag+"=") {
				m.Authz = arg
			}
		}
	}
	return m, nil
}

// flag returns each value that the command line gives a flag.
func (m *manifest) flag(name string) (values []string) {
	args := slices.Concat(m.container.Command, m.container.Args)
	for i, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			values = append(values, value)
		} else if arg == "--"+name && i+1 < len(args) {
			values = append(values, args[i+1])
		}
	}
	return values
}

// lastFlag returns the value that counts, or "".
func (m *manifest) lastFlag(name string) string {
	values := append([]string{""}, m.flag(name)...)
	return values[len(values)-1]
}

// address is the host:port that the API server advertises. The host may be empty.
func (m *manifest) address() string {
	return net.JoinHostPort(m.lastFlag("advertise-address"), cmp.Or(m.lastFlag("secure-port"), "6443"))
}

// with changes the flags and no other byte.
func (m *manifest) with(f flags) ([]byte, error) {
	m, err := m.replace(m.ClientCA, f.ClientCA, func(previous, arg string) bool {
		return strings.HasPrefix(arg, "--"+clientCAFlag+"=") || previous == "--"+clientCAFlag
	})
	if err == nil && m.Authz != "" && f.Authz != "" {
		m, err = m.replace(m.Authz, f.Authz, func(_, arg string) bool { return arg == m.Authz })
	}
	if err != nil {
		return nil, err
	}
	return m.text, nil
}

// replace changes the end of the selected argument. The same text may also be in a comment or another flag, so it
// tries each occurrence, and takes the one after which the pod differs in only that argument.
func (m *manifest) replace(from, to string, selects func(previous, arg string) bool) (*manifest, error) {
	want := m.pod.DeepCopy()
	for _, container := range want.Spec.Containers {
		if container.Name != m.container.Name {
			continue
		}
		previous := ""
		for _, args := range [][]string{container.Command, container.Args} {
			for i, arg := range args {
				if selects(previous, arg) {
					args[i] = strings.TrimSuffix(arg, from) + to
				}
				previous = arg
			}
		}
	}
	for i := range m.text {
		if rest, ok := bytes.CutPrefix(m.text[i:], []byte(from)); ok {
			edited, err := parseManifest(slices.Concat(m.text[:i], []byte(to), rest))
			if err == nil && reflect.DeepEqual(&edited.pod, want) {
				return edited, nil
			}
		}
	}
	return nil, fmt.Errorf("cannot change only %s in %s: write it out, with no alias or escape", from, manifestPath)
}

// checkMounted returns an error unless the container sees a path of the node under the same name.
func (m *manifest) checkMounted(name string) error {
	var nearest corev1.VolumeMount
	for _, mount := range m.container.VolumeMounts {
		mount.MountPath = path.Clean(mount.MountPath)
		if strings.HasPrefix(name+"/", mount.MountPath+"/") && len(mount.MountPath) > len(nearest.MountPath) {
			nearest = mount
		}
	}
	for _, volume := range m.pod.Spec.Volumes {
		if volume.Name == nearest.Name && volume.HostPath != nil &&
			path.Join(volume.HostPath.Path, nearest.SubPath) == nearest.MountPath {
			return nil
		}
	}
	return fmt.Errorf("the API server's pod does not mount the node's %s at that path: "+
		"add a hostPath volume to %s, and to apiServer.extraVolumes of the ConfigMap kubeadm-config", name, manifestPath)
}

// setFlags edits the manifest as it is now.
func (h Host) setFlags(f flags) error {
	m, err := h.readManifest()
	if err != nil || m.flags == f {
		return err
	}
	text, editErr := m.with(f)
	current, err := h.accessOf(manifestPath)
	if err := cmp.Or(editErr, err); err != nil {
		return err
	}
	return h.write(file{manifestPath, text, current})
}
