// Demo contains a leaked kubeconfig on two real API servers or, with the argument "accounts", takes an AWS account on
// moto through its life. It checks each thing that it shows. With "console", it keeps a small fleet to click through.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/purser/purser/test/lab"
)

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
	replicas, story := 2, (*demo).leak
	if slices.Contains(os.Args[1:], "accounts") {
		replicas, story = 1, (*demo).accounts
	} else if slices.Contains(os.Args[1:], "console") {
		story = (*demo).console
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
