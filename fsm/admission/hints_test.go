package admission

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestADeniedUpdateNamesItsLikelyCause(t *testing.T) {
	const (
		platform = `, "platform": {"aws": {"hostedZoneRole": "r"}}`
		metadata = `"clusterMetadata": {"clusterID": "a", "infraID": "b"` + platform + `},`
		pool     = `"clusterPoolRef": {"namespace": "n", "poolName": "p", "claimName": "c"},`
		stored   = `{"spec": {"installed": true, ` + metadata + pool + ` "pullSecretRef": {"name": "s"}, "baseDomain": "a"}}`
	)
	for _, c := range []struct{ old, new, want string }{
		{`"installed": true`, `"installed": false`, hintInstalledFalse},
		{`"installed": true,`, ``, hintFilledByHive},
		{metadata, ``, hintFilledByHive},
		{platform, ``, hintFilledByHive},
		{pool, ``, hintFilledByHive},
		{`, "claimName": "c"`, ``, hintFilledByHive},
		{`"pullSecretRef": {"name": "s"},`, ``, hintDropped},
		{`"baseDomain": "a"`, `"baseDomain": "b"`, ""},
		{`"infraID": "b"`, `"infraID": "c"`, ""},
	} {
		update := Request{Operation: Update, OldObject: []byte(stored)}
		update.Object = []byte(strings.Replace(stored, c.old, c.new, 1))
		findings := hive2026.Review(update, Features{}).GetFindings()
		other := func(f *pb.AdmissionFinding) bool {
			return f.GetHint() != c.want || !strings.HasSuffix(Explain(f), c.want)
		}
		if len(findings) == 0 || slices.ContainsFunc(findings, other) {
			t.Errorf("%s to %q gives %v", c.old, c.new, findings)
		}
	}
}
