package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/files/manifests"
)

// A case's verdicts were recorded from Hive's own validators, except where it names a departure.
type testCase struct {
	Name, Rule string
	Want       map[string]struct {
		Allowed bool
		Code    int32
		Fields  []string
	}
	Review json.RawMessage
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readCases(t testing.TB) (cases []testCase) {
	data, err := os.ReadFile("testdata/cases.jsonl")
	must(t, err)
	for line := range bytes.Lines(data) {
		var c testCase
		must(t, json.Unmarshal(line, &c))
		cases = append(cases, c)
	}
	if len(cases) != 630 {
		t.Fatalf("there are %d cases", len(cases))
	}
	return cases
}

func namedCase(t testing.TB, name string) []byte {
	cases := readCases(t)
	return cases[slices.IndexFunc(cases, func(c testCase) bool { return c.Name == name })].Review
}

func fixed(f admission.Features) func() admission.Features {
	return func() admission.Features { return f }
}

func features(t testing.TB) func() admission.Features {
	t.Setenv("MANAGED_DOMAINS_FILE", "testdata/managed-domains.json")
	t.Setenv("AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE", "testdata/aws-private-link.json")
	t.Setenv("SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE", "testdata/supported-contracts.json")
	f, err := (*config.Admission)(nil).Features()
	must(t, err)
	return fixed(f)
}

func newest() *admission.RuleSet { return admission.RuleSets()[1] }

func parse(t testing.TB, data []byte) (review admissionv1.AdmissionReview) {
	t.Helper()
	must(t, json.Unmarshal(data, &review))
	return review
}

func TestEachCaseOverHTTPS(t *testing.T) {
	cases := readCases(t)
	for _, rules := range admission.RuleSets() {
		s := serve(t, &Webhook{Rules: rules, Features: features(t)})
		var messages strings.Builder
		for _, version := range []string{"admission.k8s.io/v1", "admission.k8s.io/v1beta1"} {
			for _, c := range cases {
				body := bytes.Replace(c.Review, []byte(`"admission.k8s.io/v1"`), fmt.Appendf(nil, "%q", version), 1)
				request, got, want := parse(t, body).Request, s.review(body), c.Want[rules.Name()]
				code, fields := int32(http.StatusOK), []string{}
				if status := got.Response.Result; status != nil {
					code = status.Code
					messages.WriteString(status.Message)
					if reason := map[int32]string{400: "BadRequest", 422: "Invalid"}[code]; string(status.Reason) != reason ||
						(status.Details != nil) != (code == 422) {
						t.Errorf("%s: the status is %+v", c.Name, status)
					} else if d := status.Details; d != nil {
						for _, cause := range d.Causes {
							fields = append(fields, cause.Field)
						}
						if d.Group != request.Kind.Group || d.Kind != request.Kind.Kind || d.Name != request.Name {
							t.Errorf("%s: the details are %+v", c.Name, d)
						}
					}
				}
				if got.APIVersion != version || got.Response.UID != request.UID || got.Response.Allowed != want.Allowed ||
					code != want.Code || !slices.Equal(fields, want.Fields) {
					t.Errorf("%s, %s, %s: got %d %q (%+v), want %+v", rules.Name(), version, c.Name, code, fields, got.Response, want)
				}
			}
		}
		if len(rules.Rules()) == 0 {
			t.Errorf("%s lists no rule", rules.Name())
		}
		// vsphere-convert denies in the name of the rules that it runs.
		for _, id := range rules.Rules() {
			if !strings.Contains(messages.String(), "(rule "+id+")") && id != "vsphere-convert" {
				t.Errorf("%s: no case is denied by %s", rules.Name(), id)
			}
		}
	}
}

func TestEachCaseAsAManifest(t *testing.T) {
	f := features(t)
	var checked int
	for _, c := range readCases(t) {
		r := parse(t, c.Review).Request
		request := &pb.ValidateRequest{Files: []*pb.ManifestFile{{Content: r.Object.Raw}}}
		if r.Operation == admission.Update {
			request.Old = &pb.ManifestFile{Content: r.OldObject.Raw}
		}
		for rules, want := range c.Want {
			request.Rules = rules
			// Some cases are about the review, and have no object that a file could hold.
			if got, err := manifests.Validate(request, f()); c.Rule != "scope" && err == nil {
				if checked++; got.GetObjects()[0].GetVerdict().GetCode() != want.Code {
					t.Errorf("%s, %s: got %v, want %+v", rules, c.Name, got, want)
				}
			}
		}
	}
	if checked < 1160 {
		t.Errorf("only %d were checked", checked)
	}
}

func TestTheManualHasEachRule(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/reference/admission.md")
	must(t, err)
	for _, rules := range admission.RuleSets() {
		if len(rules.Rules()) == 0 {
			t.Errorf("%s lists no rule", rules.Name())
		}
		for _, id := range rules.Rules() {
			if !bytes.Contains(manual, []byte("`"+id+"`")) {
				t.Errorf("it lacks %s", id)
			}
		}
	}
}

// TestNoValueIsEchoed marks each string of each object in turn, which also breaks many a type and rule.
func TestNoValueIsEchoed(t *testing.T) {
	const mark = "hunter2"
	values := regexp.MustCompile(`:("[^"]*"|true|false|\d+)`)
	f := features(t)
	var denials int
	for i, c := range readCases(t) {
		if i%8 != 0 && !strings.Contains(c.Name, "password") {
			continue
		}
		r := parse(t, c.Review).Request
		for _, at := range values.FindAllSubmatchIndex(r.Object.Raw, -1) {
			request := admission.Request{Operation: string(r.Operation), Object: slices.Concat(r.Object.Raw[:at[2]],
				[]byte(`"`+mark+`"`), r.Object.Raw[at[3]:]), OldObject: r.OldObject.Raw}
			for _, rules := range admission.RuleSets() {
				verdict := rules.Review(request, f()).Verdict
				if !verdict.GetAllowed() {
					denials++
				}
				if text := fmt.Sprint(verdict, rules.Record("a/b", request.Operation, verdict)); strings.Contains(text, mark) {
					t.Fatalf("%s: %s", c.Name, text)
				}
			}
		}
	}
	if denials < 1000 {
		t.Errorf("only %d denials were searched", denials)
	}
}

func TestWarningsAndPaths(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`{"colour":{"a":1,"b":2}}`, `{"colour":{"b":2, "a":1.0}}`, "200 [] []"},
		{`{"colour":1}`, `{"colour":2}`, "200 [] [spec.colour]"},
		{`{"ingress":[{}]}`, `{"ingress":[{"a\u001b":2}]}`, `200 [] [spec.ingress[0].a\x1b]`},
		{`{}`, `{"certificateBundles":[{"name":"a"}]}`,
			"200 [spec.certificateBundles] [spec.certificateBundles[0].certificateSecretRef.name]"},
		{`{}`, `{"certificateBundles":[{"name":"a","certificateSecretRef":{"name":"b","colour":1}}]}`,
			"200 [spec.certificateBundles] [spec.certificateBundles[0].certificateSecretRef.colour]"},
		{`{"ingress":[{"kept":1}]}`, `{"ingress":[{"kept":1},{"routeSelector":{"colour":1}}]}`,
			"400 [spec.ingress] [spec.ingress[1].routeSelector.colour]"},
		{`{}`, `{"clusterMetadata":{"platform":{"aws":{"size":1}},"colour":1}}`,
			"200 [spec.clusterMetadata] [spec.clusterMetadata.platform.aws.size spec.clusterMetadata.colour]"},
		{`{"clusterMetadata":{"colour":1}}`, `{}`, "200 [spec.clusterMetadata] [spec.clusterMetadata.colour]"},
		{`{"hibernateAfter":"60m"}`, `{"hibernateAfter":"1h"}`, "200 [] []"},
		{`{"platform":{"aws":{"region":"a","userTags":{"k":"1"}}}}`,
			`{"platform":{"aws":{"region":"b","userTags":{"k":"2"}}}}`,
			"400 [spec.platform.aws.region spec.platform.aws.userTags] []"},
		{`{"provisioning":{"installerEnv":[{},{"value":"a"}]}}`, `{"provisioning":{"installerEnv":[null,{"value":"b"}]}}`,
			"400 [spec.provisioning.installerEnv[1].value] []"},
		{`{}`, `{"provisioning":{"installerEnv":[{"valueFrom":{"resourceFieldRef":{"divisor":"1e-999999999"}}}]}}`,
			"400 [] []"},
	} {
		v := newest().Review(admission.Request{Operation: admission.Update, Object: []byte(`{"spec":` + c.after + `}`),
			OldObject: []byte(`{"spec":` + c.before + `}`)}, admission.Features{})
		var warned []string
		for _, warning := range v.GetWarnings() {
			warned = append(warned, strings.Split(warning, ": ")[0])
		}
		if got := fmt.Sprint(v.GetCode(), v.GetChangedPaths(), warned); got != c.want {
			t.Errorf("%s to %s gives %s, want %s", c.before, c.after, got, c.want)
		}
	}
}

