package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Site is one installation of Purser on a lab, with the shipped RBAC. Its agents
// own the replicas' client CA files, so a lab has one site at a time.
type Site struct {
	Lab       *Lab
	Namespace string
	// Dir has purser.yaml, purser.kubeconfig and the data directory.
	Dir    string
	Server *Process
	// AWS is the endpoint of the server's calls to AWS. It must be on loopback.
	AWS string
	// twin is empty, or tells the data directory, the config and the log of a further server from the first's.
	twin   string
	agents map[*Replica]*Process
}

// NewSite makes a namespace, and starts an agent for each replica.
func (l *Lab) NewSite(ctx context.Context) (_ *Site, err error) {
	l.sites++
	s := &Site{Lab: l, Namespace: fmt.Sprintf("site-%d", l.sites), agents: map[*Replica]*Process{}}
	s.Dir = l.Path(s.Namespace)
	err = errors.Join(os.Mkdir(s.Dir, 0o700), s.Grant(ctx), s.RenewTokens(ctx))
	for _, r := range l.Replicas {
		err = errors.Join(err, r.ResetAuthz(), s.StartAgent(r))
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// RenewTokens writes the kubeconfigs of the server and the agents, which then work for an hour.
func (s *Site) RenewTokens(ctx context.Context) error {
	return errors.Join(
		s.Lab.WriteTokenKubeconfig(ctx, s.Path("purser.kubeconfig"), s.Namespace, "purser"),
		s.Lab.WriteTokenKubeconfig(ctx, s.Path("agent.kubeconfig"), s.Namespace, "purser-agent"),
	)
}

// Grant applies the shipped RBAC of the server and the agents.
func (s *Site) Grant(ctx context.Context) error {
	rbac, err := Manifest("rbac.yaml")
	agentRBAC, agentErr := Manifest("agent-rbac.yaml")
	if err := errors.Join(err, agentErr); err != nil {
		return err
	}
	return s.Lab.Apply(ctx, strings.ReplaceAll(rbac+"---\n"+agentRBAC, "purser-system", s.Namespace))
}

// MakeAdmin binds a group to cluster-admin, for as long as the lab runs.
func (s *Site) MakeAdmin(ctx context.Context, group string) error {
	return s.Lab.Apply(ctx, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding,
metadata: {name: %s-admin}, subjects: [{kind: Group, name: %[1]s}],
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}`, group))
}

// AwaitCanBlock waits until each replica has loaded its agent's authorization file.
func (s *Site) AwaitCanBlock(ctx context.Context) error {
	return Eventually(ctx, func() error {
		if out := s.Run(ctx, "doctor").Stdout; !strings.Contains(out, "the cluster can block") {
			return errors.New(out)
		}
		return nil
	})
}

// Twin returns the site with another server, whose files are dataSUFFIX, purserSUFFIX.yaml and serveSUFFIX.log.
// Its Stop ends only that server.
func (s *Site) Twin(suffix string) *Site {
	return &Site{Lab: s.Lab, Namespace: s.Namespace, Dir: s.Dir, AWS: s.AWS, twin: suffix}
}

// AddTenant makes a namespace for claims' Secrets, with the shipped RBAC, and returns its name.
func (s *Site) AddTenant(ctx context.Context) (string, error) {
	name := s.Namespace + "-tenant"
	rbac, err := Manifest("claims-rbac.yaml")
	if err != nil {
		return "", err
	}
	rbac = "apiVersion: v1\nkind: Namespace\nmetadata: {name: tenant-a}\n---\n" + rbac
	return name, s.Lab.Apply(ctx, strings.NewReplacer("tenant-a", name, "purser-system", s.Namespace).Replace(rbac))
}

// Stop kills the server and the agents.
func (s *Site) Stop() {
	s.Server.Kill()
	for r := range s.agents {
		s.StopAgent(r)
	}
}

// Path returns the path of one of the site's files.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Address is the server's address.
func (s *Site) Address() string { return "unix://" + s.Path("data"+s.twin+"/purser.sock") }

// Configure writes purser.yaml. In config, $NAMESPACE and $ENDPOINTS stand for the site's own.
func (s *Site) Configure(config string) error {
	var urls []string
	for _, r := range s.Lab.Replicas {
		urls = append(urls, r.URL())
	}
	config = strings.NewReplacer("$NAMESPACE", s.Namespace, "$ENDPOINTS", "["+strings.Join(urls, ", ")+"]").Replace(config)
	return os.WriteFile(s.Path("purser"+s.twin+".yaml"), []byte(config), 0o600)
}

// Serve starts purser serve, and waits until it answers.
func (s *Site) Serve(ctx context.Context) (err error) {
	s.Server, err = spawn(s.Path("serve"+s.twin+".log"), AWSEnv(cmp.Or(s.AWS, deadEnd)), s.Lab.Purser, "serve",
		"--config", s.Path("purser"+s.twin+".yaml"), "--data-dir", s.Path("data"+s.twin), "--log-level", "debug")
	if err != nil {
		return err
	}
	return s.Server.Until(ctx, func() error { _, err := s.classes(ctx, ""); return err })
}

// concurrentCommands do more than call the server, on several goroutines, so they keep the race detector.
var concurrentCommands = []string{"serve", "agent", "audit", "backup", "restore", "migrate", "replace-key"}

// Command prepares a purser command that calls the site's server.
func (s *Site) Command(ctx context.Context, args ...string) *exec.Cmd {
	binary := s.Lab.Client
	if len(args) > 0 && slices.Contains(concurrentCommands, args[0]) {
		binary = s.Lab.Purser
	}
	cmd := command(ctx, binary, args...)
	cmd.Dir, cmd.Env = s.Dir, append(cmd.Env, "PURSER_SERVER="+s.Address(), "XDG_CACHE_HOME="+s.Path("cache"))
	return cmd
}

// Result is how a command went.
type Result struct {
	Stdout, Stderr string
	// Exit is -1 if the command did not run to its end.
	Exit int
}

// Err returns nil if the command exited 0.
func (r Result) Err() error {
	if r.Exit == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d: %s", r.Exit, r.Stderr)
}

// Run runs a purser command.
func (s *Site) Run(ctx context.Context, args ...string) Result {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := s.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		stderr.WriteString(err.Error())
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Exit: cmd.ProcessState.ExitCode()}
}
