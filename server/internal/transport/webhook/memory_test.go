package webhook

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
)

func updateOfSpec(before, after string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"operation":"UPDATE",
"resource":{"group":"hive.openshift.io","version":"v1","resource":"clusterdeployments"},"oldObject":{"spec":{%s}},"object":{"spec":{%s}}}}`, before, after)
}

func TestALargeReviewTakesLittleMemory(t *testing.T) {
	const most, tooMany = 128 << 20, "has more than 100000 values"
	list := func(n int) string { return `"ingress":[` + strings.Repeat("{},", n) + "{}]" }
	var keys strings.Builder
	for i := range 350_000 {
		fmt.Fprintf(&keys, `"%x":"",`, 350_000-i)
	}
	members := keys.String() + `"z":""`
	for name, c := range map[string]struct{ before, after, want string }{
		"a list":           {"", list(2_500_000), "the object " + tooMany},
		"an old list":      {list(2_500_000), "", "the old object " + tooMany},
		"a map":            {"", `"platform":{"aws":{"userTags":{` + members + `}}}`, tooMany},
		"unknown fields":   {"", members, tooMany},
		"an unknown field": {`"colour":{` + members + `}`, `"colour":{` + members + `,"y":1}`, `"allowed":true`},
		"at the limit":     {list(99_997), list(99_997), `"allowed":true`},
	} {
		body := updateOfSpec(c.before, c.after)
		var start, end runtime.MemStats
		runtime.ReadMemStats(&start)
		answer := value((&Webhook{Rules: newest(), Features: features(t)}).answer(t.Context(), body))(t)
		runtime.ReadMemStats(&end)
		if took := end.TotalAlloc - start.TotalAlloc; took > most || !bytes.Contains(answer, []byte(c.want)) {
			t.Errorf("%s takes %d MiB, and gets %.300s", name, took>>20, answer)
		}
	}
}

func TestLargeBodiesShareTheirMemory(t *testing.T) {
	h := &Webhook{Rules: newest(), Features: features(t)}
	ask := func(padding int) int {
		request := httptest.NewRequest(http.MethodPost, Path, bytes.NewReader(updateOfSpec("", strings.Repeat(" ", padding))))
		request.Header.Set("Content-Type", "application/json")
		response := httptest.NewRecorder()
		h.Handler().ServeHTTP(response, request)
		return response.Code
	}
	h.held.Add(sharedBytes)
	if small, large := ask(ownBytes/2), ask(2*ownBytes); small != http.StatusOK || large != http.StatusTooManyRequests {
		t.Errorf("with no room, a small review gets %d and a large one %d", small, large)
	}
	h.held.Add(-sharedBytes)
	if large := ask(2 * ownBytes); large != http.StatusOK || h.held.Load() != 0 {
		t.Errorf("with room, a large review gets %d and leaves %d bytes held", large, h.held.Load())
	}
}
