//go:build !noaws

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"google.golang.org/protobuf/encoding/protojson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

const accountsConfig = `aws:
  emailTemplate: aws+{name}@example.com
  accountLimit: 3
  regions: [us-east-1]
  kubeconfig: purser.kubeconfig
  pools: [{name: default, size: 2}]
`

func (d *demo) accounts() {
	var moto *lab.Moto
	var namespace string
	defer func() { moto.Stop() }()
	d.say("Starting moto in place of AWS, and purser serve")
	d.do(func() (err error) {
		if moto, err = lab.StartMoto(d.ctx, d.Dir); err != nil {
			return err
		}
		d.AWS = moto.URL
		namespace, err = d.AddTenant(d.ctx)
		return errors.Join(err, d.Configure(accountsConfig), d.Serve(d.ctx))
	})

	d.say("The pool fills")
	d.do(func() error {
		return d.Server.Until(d.ctx, func() error {
			if out := d.Run(d.ctx, "pool", "get", "default").Stdout; !strings.Contains(out, "2 ready") {
				return errors.New(out)
			}
			return nil
		})
	})
	d.purser("pool", "list")
	d.purser("account", "list")

	d.say("A claim gets an account, and a key that works")
	d.purser("claim", "create", "payments", "--pool", "default", "--legal-entity", "acme",
		"--secret", namespace+"/aws", "--wait")
	first := d.claim("payments")
	d.do(func() error {
		secret, err := d.Lab.Core.Secrets(namespace).Get(d.ctx, "aws", metav1.GetOptions{})
		if err != nil {
			return err
		}
		tenant := moto.WithKey(string(secret.Data["aws_access_key_id"]), string(secret.Data["aws_secret_access_key"]))
		if caller, err := lab.Caller(d.ctx, tenant); err != nil || caller != first.GetAwsAccountId() {
			return errors.Join(err, fmt.Errorf("the key is one of account %q", caller))
		}
		fmt.Printf("\nThe Secret's key is one of account %s. The tenant makes a bucket with it.\n", first.GetAwsAccountId())
		return lab.FillBucket(d.ctx, tenant, "acme-data")
	})
	d.do(func() error { return d.inventory(moto.As(first.GetAwsAccountId()), 1) })

	d.say("The release takes the key away, and cleans the account")
	d.purser("claim", "release", "payments", "--wait")
	d.do(func() error { return d.inventory(moto.As(first.GetAwsAccountId()), 0) })

	d.say("Another legal entity gets the other account. The first gets its own again")
	d.purser("claim", "create", "search", "--pool", "default", "--legal-entity", "globex",
		"--secret", namespace+"/search", "--wait")
	d.purser("claim", "create", "billing", "--pool", "default", "--legal-entity", "acme",
		"--secret", namespace+"/aws", "--wait")
	other, again := d.claim("search"), d.claim("billing")
	d.do(func() error {
		if other.GetAccount() == first.GetAccount() || again.GetAccount() != first.GetAccount() {
			return errors.New("the wrong claim got the account")
		}
		return nil
	})

	d.say("The account's history")
	d.purser("history", "account/"+first.GetAccount())
}

func (d *demo) claim(id string) *pb.Claim {
	claim := &pb.Claim{}
	d.do(func() error {
		return protojson.Unmarshal([]byte(d.Run(d.ctx, "claim", "get", id, "-o", "json").Stdout), claim)
	})
	return claim
}

// inventory checks that an account has so many keys, and as many buckets.
func (d *demo) inventory(account aws.Config, want int) error {
	keys, keysErr := lab.AccessKeys(d.ctx, account)
	buckets, bucketsErr := lab.Buckets(d.ctx, account)
	fmt.Printf("In the account: keys %v, buckets %v\n", keys, buckets)
	if !slices.Equal([]int{len(keys), len(buckets)}, []int{want, want}) {
		return fmt.Errorf("there should have been %d of each", want)
	}
	return errors.Join(keysErr, bucketsErr)
}
