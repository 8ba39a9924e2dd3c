package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (s site) write(name, text string) {
	s.t.Helper()
	s.must(os.WriteFile(s.Path(name), []byte(text), 0o600))
}

func (s site) read(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(s.Path(name))
	s.must(err)
	return string(data)
}

// out runs a command line that has no quotes, and returns what it printed.
func (s site) out(exit int, line string) string {
	s.t.Helper()
	result := s.purser(exit, strings.Fields(line)...)
	if exit != 0 {
		return result.Stdout + result.Stderr
	}
	return result.Stdout
}

// save is out into a file.
func (s site) save(name, line string) {
	s.t.Helper()
	s.write(name, s.out(0, line))
}

func TestAuditor(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	s.write("leaked.crt", string(s.pair(customerLeaf).Cert))
	s.write("other.crt", string(s.pair(sreLeaf).Cert))
	s.save("key", "audit key")
	s.save("earlier", "audit checkpoint")
	s.StopAgent(s.Lab.Replicas[2])
	s.revoke(0, "r1", customer, "--routine", "--reason", "laptop stolen <&> é")
	s.awaitExplained("r1", "Waiting since")
	stalled := s.out(0, "revocation get r1 -o json")
	s.save("stalled.json", "audit receipt r1")
	s.save("older.jsonl", "audit export")
	var events []struct{ Seq, Time string }
	s.must(json.Unmarshal([]byte(s.out(0, "history revocation/r1 -o json")), &events))
	s.must(s.StartAgent(s.Lab.Replicas[2]))
	s.out(0, "revocation wait r1")
	s.save("receipt.json", "audit receipt r1")
	s.save("export.jsonl", "audit export")
	s.save("later", "audit checkpoint")
	last := events[len(events)-1]
	replays := map[string]string{
		"export.jsonl -o json":                      s.out(0, "revocation get r1 -o json"),
		"export.jsonl -o yaml --key key":            s.out(0, "revocation get r1 -o yaml"),
		"receipt.json":                              s.out(0, "revocation get r1"),
		"export.jsonl -o json --until " + last.Seq:  stalled,
		"export.jsonl -o json --until " + last.Time: stalled,
	}
	s.Server.Terminate()
	s.must(os.RemoveAll(s.Path("data")))

	for flags, want := range replays {
		if got := s.out(0, "audit replay --stream revocation/r1 "+flags); got != want {
			t.Errorf("replay %s printed:\n%s\nand get printed:\n%s", flags, got, want)
		}
	}
	s.contains(s.out(0, "audit replay export.jsonl"), "class/prod/sre-break-glass", "Revoked")
	s.contains(s.out(1, "audit replay export.jsonl --stream revocation/r1 --until 3"), "has no stream")

	s.contains(s.out(0, "audit verify receipt.json --key key --cert leaked.crt"), "Requested by:", "laptop stolen <&> é",
		"is Revoked",
		s.Lab.Replicas[2].Address(), "401 refused", "Risks that remain", "which revocation r1 revoked")
	s.contains(s.out(1, "audit verify receipt.json --key key --cert other.crt"),
		"was not issued by a signer that this file shows revoked")
	s.contains(s.out(1, "audit verify stalled.json --key key --cert leaked.crt"), "not proven", "SignerRegenerated",
		"It may still work")
	s.contains(s.out(0, "audit verify export.jsonl --key key --since earlier --cert leaked.crt"),
		"extends the earlier checkpoint", "revocation r1 revoked")
	s.contains(s.out(1, "audit verify older.jsonl --key key --since later"), "the file is older")

	export := s.read("export.jsonl")
	s.write("windows.jsonl", "\uFEFF"+strings.ReplaceAll(export, "\n", "\r\n"))
	s.contains(s.out(0, "audit verify windows.jsonl --key key -o json"), `"keyId"`)
	s.write("edited.jsonl", strings.Replace(export, "laptop stolen", "routine", 1))
	before, _, _ := strings.Cut(export, "laptop stolen")
	s.contains(s.out(1, "audit verify edited.jsonl --key key"),
		fmt.Sprintf("edited.jsonl: line %d ", strings.Count(before, "\n")+1))
	s.contains(s.out(1, "audit replay edited.jsonl"), "one was edited")
	s.write("damaged.crt", s.read("leaked.crt")+s.read("other.crt")[:200])
	users := "users:\n- {name: a, user: {client-certificate-data: " +
		base64.StdEncoding.EncodeToString([]byte(s.read("leaked.crt"))) + "}}\n- {name: b, user: {%s}}\n"
	for name, second := range map[string]string{
		"by-path": "client-certificate: other.crt", "token": "token: abcdef", "gone": "client-certificate: gone.crt",
		"cut": "client-certificate-data: " + base64.StdEncoding.EncodeToString([]byte(s.read("other.crt")))[:200],
	} {
		s.write(name, fmt.Sprintf(users, second))
	}
	s.contains(s.out(1, "audit verify receipt.json --key key --cert by-path"), "which revocation r1 revoked",
		"It may still work")
	s.contains(s.purser(0, strings.Fields("audit verify receipt.json --key key --cert token")...).Stderr,
		`the token in user "b"`)
	for line, says := range map[string]string{
		"audit verify receipt.json --key key --cert cut":                         `cannot be read, in user "b"`,
		"audit verify receipt.json --key key --cert gone":                        `cannot be read, in user "b"`,
		"audit verify receipt.json --key key --cert other.crt --cert leaked.crt": "give it once",
		"audit verify purser.yaml --key key":                                     "neither an export nor a receipt",
		"audit verify . --key key":                                               "is a directory",
		"audit verify nothing --key key":                                         "no such file",
		"audit verify export.jsonl --key earlier":                                "not a verifier key",
		"audit verify export.jsonl --key=":                                       "name a file",
		"audit verify export.jsonl --key key --since key":                        "not a signed checkpoint",
		"audit verify export.jsonl --key key --cert key":                         "has no certificate",
		"audit verify receipt.json --key key --cert damaged.crt":                 "cannot be read",
		"audit replay export.jsonl --until noon":                                 "use a sequence number",
		"restore receipt.json --data-dir d --old-key key":                        "is a receipt",
	} {
		s.contains(s.out(2, line), says)
	}
}

