package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/purser/purser/test/lab"
)

// finish starts an incident or a revocation. It does a person's part where the agents cannot close connections, as
// without root.
func (d *demo) finish(kind, id string, request ...string) {
	if request = append(request, "--id", id); lab.AgentsEndSessions() == nil {
		d.purser(append(request, "--wait")...)
		return
	}
	d.purser(request...)
	for _, r := range d.Lab.Replicas {
		d.do(func() error {
			return lab.Eventually(d.ctx, func() error {
				if !strings.Contains(d.Run(d.ctx, kind, "explain", id).Stdout, "restart replica "+r.Address()) {
					return errors.New("the " + kind + " does not ask for a restart")
				}
				return nil
			})
		})
		d.say("The agents may not close connections here, so Purser asks for a restart of " + r.Address())
		d.do(func() error { r.Stop(); return r.Start(d.ctx) })
	}
	d.purser(kind, "wait", id)
}

func (d *demo) pairIn(file string) (pair lab.Pair) {
	d.do(func() error {
		kubeconfig, err := clientcmd.BuildConfigFromFlags("", d.Path(file))
		if err == nil {
			pair = lab.Pair{Cert: kubeconfig.CertData, Key: kubeconfig.KeyData}
		}
		return err
	})
	return pair
}

func (d *demo) try(file string, want int) {
	pair := d.pairIn(file)
	for _, r := range d.Lab.Replicas {
		d.do(func() error {
			status, err := r.Try(d.ctx, pair)
			if err != nil {
				return err
			}
			if fmt.Printf("%-18s on %s: %d %s\n", file, r.Address(), status, http.StatusText(status)); status != want {
				return fmt.Errorf("the answer should have been %d", want)
			}
			return nil
		})
	}
}

// newHolder returns nil after an error.
func (d *demo) newHolder(file string) (holder *lab.Holder) {
	pair := d.pairIn(file)
	d.do(func() (err error) {
		holder, err = d.Lab.NewHolder(d.ctx, pair)
		return err
	})
	return holder
}

func (d *demo) showHolder(holder *lab.Holder, wantIn bool) {
	d.do(func() error {
		var working []string
		err := lab.Eventually(d.ctx, func() (err error) {
			if working, err = holder.Working(d.ctx); err == nil && wantIn != (len(holder.Watches())+len(working) > 0) {
				err = fmt.Errorf("the holder has the watches %q and the certificates %q", holder.Watches(), working)
			}
			return err
		})
		if err == nil {
			fmt.Println("open watches:        ", cmp.Or(strings.Join(holder.Watches(), ", "), "none"))
			fmt.Println("working certificates:", cmp.Or(strings.Join(working, ", "), "none"))
		}
		return err
	})
}
