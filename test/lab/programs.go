package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	kubernetesVersion = "1.34.3"
	envtestVersion    = "1.34.x"
)

// ErrMissing says that a server is not there, and could not be installed.
var ErrMissing = errors.New("the lab lacks a server")

var kubernetesPrograms = []string{"etcd", "kube-apiserver"}

const howToInstall = `Do one of these:
  - install micromamba, mamba or conda, and run this again;
  - go install sigs.k8s.io/controller-runtime/tools/setup-envtest@latest, put it on PATH, and run this again;
  - put etcd and kube-apiserver 1.28 or later into one directory, and set KUBEBUILDER_ASSETS to it`

// findPrograms returns the directory that holds etcd and kube-apiserver.
func findPrograms(ctx context.Context) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if !hasPrograms(dir, kubernetesPrograms) {
			return "", fmt.Errorf("%w: put etcd and kube-apiserver into KUBEBUILDER_ASSETS (%s), or unset it", ErrMissing, dir)
		}
		return dir, nil
	}
	var failures strings.Builder
	fromConda := func(ctx context.Context) (string, error) {
		packages := []string{"kubernetes-server=" + kubernetesVersion, "etcd"}
		return fromCondaForge(ctx, "lab-"+kubernetesVersion, packages, kubernetesPrograms...)
	}
	for _, install := range []func(context.Context) (string, error){fromConda, fromEnvtest} {
		dir, err := install(ctx)
		if err == nil && hasPrograms(dir, kubernetesPrograms) {
			return dir, nil
		}
		if err != nil {
			fmt.Fprintf(&failures, "%v\n", err)
		}
	}
	return "", fmt.Errorf("%w: etcd and kube-apiserver.\n%s%s", ErrMissing, failures.String(), howToInstall)
}

func hasPrograms(dir string, programs []string) bool {
	return dir != "" && !slices.ContainsFunc(programs, func(program string) bool {
		_, err := exec.LookPath(filepath.Join(dir, program))
		return err != nil
	})
}

// fromCondaForge installs once into the user's cache. It returns "" if there is no installer.
func fromCondaForge(ctx context.Context, name string, packages []string, programs ...string) (string, error) {
	prefix := cacheDir(name)
	if os.Geteuid() == 0 && slices.Contains(programs, "initdb") {
		prefix = filepath.Join("/var/cache/purser", name) // PostgreSQL will run as another user, who cannot enter root's home
	}
	unlock, err := lock(prefix)
	if err != nil {
		return "", err
	}
	defer unlock()
	bin, done := filepath.Join(prefix, "bin"), filepath.Join(prefix, ".installed")
	if _, err := os.Stat(done); err == nil && hasPrograms(bin, programs) {
		return bin, nil
	}
	var failures error
	for _, installer := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(installer); err != nil {
			continue
		}
		fmt.Fprintf(os.Stderr, "Installing %s from conda-forge into %s\n", strings.Join(packages, " and "), prefix)
		if err := os.RemoveAll(prefix); err != nil {
			return "", err
		}
		args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		out, err := exec.CommandContext(ctx, installer, append(args, packages...)...).CombinedOutput()
		if err == nil {
			return bin, os.WriteFile(done, nil, 0o600)
		}
		failures = errors.Join(failures, fmt.Errorf("%s failed: %w\n%s", installer, err, tail(string(out))))
	}
	return "", failures
}

// Find returns a program's path: from conda-forge if it has a package there, and else from PATH.
func Find(ctx context.Context, program, condaPackage string) (string, error) {
	var err error
	if condaPackage != "" {
		var dir string
		dir, err = fromCondaForge(ctx, strings.Replace(condaPackage, "=", "-", 1), []string{condaPackage}, program)
		if dir != "" {
			return filepath.Join(dir, program), nil
		}
		err = errors.Join(err, errors.New("micromamba, mamba or conda would install it"))
	}
	if path, lookErr := exec.LookPath(program); lookErr == nil {
		return path, nil
	}
	return "", errors.Join(fmt.Errorf("%w: put %s on PATH", ErrMissing, program), err)
}

func fromEnvtest(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, "setup-envtest", "use", envtestVersion, "--print", "path")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("setup-envtest failed: %w\n%s", err, tail(stderr.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
