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
)

const clientCAFlag = "client-ca-file"

// manifest is the API server's static pod.
type manifest struct {
	text      []byte
	pod       corev1.Pod
	container *corev1.Container
	// clientCA is the value of --client-ca-file.
	clientCA string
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
	if m.clientCA = values[0]; !path.IsAbs(m.clientCA) || strings.Contains(m.clientCA, "$(") {
		return nil, fmt.Errorf("--%s is %.200q: make it an absolute path, with no variable", clientCAFlag, m.clientCA)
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

// withClientCA changes the flag's value and no other byte. The same path may also be in a comment or another flag, so
// it tries each occurrence, and takes the one after which the pod differs in only that argument.
func (m *manifest) withClientCA(value string) ([]byte, error) {
	want := m.pod.DeepCopy()
	for _, container := range want.Spec.Containers {
		if container.Name != m.container.Name {
			continue
		}
		previous := ""
		for _, args := range [][]string{container.Command, container.Args} {
			for i, arg := range args {
				if strings.HasPrefix(arg, "--"+clientCAFlag+"=") || previous == "--"+clientCAFlag {
					args[i] = strings.TrimSuffix(arg, m.clientCA) + value
				}
				previous = arg
			}
		}
	}
	for i := range m.text {
		if rest, ok := bytes.CutPrefix(m.text[i:], []byte(m.clientCA)); ok {
			text := slices.Concat(m.text[:i], []byte(value), rest)
			if edited, err := parseManifest(text); err == nil && reflect.DeepEqual(&edited.pod, want) {
				return text, nil
			}
		}
	}
	return nil, fmt.Errorf("cannot change only --%s in %s: write its value out, with no alias or escape",
		clientCAFlag, manifestPath)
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

// setClientCA edits the manifest as it is now.
func (h Host) setClientCA(value string) error {
	m, err := h.readManifest()
	if err != nil || m.clientCA == value {
		return err
	}
	text, editErr := m.withClientCA(value)
	current, err := h.accessOf(manifestPath)
	if err := cmp.Or(editErr, err); err != nil {
		return err
	}
	return h.write(file{manifestPath, text, current})
}
