//go:build linux

package nodelab

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/purser/purser/test/lab"
)

const (
	// Busybox is an image that each node has. Its one program is /bin/busybox.
	Busybox = "localhost/busybox:lab"
	// Etcd is another.
	Etcd = "registry.k8s.io/etcd:" + etcdTag

	pauseImage = "registry.k8s.io/pause:3.10.1"
	etcdTag    = "3.4.16-0"
)

// image is a container image with one program. It is built here, under the name that kubeadm expects.
type image struct {
	name, program string
	// entrypoint is a JSON array.
	entrypoint string
}

// writeImages writes an archive of each image, and returns their paths.
func writeImages(ctx context.Context, dir string, p programs) (paths []string, _ error) {
	busybox := filepath.Join(p.debian, "bin/busybox")
	if _, err := os.Stat(busybox); err != nil {
		busybox = filepath.Join(p.debian, "usr/bin/busybox") // since Debian 13
	}
	images := []image{
		{pauseImage, busybox, `["/bin/busybox","sh","-c","trap exit TERM; /bin/busybox sleep 2147483647 & wait"]`},
		{Busybox, busybox, "[]"},
		{Etcd, filepath.Join(p.kubernetes, "etcd"), "[]"},
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		tagged := "registry.k8s.io/" + name + ":v" + lab.KubernetesVersion
		images = append(images, image{tagged, filepath.Join(p.kubernetes, name), "[]"})
	}
	for i, image := range images {
		archive, err := image.archive(ctx)
		path := filepath.Join(dir, fmt.Sprintf("image-%d.tar", i))
		if err := errors.Join(err, os.WriteFile(path, archive, 0o600)); err != nil {
			return nil, fmt.Errorf("cannot build the image %s: %w", image.name, err)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// archive returns the image in the format of docker save.
func (i image) archive(ctx context.Context) ([]byte, error) {
	libraries, err := librariesOf(ctx, i.program)
	files := map[string][]byte{}
	add := func(name, source string) {
		data, readErr := os.ReadFile(source)
		files[strings.TrimPrefix(filepath.Clean(name), "/")], err = data, errors.Join(err, readErr)
	}
	add("/bin/"+filepath.Base(i.program), i.program)
	for _, library := range libraries {
		add(library, library)
	}
	layer, layerErr := tarOf(files)
	const config = `{"architecture":%q,"os":"linux","config":{"Env":["PATH=/bin"],"Entrypoint":%s},` +
		`"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`
	archive, archiveErr := tarOf(map[string][]byte{
		"layer.tar":     layer,
		"config.json":   fmt.Appendf(nil, config, runtime.GOARCH, i.entrypoint, sha256.Sum256(layer)),
		"manifest.json": fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, i.name),
	})
	return archive, errors.Join(err, layerErr, archiveErr)
}

var lddPath = regexp.MustCompile(`(/\S+) \(0x`)

// librariesOf includes the loader, which conda-forge's programs need even where ldd calls them static.
func librariesOf(ctx context.Context, program string) (paths []string, _ error) {
	file, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			if err != nil {
				return nil, err
			}
			paths = append(paths, string(bytes.TrimRight(loader, "\x00")))
		}
	}
	out, _ := exec.CommandContext(ctx, "ldd", program).Output() // it fails for a static program
	for _, match := range lddPath.FindAllSubmatch(out, -1) {
		paths = append(paths, string(match[1]))
	}
	return paths, nil
}

func tarOf(files map[string][]byte) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
