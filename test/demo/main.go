// Demo revokes a kubeconfig on two real API servers or, with the argument "accounts",
// takes an AWS account on moto through its life. It checks each thing that it shows.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/test/lab"
)

const config = `clusters:
  - name: prod-1
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    signerClasses:
      - {name: on-call, signerSecret: on-call-signer, bundleConfigMap: on-call-ca,
         leaves: [{secret: on-call-admin, commonName: on-call, groups: ["system:masters"]}]}
    apiServers: {endpoints: $ENDPOINTS}
`

const leaf = "on-call-admin"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed stdout must not skip the clean-up
	replicas, story := 2, (*demo).revocation
	if slices.Contains(os.Args[1:], "accounts") {
		replicas, story = 1, (*demo).accounts
	}
	say("Starting etcd and kube-apiserver on loopback")
	l, err := lab.Start(ctx, replicas)
	if err != nil {
		return err
	}
	defer func() {
		say("Cleaning up")
		err = errors.Join(err, l.Stop())
	}()
	site, err := l.NewSite(ctx)
	if err != nil {
		return err
	}
	defer site.Stop()

	d := &demo{ctx: ctx, Site: site}
	story(d)
	return d.err
}

func (d *demo) revocation() {
	d.say("Starting purser serve, with an agent for each of the two replicas")
	d.do(func() error { return errors.Join(d.Configure(config), d.Serve(d.ctx), d.AwaitTrusted(d.ctx, "prod-1")) })
	d.purser("class", "list")

	d.say("A break-glass kubeconfig works on both replicas. Then it leaks")
	d.save("leaked.kubeconfig", leaf)
	d.try("leaked.kubeconfig", http.StatusCreated)

	d.say("The holder watches all Secrets, and tries each key that they see")
	var holder *lab.Holder
	d.do(func() error {
		leaked, err := d.ReadPair(d.ctx, leaf)
		if err == nil {
			holder, err = d.Lab.NewHolder(d.ctx, leaked)
		}
		return err
	})
	if holder != nil {
		defer holder.Stop()
	}
	d.showHolder(holder, true)

	d.say("Revoking it")
	d.revoke()

	d.say("The holder's watches are closed, and nothing that they saw works. A new kubeconfig does")
	d.showHolder(holder, false)
	d.save("new.kubeconfig", leaf)
	d.try("leaked.kubeconfig", http.StatusUnauthorized)
	d.try("new.kubeconfig", http.StatusCreated)

	d.say("The history")
	d.purser("history", "revocation/demo")

	d.say("An auditor gets a receipt and the public key, and needs no server")
	d.purserTo("receipt.json", "audit", "receipt", "demo")
	d.purserTo("purser.pub", "audit", "key")
	d.do(func() error { d.Server.Terminate(); return nil })
	d.purser("audit", "verify", "receipt.json", "--key", "purser.pub", "--cert", "leaked.kubeconfig")
}

// demo stops at its first error.
type demo struct {
	*lab.Site
	ctx context.Context
	err error
}

func (d *demo) do(step func() error) {
	if d.err == nil {
		d.err = step()
	}
}

func say(title string) { fmt.Printf("\n== %s\n", title) }

func (d *demo) say(title string) { d.do(func() error { say(title); return nil }) }

func (d *demo) purser(args ...string) {
	d.do(func() error {
		fmt.Println("$ purser", shown(args))
		cmd := d.Command(d.ctx, args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	})
}

func (d *demo) purserTo(file string, args ...string) {
	d.do(func() error {
		fmt.Println("$ purser", shown(args), ">", file)
		result := d.Run(d.ctx, args...)
		return errors.Join(result.Err(), os.WriteFile(d.Path(file), []byte(result.Stdout), 0o600))
	})
}

func shown(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = arg; strings.Contains(arg, " ") {
			words[i] = strconv.Quote(arg)
		}
	}
	return strings.Join(words, " ")
}

func (d *demo) save(file, secret string) {
	d.do(func() error {
		leaf, err := d.ReadPair(d.ctx, secret)
		if err != nil {
			return err
		}
		return d.Lab.WriteKubeconfig(d.Path(file), leaf)
	})
}

func (d *demo) try(file string, want int) {
	d.do(func() error {
		kubeconfig, err := clientcmd.BuildConfigFromFlags("", d.Path(file))
		if err != nil {
			return err
		}
		for _, r := range d.Lab.Replicas {
			status, err := r.Try(d.ctx, lab.Pair{Cert: kubeconfig.CertData, Key: kubeconfig.KeyData})
			if err != nil {
				return err
			}
			fmt.Printf("%-18s on %s: %d %s\n", file, r.Address(), status, http.StatusText(status))
			if status != want {
				return fmt.Errorf("the answer should have been %d", want)
			}
		}
		return nil
	})
}