func TestHistoryAcrossStreams(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	s.revoke(0, "r1", customer, "--wait")
	s.revoke(0, "r2", "sre-break-glass", "--wait")
	type event struct{ Seq, Time, Stream, Event string }
	list := func(flags string) (events []event) {
		s.must(json.Unmarshal([]byte(s.out(0, "history -o json "+flags)), &events))
		return events
	}
	me := s.revocation("r1").GetRequester().GetName()
	all, requests := list(""), list("--machine revocation --actor "+me)
	if len(requests) != 2 || requests[0].Stream != "revocation/r1" || requests[1].Event != "request" {
		t.Fatalf("my revocation events are %v", requests)
	}
	between := list("--machine revocation --since " + requests[0].Time + " --until " + requests[1].Time)
	if len(between) == 0 || fmt.Sprint(between) != fmt.Sprint(list("revocation/r1")) {
		t.Errorf("between the two requests are %v", between)
	}
	if got := list("--after 3 --limit 2"); fmt.Sprint(got) != fmt.Sprint(all[3:5]) {
		t.Errorf("two events after the third are %v", got)
	}

	history := pb.NewHistoryServiceClient(s.dial())
	var paged []string
	request := &pb.ListHistoryRequest{PageSize: 7}
	for {
		page, err := history.ListHistory(s.ctx, request)
		s.must(err)
		for _, r := range page.GetRecords() {
			paged = append(paged, fmt.Sprint(r.GetSeq()))
		}
		if request.PageToken, request.AfterSeq = page.GetNextPageToken(), page.GetLastSeq(); request.GetPageToken() == "" {
			break
		}
	}
	for i, e := range all {
		if len(paged) != len(all) || paged[i] != e.Seq || e.Seq != fmt.Sprint(i+1) {
			t.Fatalf("the pages have %v, and the history %v", paged, all)
		}
	}
	s.revoke(0, "r3", customer)
	resumed, err := history.ListHistory(s.ctx, request)
	_, beyond := history.ListHistory(s.ctx, &pb.ListHistoryRequest{AfterSeq: 1 << 40})
	if err != nil || resumed.GetRecords()[0].GetSeq() != uint64(len(all))+1 || status.Code(beyond) != codes.OutOfRange {
		t.Errorf("resuming gives %v: %v", resumed, errors.Join(err, beyond))
	}
}
