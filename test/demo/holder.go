package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/purser/purser/test/lab"
)

// revoke does a person's part where the agents cannot close connections, as without root.
func (d *demo) revoke() {
	request := []string{"revoke", "--cluster", "prod-1", "--class", "on-call", "--id", "demo", "--reason", "laptop stolen"}
	if lab.AgentsEndSessions() == nil {
		d.purser(append(request, "--wait")...)
		return
	}
	d.purser(request...)
	for _, r := range d.Lab.Replicas {
		d.do(func() error {
			return lab.Eventually(d.ctx, func() error {
				if !strings.Contains(d.Run(d.ctx, "revocation", "explain", "demo").Stdout, "restart replica "+r.Address()) {
					return errors.New("the revocation does not ask for a restart")
				}
				return nil
			})
		})
		d.say("The agents may not close connections here, so Purser asks for a restart of " + r.Address())
		d.do(func() error { r.Stop(); return r.Start(d.ctx) })
	}
	d.purser("revocation", "wait", "demo")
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
