package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/organizations"
	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
)

// awsSite is a site on moto, with a namespace for claims' Secrets.
type awsSite struct {
	site
	moto   *lab.Moto
	tenant string
	// secrets has each secret key that was seen.
	secrets []string
}

func newAWSSite(t *testing.T, section string) *awsSite {
	s := unservedAWSSite(t, section)
	s.must(s.Serve(s.ctx))
	return s
}

func unservedAWSSite(t *testing.T, section string) *awsSite {
	s := &awsSite{site: newSite(t), moto: lab.NewMoto(t)}
	var err error
	s.tenant, err = s.AddTenant(s.ctx)
	s.must(err)
	roots, err := organizations.NewFromConfig(s.moto.As(lab.MotoManagement)).ListRoots(s.ctx,
		&organizations.ListRootsInput{})
	s.must(err)
	s.AWS = s.moto.URL
	s.must(s.Configure(fmt.Sprintf("aws: {emailTemplate: 'aws+{name}@example.com', regions: [us-east-1], "+
		"kubeconfig: purser.kubeconfig, ouBase: %s, %s}", *roots.Roots[0].Id, section)))
	return s
}

// resource has the fields that users' scripts read.
type resource struct {
	ID, State, Account, AWSAccountID string
	Paused                           bool
}

func decode[T any](s site, args ...string) (value T) {
	s.t.Helper()
	s.must(json.Unmarshal([]byte(s.purser(0, append(args, "-o", "json")...).Stdout), &value))
	return value
}

func (s *awsSite) awaitOne(args ...string) (found resource) {
	s.t.Helper()
	s.eventually(func() error {
		all := decode[[]resource](s.site, args...)
		if len(all) != 1 {
			return fmt.Errorf("purser %q lists %v", args, all)
		}
		found = all[0]
		return nil
	})
	return found
}

func (s *awsSite) create(id, entity string, flags ...string) []string {
	return append([]string{"claim", "create", id, "--pool", "default", "--legal-entity", entity, "--secret",
		s.tenant + "/" + id, "--timeout", "1m"}, flags...)
}

// key returns the id of the key in a claim's Secret, which must be the account's only one, and a config with it.
func (s *awsSite) key(claim, accountID string, others ...string) (string, aws.Config) {
	s.t.Helper()
	secret, err := s.Lab.Core.Secrets(s.tenant).Get(s.ctx, claim, metav1.GetOptions{})
	s.must(err)
	id, key := string(secret.Data["aws_access_key_id"]), string(secret.Data["aws_secret_access_key"])
	s.secrets = append(s.secrets, key, base64.StdEncoding.EncodeToString([]byte(key)))
	config := s.moto.WithKey(id, key)
	if caller, err := lab.Caller(s.ctx, config); caller != accountID ||
		!slices.Equal(s.keys(accountID), append(others, id)) {
		s.t.Fatalf("key %s is one of account %s (%v), and account %s has %q", id, caller, err, accountID, s.keys(accountID))
	}
	return id, config
}

func (s *awsSite) keys(accountID string) []string {
	keys, err := lab.AccessKeys(s.ctx, s.moto.As(accountID))
	s.must(err)
	return keys
}

func (s *awsSite) buckets(accountID string) string {
	buckets, err := lab.Buckets(s.ctx, s.moto.As(accountID))
	s.must(err)
	return strings.Join(buckets, " ")
}

// checkEvidence looks for secret keys, and compares a replay with what each stream's get prints.
func (s *awsSite) checkEvidence(streams ...string) {
	s.t.Helper()
	s.eventually(func() error { // until nothing moves between the export and the gets
		s.save("export", "audit export")
		for _, stream := range streams {
			machine, id, _ := strings.Cut(stream, "/")
			if diff := cmp.Diff(s.purser(0, machine, "get", id, "-o", "json").Stdout,
				s.purser(0, "audit", "replay", "export", "--stream", stream, "-o", "json").Stdout); diff != "" {
				return fmt.Errorf("%s (-live +replayed):\n%s", stream, diff)
			}
		}
		return nil
	})
	s.save("key", "audit key")
	s.purser(0, "audit", "verify", "export", "--key", "key")
	s.save("accounts", "account export")
	s.save("history", "history -o json")
	for _, name := range []string{"export", "accounts", "history", "serve.log", "data/log.db"} {
		data, err := os.ReadFile(s.Path(name))
		s.must(err)
		for _, secret := range s.secrets {
			if strings.Contains(string(data), secret) {
				s.t.Errorf("%s has a secret key", name)
			}
		}
	}
}

