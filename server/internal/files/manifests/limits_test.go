package manifests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
)

func TestAFilePastALimitIsRefused(t *testing.T) {
	inText := func(text string) string { return "a: |\n " + strings.ReplaceAll(text, "\n", "\n ") }
	const reference = "kind: ClusterDeployment\n"
	long := reference + "a: " + strings.Repeat("x", 1<<20)
	aliases := reference + "b: &b " + strings.Repeat("x", 50_000) + "\nc: [" + strings.Repeat("*b,", 200) + "]"
	for want, text := range map[string]string{
		"f: line 2: the file has more than":     reference + "a: [" + strings.Repeat("1,", 1_400_000) + "]",
		"in its text, line 2: the file has":     inText(reference + "a: [" + strings.Repeat("1,", 300_000) + "]"),
		"such objects, the limit":               strings.Repeat("---\n"+reference, 10_000),
		"in its text, texts within texts":       inText(inText(inText(inText(long)))),
		"32 MiB once its aliases are followed,": strings.Repeat(inText(aliases)+"\n---\n", 4),
	} {
		request := &pb.ValidateRequest{Files: []*pb.ManifestFile{{Name: "f", Content: []byte(text)}}}
		if _, err := Validate(request, admission.Features{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
