//go:build !noaws

package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/purser/purser/test/lab"
)

const (
	fleetEntry = `  - name: %s
    labels: {env: %s, region: %s}
    kubeconfig: %s
    namespace: %s
    signerClasses:
      - {name: on-call, signerSecret: on-call-signer, bundleConfigMap: on-call-ca,
         leaves: [{secret: on-call-admin, commonName: on-call, groups: [on-call]}]}
      - {name: ci, signerSecret: ci-signer, bundleConfigMap: ci-ca, leaves: [{secret: ci-user, commonName: ci}]}
    apiServers: {endpoints: [%s]}
`
	// The rule gives the visitor something to approve: bob, who has a client certificate, asks for it.
	teamConfig = `aws:
  emailTemplate: aws+{name}@example.com
  accountLimit: 6
  regions: [us-east-1]
  kubeconfig: purser.kubeconfig
  pools: [{name: sandbox, size: 2, maxTTL: 168h}]
grpc: {address: "%s", certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt}
access: [{role: operator, users: [bob]}]
approvals: [{actions: [block], clusterSelector: env=staging, expireAfter: 24h}]
`
	rotateEvery = 2 * time.Minute
)

// member is one cluster of the fleet.
type member struct {
	name, env, region string
	site              *lab.Site
}

func (d *demo) console() {
	fleet := []*member{{"prod-eu", "prod", "eu", d.Site}, {"prod-us", "prod", "us", nil},
		{"staging", "staging", "eu", nil}}
	d.say("Starting two more clusters, moto in place of AWS, and purser serve")
	for _, m := range fleet[1:] {
		defer d.startCluster(m)()
	}
	var moto *lab.Moto
	var ui *lab.Process
	defer func() { ui.Kill(); moto.Stop() }()
	var tenant, address, url string
	d.do(func() (err error) {
		if moto, err = lab.StartMoto(d.ctx, d.Dir); err == nil {
			d.AWS = moto.URL
			tenant, err = d.AddTenant(d.ctx)
		}
		return err
	})
	d.do(func() (err error) { address, err = d.serveFleet(fleet); return err })

	d.say("Giving it a past")
	d.leaveIncidents(address)
	d.leaveClaims(moto, tenant)
	d.do(func() (err error) { ui, url, err = d.StartUI(d.ctx); return err })
	d.do(func() error {
		fmt.Printf("\nThe console is at %s/\nA leaked file to contain: %s\nCtrl-C stops everything.\n", url,
			d.Path("dave.kubeconfig"))
		return d.keepAlive(fleet)
	})
}

// startCluster returns the function that stops the cluster.
func (d *demo) startCluster(m *member) (stop func()) {
	var l *lab.Lab
	d.do(func() (err error) {
		if l, err = lab.Start(d.ctx, 1); err == nil {
			m.site, err = l.NewSite(d.ctx)
		}
		return err
	})
	return func() {
		if m.site != nil {
			m.site.Stop()
		}
		if l != nil {
			d.err = errors.Join(d.err, l.Stop())
		}
	}
}

// serveFleet returns the address of the API on TCP.
func (d *demo) serveFleet(fleet []*member) (string, error) {
	config := "clusters:\n"
	for _, m := range fleet {
		var endpoints []string
		for _, r := range m.site.Lab.Replicas {
			endpoints = append(endpoints, r.URL())
		}
		config += fmt.Sprintf(fleetEntry, m.name, m.env, m.region, m.site.Path("purser.kubeconfig"), m.site.Namespace,
			strings.Join(endpoints, ", "))
	}
	ca, caErr := lab.NewCA("team")
	ports, portErr := lab.FreePorts(1)
	if err := errors.Join(caErr, portErr); err != nil {
		return "", err
	}
	address := fmt.Sprint("127.0.0.1:", ports[0])
	serving, servingErr := ca.Server()
	bob, bobErr := ca.Client("bob")
	err := errors.Join(servingErr, bobErr, ca.Save(d.Path("ca")), serving.Save(d.Path("tls")), bob.Save(d.Path("bob")),
		d.Configure(config+fmt.Sprintf(teamConfig, address)), d.Serve(d.ctx))
	for _, m := range fleet {
		if err == nil {
			err = errors.Join(d.AwaitTrusted(d.ctx, m.name), m.site.MakeAdmin(d.ctx, "on-call"))
		}
	}
	return address, err
}

// quietly runs a command that must exit with this status.
func (d *demo) quietly(exit int, args ...string) {
	d.do(func() error {
		fmt.Println("$ purser", shown(args))
		if result := d.Run(d.ctx, args...); result.Exit != exit {
			return fmt.Errorf("exit status %d: %s%s", result.Exit, result.Stdout, result.Stderr)
		}
		return nil
	})
}

func (d *demo) leaveIncidents(address string) {
	d.do(func() error { return d.AwaitCanBlock(d.ctx) })
	d.quietly(0, "revoke", "--selector", "env=prod", "--class", "ci", "--id", "ci-runner", "--wait",
		"--reason", "a CI runner was compromised")
	for _, user := range []string{"alice", "carol", "dave"} {
		d.purserTo(user+".kubeconfig", "credential", "issue", "--cluster", "prod-eu", "--class", "on-call",
			"--user", user, "--group", "on-call", "--ttl", "24h")
	}
	d.quietly(0, "contain", "alice.kubeconfig", "--id", "stolen-laptop", "--reason", "laptop stolen on a train", "--wait")
	d.quietly(1, "block", "create", "--cluster", "staging", "--user", "mallory", "--reason", "left the company",
		"--server", address, "--cacert", "ca.crt", "--cert", "bob.crt", "--key", "bob.key")
}

func (d *demo) leaveClaims(moto *lab.Moto, tenant string) {
	for _, id := range []string{"payments", "search"} {
		d.quietly(0, "claim", "create", id, "--pool", "sandbox", "--legal-entity", "acme", "--secret", tenant+"/"+id,
			"--ttl", "36h", "--wait")
	}
	account := d.claim("search").GetAwsAccountId()
	d.do(func() error {
		return errors.Join(lab.FillBucket(d.ctx, moto.As(account), "search-index"),
			lab.LeaveRoleForStranger(d.ctx, moto.As(account)))
	})
	d.quietly(1, "claim", "release", "search", "--wait")
}

// keepAlive rotates a class on all clusters, again and again. In the first half of each round, one cluster's agent is
// down, so the campaign stalls and recovers.
func (d *demo) keepAlive(fleet []*member) error {
	flaky := fleet[1].site
	replica := flaky.Lab.Replicas[0]
	pause := func() bool {
		select {
		case <-d.ctx.Done():
			return false
		case <-time.After(rotateEvery / 2):
			return true
		}
	}
	for round := 1; ; round++ {
		flaky.StopAgent(replica)
		// its page has the result
		d.Run(d.ctx, "revoke", "--selector", "env", "--class", "ci", "--routine", "--stall-after", "10s",
			"--id", fmt.Sprint("weekly-", round), "--reason", "weekly rotation")
		if !pause() {
			return nil
		}
		err := flaky.StartAgent(replica)
		for _, m := range fleet {
			err = errors.Join(err, m.site.RenewTokens(d.ctx))
		}
		if err != nil || !pause() {
			return err
		}
	}
}