func TestTheLifeOfAnAccount(t *testing.T) {
	t.Parallel()
	s := newAWSSite(t, "accountLimit: 2, supportCase: true, pools: [{name: default, size: 5}]")
	s.must(lab.FillBucket(s.ctx, s.moto.As(lab.MotoManagement), "management"))
	account := s.awaitOne("account", "list", "--state", "Ready")
	id := account.AWSAccountID

	var racing sync.WaitGroup
	for i := range 5 {
		racing.Go(func() {
			if err := s.Run(s.ctx, s.create(fmt.Sprint("c", i), fmt.Sprint("entity-c", i))...).Err(); err != nil {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	winner := s.awaitOne("claim", "list", "--state", "Ready")
	if pending := decode[[]resource](s.site, "claim", "list", "--state", "Pending"); winner.Account != account.ID ||
		len(pending) != 4 {
		t.Fatalf("%v won, and %v wait", winner, pending)
	}
	s.contains(s.purser(1, "account", "close", id).Stderr, "claim "+winner.ID+" holds the account")
	old, tenant := s.key(winner.ID, id)
	s.must(lab.FillBucket(s.ctx, tenant, "tenant"))
	s.purser(0, "account", "rotate", account.ID)
	s.eventually(func() error {
		if keys := s.keys(id); slices.Contains(keys, old) {
			return fmt.Errorf("it has the keys %q", keys)
		}
		return nil
	})
	s.key(winner.ID, id)
	s.purser(0, "backup", "backup")

	s.purser(0, "claim", "release", winner.ID)
	s.Server.Kill()
	s.must(s.Serve(s.ctx))
	s.purser(0, "claim", "release", winner.ID, "--wait", "--timeout", "1m")
	if _, err := s.Lab.Core.Secrets(s.tenant).Get(s.ctx, winner.ID, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the Secret is still there (%v)", err)
	}
	if len(s.keys(id)) > 0 || s.buckets(id) != "" || s.buckets(lab.MotoManagement) != "management" {
		t.Fatalf("it has the keys %q and the buckets %q, and the management account has %q", s.keys(id), s.buckets(id),
			s.buckets(lab.MotoManagement))
	}

	// Four claims of others came earlier.
	if again := decode[resource](s.site,
		s.create("again", "entity-"+winner.ID, "--wait")...); again.Account != account.ID {
		t.Fatalf("the same legal entity gets %v", again)
	}
	_, tenant = s.key("again", id)
	s.must(lab.FillBucket(s.ctx, tenant, "second-tenant"))
	s.contains(s.purser(1, s.create("late", "other", "--wait", "--timeout", "1ms")...).Stderr, "timed out", "continues")
	s.checkEvidence("account/"+account.ID, "claim/"+winner.ID, "claim/again", "pool/default")

	// The restored log takes the first claim for the current one.
	s.Server.Terminate()
	s.must(os.Remove(s.Path("data/log.db")))
	s.purser(0, "restore", "backup", "--data-dir", "data")
	s.must(s.Serve(s.ctx))
	if a, p := decode[resource](s.site, "account", "get", id),
		decode[resource](s.site, "pool", "get", "default"); !a.Paused || p.State != "Paused" {
		t.Fatalf("after a restore there are %v and %v", a, p)
	}
	s.purser(0, "account", "resume", id)
	s.contains(s.purser(1, "claim", "release", winner.ID, "--wait", "--timeout", "1m").Stderr, "may remain")
	s.contains(s.purser(0, "account", "explain", id).Stdout, "Quarantined", `"again@`)
	if s.key("again", id); s.buckets(id) != "second-tenant" {
		t.Error("the new tenant's bucket is gone")
	}
}

func TestCustomersAccountsAndClosing(t *testing.T) {
	t.Parallel()
	const byoc, sts = "210987654321", "310987654321"
	s := newAWSSite(t, "accountLimit: 2, pools: [{name: default, size: 1, onRelease: close}]")
	customer := iam.NewFromConfig(s.moto.As(byoc))
	_, err := customer.CreateUser(s.ctx, &iam.CreateUserInput{UserName: new("owner")})
	s.must(err)
	owner, err := customer.CreateAccessKey(s.ctx, &iam.CreateAccessKeyInput{UserName: new("owner")})
	s.must(err)
	s.secrets = append(s.secrets, *owner.AccessKey.SecretAccessKey)
	_, err = s.Lab.Core.Secrets(s.tenant).Create(s.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "customer"},
		StringData: map[string]string{
			"aws_access_key_id": *owner.AccessKey.AccessKeyId, "aws_secret_access_key": *owner.AccessKey.SecretAccessKey,
		}}, metav1.CreateOptions{})
	s.must(err)

	flags := []string{"--legal-entity", "acme", "--wait", "--timeout", "1m"}
	own := decode[resource](s.site, append([]string{"claim", "create", "own", "--byoc-account", byoc, "--byoc-secret",
		"customer", "--secret", s.tenant + "/own"}, flags...)...)
	s.purser(0, append([]string{"claim", "create", "edge", "--sts-role", "arn:aws:iam::" + sts + ":role/installer",
		"--sts-external-id", "7f3a"}, flags...)...)
	pooled := decode[resource](s.site, s.create("pooled", "acme", "--wait")...)
	_, tenant := s.key("own", byoc, *owner.AccessKey.AccessKeyId)
	s.must(lab.FillBucket(s.ctx, tenant, "customer"))
	for _, claim := range []string{"own", "edge", "pooled"} {
		s.purser(0, "claim", "release", claim, "--wait", "--timeout", "1m")
	}

	roles, err := customer.ListRoles(s.ctx, &iam.ListRolesInput{})
	if err != nil || len(roles.Roles) > 0 || len(s.keys(byoc)) != 1 || len(s.keys(sts)) > 0 ||
		s.buckets(byoc) != "customer" {
		t.Errorf("the customer is left with %d roles (%v), the keys %q and the buckets %q", len(roles.Roles), err,
			s.keys(byoc), s.buckets(byoc))
	}
	if closed := s.awaitOne("account", "list", "--state", "Closed"); closed.ID != pooled.Account {
		t.Errorf("%v is closed", closed)
	}
	s.checkEvidence("account/"+own.Account, "account/"+pooled.Account, "claim/own")
}

func TestImportAndExportNeedNoAWS(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.must(s.Configure(""))
	s.must(s.Serve(s.ctx))
	examples, err := os.ReadFile("../machine/accounts/testdata/accounts.yaml")
	s.must(err)
	s.write("bad.yaml", strings.Replace(string(examples), `"009000000107"`, "9000000107", 1))
	s.contains(s.purser(2, "account", "import", "-f", "bad.yaml").Stderr, "bad.yaml:", "osd-creds-mgmt-j9bs7m",
		"spec.awsAccountID", "nothing was imported")
	s.write("huge.yaml", strings.Repeat("# padding\n", 4<<20))
	s.contains(s.purser(2, "account", "import", "-f", "huge.yaml").Stderr, "32 MiB")
	s.write("good.yaml", string(examples))
	s.contains(s.purser(0, "account", "import", "-f", "good.yaml").Stdout, "12 imported")

	var want any
	s.must(yaml.Unmarshal(examples, &want))
	for _, format := range []string{"table", "yaml", "json"} {
		var got any
		s.must(yaml.Unmarshal([]byte(s.purser(0, "account", "export", "-o", format).Stdout), &got))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("-o %s (-imported +exported):\n%s", format, diff)
		}
	}
	if all := decode[[]resource](s, "account", "list", "--claimed", "--sts=false"); len(all) != 2 ||
		all[0].AWSAccountID != "900000000108" {
		t.Errorf("the filters give %v", all)
	}
	s.contains(s.purser(1, "claim", "create", "c", "--pool", "p", "--legal-entity", "e", "--secret", "a/b").Stderr,
		"no aws section")
}
