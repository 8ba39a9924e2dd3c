package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/purser/purser/test/lab"
)

// The second cluster is a real one too, so that only what Purser asks of both can tell them apart.
func TestPurserFindsOutWhereTheSecretsAre(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	other, err := lab.Start(s.ctx, 1)
	lab.Need(t, err)
	t.Cleanup(func() { s.must(other.Stop()) })
	management, err := other.NewSite(s.ctx)
	s.must(err)
	management.Stop()
	s.must(errors.Join(s.Lab.WriteKubeconfig(s.Path("admin.kubeconfig"),
		s.need(s.Lab.BaseCA.Client("a", "system:masters"))),
		s.Lab.WriteKubeconfig(s.Path("nobody.kubeconfig"), s.need(s.Lab.BaseCA.Client("nobody")))))
	s.must(s.Lab.Apply(s.ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: "+management.Namespace+"}}"))
	s.write("by-name.kubeconfig", strings.Replace(s.read("purser.kubeconfig"), "127.0.0.1", "localhost", 1))

	config, theirs := "clusters:\n", management.Path("purser.kubeconfig")
	cases := []struct{ name, secrets, namespace, guest, want string }{
		{"another-address", "by-name.kubeconfig", s.Namespace, "purser.kubeconfig", "withheld"},
		{"a-namesake", theirs, management.Namespace, "admin.kubeconfig", "graceful"},
		{"no-right-to-the-namespace", theirs, management.Namespace, "agent.kubeconfig", "graceful"},
		{"no-rights", theirs, management.Namespace, "nobody.kubeconfig", "Purser assumes that"},
	}
	for _, c := range cases {
		config += fmt.Sprintf(`  - {name: %s, kubeconfig: %s, namespace: %s, totalBundleConfigMap: %[1]s,
     signerClasses: [{name: ci, signerSecret: %[1]s, bundleConfigMap: %[1]s-ca}],
     apiServers: {kubeconfig: %[4]s, endpoints: [%[5]s]}}
`, c.name, c.secrets, c.namespace, c.guest, s.Lab.Replicas[1].URL())
	}
	s.must(errors.Join(s.Configure(config), s.Serve(s.ctx)))
	for _, c := range cases {
		s.awaitSaid("revoke --dry-run --class ci --cluster "+c.name, "Would revoke", c.want)
		holder := map[bool]*lab.Site{true: management, false: s.Site}[c.secrets == theirs]
		s.eventually(func() error {
			signer, err := holder.ReadPair(s.ctx, c.name)
			if err == nil && bytes.Contains(signer.Key, []byte("PRIVATE")) != (c.want == "graceful") {
				err = fmt.Errorf("%s: the key is sealed where it need not be, or the other way round", c.name)
			}
			return err
		})
	}
}