// Kubernetes had metadata.clusterName in 2020, and has since dropped it.
func TestOnlyTheOlderSetKnowsClusterNameInMetadata(t *testing.T) {
	for _, rules := range []*admission.RuleSet{value(admission.FindRuleSet("hive-2020"))(t), newest()} {
		v := rules.Review(admission.Request{Operation: admission.Delete, OldObject: []byte(`{"metadata":{"clusterName":5}}`)},
			admission.Features{})
		if v.GetAllowed() != (rules == newest()) {
			t.Errorf("%s gives %v", rules.Name(), v)
		}
	}
}

func TestAFeatureWithoutItsFileIsDenied(t *testing.T) {
	for spec, want := range map[string]string{
		`"manageDNS":true,"baseDomain":"lab.example.com"`:     "MANAGED_DOMAINS_FILE",
		`"platform":{"aws":{"privateLink":{"enabled":true}}}`: "AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE",
		`"clusterInstallRef":{}`:                              "SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE",
	} {
		if v := newest().Review(admission.Request{Operation: admission.Create, Object: []byte(`{"spec":{` + spec + `}}`)},
			admission.Features{}); !strings.Contains(v.String(), want) {
			t.Errorf("%s gives %v", spec, v)
		}
	}
}

func FuzzReview(f *testing.F) {
	for i, c := range readCases(f) {
		if i%10 == 0 {
			f.Add([]byte(c.Review))
		}
	}
	all := admission.Features{ManagedDomains: []string{"example.com"}, PrivateLinkRegions: []string{"eu-west-1"},
		ClusterInstalls: []admission.Implementation{{}}}
	// The target accepts any error, so it would pass if there were never an answer.
	value((&Webhook{Rules: newest(), Features: fixed(all)}).answer(f.Context(), namedCase(f, "create/typical")))(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, rules := range admission.RuleSets() {
			answer, err := (&Webhook{Rules: rules, Features: fixed(all)}).answer(t.Context(), body)
			if err != nil {
				continue
			}
			if r := parse(t, answer).Response; r.Allowed != (r.Result == nil) {
				t.Errorf("the answer is %s", answer)
			}
		}
	})
}

// hive has the allocations that Hive's validator takes.
var hive = map[string]float64{"create/typical": 353, "update/typical": 1209}

// BenchmarkReview goes from the bytes of a review to those of its answer.
func BenchmarkReview(b *testing.B) {
	h := &Webhook{Rules: newest(), Features: features(b)}
	for _, name := range []string{"create/typical", "update/typical"} {
		body := namedCase(b, name)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := h.answer(b.Context(), body)
				must(b, err)
			}
			b.ReportMetric(hive[name], "Hive's-allocs/op")
		})
	}
}

func TestRecordModeAllowsEachCaseAndWarnsOfEachDenial(t *testing.T) {
	h := &Webhook{Rules: newest(), Features: features(t), RecordOnly: true}
	for _, c := range readCases(t) {
		got := parse(t, value(h.answer(t.Context(), c.Review))(t)).Response
		warned := len(got.Warnings) > 0 && strings.HasPrefix(got.Warnings[0], "Purser would deny this: ")
		if !got.Allowed || got.Result != nil || warned == c.Want[newest().Name()].Allowed {
			t.Errorf("%s gives %+v", c.Name, got)
		}
	}
}
