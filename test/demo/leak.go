package main

import (
	"errors"
	"net/http"
)

const config = `clusters:
  - name: prod-1
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    signerClasses:
      - {name: on-call, signerSecret: on-call-signer, bundleConfigMap: on-call-ca,
         leaves: [{secret: on-call-admin, commonName: on-call, groups: [on-call]}]}
    apiServers: {endpoints: $ENDPOINTS}
`

func (d *demo) leak() {
	d.say("Starting purser serve, with an agent for each of the two replicas")
	d.do(func() error { return errors.Join(d.Configure(config), d.Serve(d.ctx), d.AwaitTrusted(d.ctx, "prod-1")) })
	d.do(func() error { return errors.Join(d.MakeAdmin(d.ctx, "on-call"), d.AwaitCanBlock(d.ctx)) })
	d.purser("class", "list")

	d.say("Two people get credentials of one class")
	for _, user := range []string{"alice", "bob"} {
		d.purserTo(user+".kubeconfig", "credential", "issue", "--cluster", "prod-1", "--class", "on-call",
			"--user", user, "--group", "on-call")
		d.try(user+".kubeconfig", http.StatusCreated)
	}

	d.say("Alice's laptop is stolen. The thief watches all Secrets, and tries each key that they see")
	holder := d.newHolder("alice.kubeconfig")
	if holder != nil {
		defer holder.Stop()
	}
	d.showHolder(holder, true)

	d.say("Containing it")
	d.finish("incident", "stolen", "contain", "alice.kubeconfig", "--reason", "laptop stolen")

	d.say("The thief's watches are closed, and nothing that they saw works. Bob goes on working")
	d.showHolder(holder, false)
	d.try("alice.kubeconfig", http.StatusForbidden)
	d.try("bob.kubeconfig", http.StatusCreated)

	d.say("Where a whole class must go, a revocation replaces its CA")
	d.finish("revocation", "demo", "revoke", "--cluster", "prod-1", "--class", "on-call", "--reason", "team dissolved")
	d.try("bob.kubeconfig", http.StatusUnauthorized)

	d.say("An auditor gets a receipt and the public key, and needs no server")
	d.purserTo("receipt.json", "audit", "receipt", "demo")
	d.purserTo("purser.pub", "audit", "key")
	d.do(func() error { d.Server.Terminate(); return nil })
	d.purser("audit", "verify", "receipt.json", "--key", "purser.pub", "--cert", "bob.kubeconfig")
}
