package main

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/adapters/setup"
	"github.com/purser/purser/store/evidence"
)

func (c *cli) initCommand() *cobra.Command {
	o := setup.Options{Keys: keyFiles{}}
	cmd := command("init --kubeconfig FILE --name CLUSTER --dir DIR",
		"Prepare a plain cluster, and write the files of its server and its agents")
	cmd.Long = `Apply Purser's RBAC, find the cluster's API servers, and write DIR/purser.yaml, and DIR/nodes/NODE for
each control plane node. DIR holds keys and tokens, so keep it private, and out of Git.

Run it again to renew the tokens, to restore the RBAC, to add a new node, or after purser replace-key. It keeps the
keys, the tokens that are good for 30 more days, and your edits to purser.yaml.`
	flags := cmd.Flags()
	flags.Var((*fileFlag)(&o.Kubeconfig), "kubeconfig", "an administrator's. None of its credentials is copied")
	flags.StringVar(&o.Cluster, "name", "", "the name that Purser will know the cluster by")
	flags.Var((*fileFlag)(&o.Dir), "dir", "where to write the files")
	requireFlags(cmd, "kubeconfig", "name", "dir")
	return action(cmd, func(ctx context.Context, _ []string) error {
		result, err := setup.Run(ctx, o)
		if errors.As(err, new(setup.InputError)) {
			return badInput(err)
		} else if err != nil {
			return err
		}
		progressEach("warning", result.Warnings)
		return printPlain(c.format, result, showInit)
	})
}

// keyFiles is a setup.Keys.
type keyFiles struct{}

func (keyFiles) CreateSigningKey(path string) error {
	_, err := evidence.CreateSigner(path)
	return err
}

func (keyFiles) PublicKey(path string) (string, error) {
	signer, err := readFile(path, evidence.ReadSigner)
	if err != nil {
		return "", err
	}
	return signer.Key().String(), nil
}

func showInit(p *page, r *setup.Result) {
	row := func(name string, f setup.Files) {
		p.row(name, f.Dir, string(f.Change), f.Endpoint, f.TokenExpireTime.Format(time.RFC3339))
	}
	p.row("FOR", "DIRECTORY", "FILES", "API SERVER", "TOKEN EXPIRES")
	row("the server", r.Server)
	for _, node := range r.Nodes {
		row("node "+node.Name, node.Files)
	}
	p.section("Run init again in the 30 days before a token expires. Next, unless you have done so:")
	p.section("1. Give the group on-call its rights. It has none yet. For example:")
	p.row("     kubectl create clusterrolebinding on-call --clusterrole cluster-admin --group on-call")
	p.row("2. Copy purser and the node's directory to each node whose files are new or updated. One at a time, as root:")
	for _, node := range r.Nodes {
		p.rowf("     purser node install --from %s", node.Dir)
	}
	if slices.ContainsFunc(r.Nodes, func(n setup.Node) bool { return n.Worker }) {
		p.row("   A worker needs an agent only to end a certificate of the cluster's own CA, such as admin.conf.")
	}
	p.row("3. Start the server, or send a running one SIGHUP:")
	p.rowf("     purser serve --config %s", filepath.Join(r.Server.Dir, setup.ConfigFile))
	p.row("4. Check that a revocation could finish:")
	p.rowf("     purser doctor --cluster %s", r.Cluster)
}
