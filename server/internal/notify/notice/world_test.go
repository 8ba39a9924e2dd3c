package notice_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/notify/notice"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/server/servertest"
	"github.com/purser/purser/store/memory"
)

const stallAfter = 5 * time.Minute

// world is a server on the fakes, whose log is copied record by record to a reader that keeps up with it.
type world struct {
	*servertest.Harness
	t   *testing.T
	ctx context.Context
	// dead clusters answer no call.
	dead map[string]bool

	copied  *projection.Projection
	at      time.Time
	reader  *notice.Reader
	all     []*pb.Notification
	checked int
}

// newFleet has the clusters c0, c1 and so on. Each has the class ops, and can block.
func newFleet(t *testing.T, clusters int) *world {
	config := "clusters:\n"
	for i := range clusters {
		config += fmt.Sprintf(`- {name: c%d, namespace: c%[1]d, labels: {env: prod},
   apiServers: {endpoints: ["https://a:6443", "https://b:6443"]},
   signerClasses: [{name: ops, signerSecret: signer, bundleConfigMap: ca, leaves: [{secret: leaf, commonName: admin}]}]}
`, i)
	}
	w := newWorld(t, config)
	for i := range clusters {
		for _, r := range w.Cluster(fmt.Sprint("c", i)).Replicas() {
			r.StartAgent("")
			r.SetBlocking(true)
		}
	}
	w.expect(time.Minute)
	return w
}

func newWorld(t *testing.T, config string) *world {
	t.Parallel()
	h, err := servertest.New(config, 1)
	w := &world{Harness: h, t: t, ctx: context.WithoutCancel(t.Context()), dead: map[string]bool{}}
	w.must(err)
	h.Intercept = func(call fake.Call) fake.Fault { return map[bool]fake.Fault{true: fake.Lost}[w.dead[call.Cluster]] }
	w.copied, err = projection.Open(w.ctx, memory.New("copy"), catalog.All(), func() time.Time { return w.at }, nil)
	w.must(err)
	w.reader = notice.NewReader(w.copied)
	t.Cleanup(w.readLate)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

// run copies the records of one instant together, so that no commit is split.
func (w *world) run(d time.Duration) {
	w.Run(d)
	for records := w.Records(w.copied.Journal().Size()); len(records) > 0; {
		n, before := 0, w.copied.Journal().Size()
		for w.at = records[0].GetTime().AsTime(); n < len(records) && records[n].GetTime().AsTime().Equal(w.at); n++ {
			w.must(w.copied.View().Append(w.ctx, nil, records[n]))
		}
		w.all, records = append(w.all, w.read(w.reader, before)...), records[n:]
	}
}

func (w *world) read(reader *notice.Reader, after uint64) (all []*pb.Notification) {
	for r, err := range w.copied.All(w.ctx, after, false) {
		w.must(err)
		found, err := reader.Of(w.ctx, r.Record)
		w.must(err)
		all = append(all, found...)
	}
	return all
}

// readLate checks that a receiver that was down all along gets the same notifications.
func (w *world) readLate() {
	if diff := cmp.Diff(w.all, w.read(notice.NewReader(w.copied), 0), protocmp.Transform()); diff != "" {
		w.t.Errorf("a late reader finds other notifications:\n%s", diff)
	}
}

// line has a notification's type and title, and a "!" if it needs attention.
func line(n *pb.Notification) string {
	return n.GetType() + ": " + n.GetData().GetTitle() + map[bool]string{true: "!"}[n.GetData().GetNeedsAttention()]
}

func (w *world) compare(got []*pb.Notification, want []string) {
	w.t.Helper()
	var lines []string
	for _, n := range got {
		lines = append(lines, line(n))
	}
	if diff := cmp.Diff(want, lines); diff != "" {
		w.t.Fatal(diff)
	}
}

// expect lets time pass, and returns the new notifications.
func (w *world) expect(after time.Duration, want ...string) []*pb.Notification {
	w.t.Helper()
	w.run(after)
	fresh := w.all[w.checked:]
	w.checked = len(w.all)
	w.compare(fresh, want)
	return fresh
}

func (w *world) expectStalls(want ...string) []notice.Stall {
	w.t.Helper()
	stalls, err := w.reader.Stalls(w.ctx, w.Now(), stallAfter)
	w.must(err)
	var got []*pb.Notification
	for _, s := range stalls {
		got = append(got, s.Notification)
	}
	w.compare(got, want)
	return stalls
}

func (w *world) says(n *pb.Notification, parts ...string) {
	w.t.Helper()
	d := n.GetData()
	text := strings.Join(append([]string{d.GetStream(), d.GetSummary(), d.GetCommand()}, d.GetDetails()...), "\n")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
