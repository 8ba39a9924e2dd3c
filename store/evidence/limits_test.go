package evidence_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

func inBase64(t *testing.T, r *pb.Record) string {
	data, err := proto.Marshal(r)
	must(t, err)
	return base64.StdEncoding.EncodeToString(data)
}

func campaignOf(clusters int, each *pb.CampaignCluster) *pb.Record {
	event := &pb.CampaignEvent{}
	for range clusters {
		event.Clusters = append(event.Clusters, each)
	}
	return &pb.Record{Seq: 1, Payload: &pb.Record_Campaign{Campaign: event}}
}

// All that is ever allocated bounds the peak.
func TestHostileFilesTakeLittleMemory(t *testing.T) {
	const n = 500_000
	var keys strings.Builder
	for i := range n {
		fmt.Fprintf(&keys, `"%d":0,`, i)
	}
	empties := inBase64(t, campaignOf(n, &pb.CampaignCluster{}))
	commas := inBase64(t, &pb.Record{Stream: strings.Repeat(",", 2*n)})
	groups := base64.StdEncoding.EncodeToString(bytes.Repeat(protowire.AppendTag(nil, 99, protowire.StartGroupType), n))
	files := map[string]string{
		`{"record":{}}` + strings.Repeat("\n1", 4*n):                                      "line 1",
		strings.Repeat(`{"record":{}}`+"\n", n):                                           "line 1",
		`{"records":[` + strings.Repeat(`{},`, n):                                         "edited",
		`{"records":[` + strings.Repeat(`{"record":{}},`, n):                              "no sequence number",
		`{"parts":[` + strings.Repeat(`{},`, n):                                           "not a signed note",
		`{"records":[{"proof":[` + strings.Repeat(`"`+strings.Repeat("A", 43)+`=",`, n/9): "proof is malformed",
		`{"statement":"` + strings.Repeat(`\n`, n) + `"}`:                                 "larger than 64 KiB",
	}
	for entry, want := range map[string]string{
		`"record":{"campaign":{"clusters":[` + strings.Repeat(`{},`, n) + `{}]}}`: "edited",
		`"record":[` + strings.Repeat(`1,`, n) + `1]`:                             "edited",
		`"record":` + strings.Repeat(`[`, 4*n):                                    "edited",
		`"record":{` + keys.String() + `"a":0}`:                                   "edited",
		`"record":{` + keys.String() + `"a":0},"bytes":"` + commas + `"`:          "more than 200000 values",
		`"record":{},` + keys.String():                                            "unknown or repeated",
		`"record":{},"bytes":"` + empties + `"`:                                   "too many values",
		`"record":{},"bytes":"` + groups + `"`:                                    "not a record",
		`"record":{},"bytes":"` + strings.Repeat("AAAA", 3*n) + `"`:               "larger than 3 MiB",
	} {
		files["{"+entry+"}"], files[`{"records":[{`+entry+"}]}"] = want, want
	}
	for file, want := range files {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := evidence.Verify(strings.NewReader(file), evidence.Options{})
		runtime.ReadMemStats(&after)
		if used := int(after.TotalAlloc - before.TotalAlloc); err == nil || !strings.Contains(err.Error(), want) ||
			used > 20*len(file) {
			t.Errorf("%.60s takes %d times its size, and gives %v, want %q", file, used/len(file), err, want)
		}
	}
}

func TestAnHonestWideRecordIsWithinTheLimits(t *testing.T) {
	s := newServer(t, newSigner(t), nil)
	r := campaignOf(100_000, &pb.CampaignCluster{Cluster: "c"})
	r.Stream, r.Machine = "lamp/1", "lamp"
	s.add(r)
	refuses(t, s.verify(s.export(), nil), `unknown machine "lamp"`) // which is checked after the limits
}

func TestAReceiptPastItsLimitIsNotRead(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "sparse"))
	must(t, err)
	_, err = file.WriteAt([]byte(`{"records":[`), 0)
	must(t, errors.Join(err, file.Truncate(2<<30+1)))
	_, err = evidence.Verify(file, evidence.Options{})
	if must(t, file.Close()); !errors.Is(err, evidence.ErrUnreadable) || !strings.Contains(err.Error(), "2 GiB") {
		t.Errorf("got %v", err)
	}
}
