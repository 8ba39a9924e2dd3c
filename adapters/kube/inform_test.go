package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
)

// The lab's etcd may be too old for a watch-list, so a stand-in serves it.
func TestAWatchListTellsWhatChangedWhileItWasRefused(t *testing.T) {
	event := func(kind, metadata string) string {
		return fmt.Sprintf(
			`{"type":%q,"object":{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{%s}}}`, kind,
			metadata)
	}
	added := func(name, version string) string {
		return event("ADDED", fmt.Sprintf(`"name":%q,"resourceVersion":%q`, name, version))
	}
	end := event("BOOKMARK", `"resourceVersion":"9","annotations":{"k8s.io/initial-events-end":"true"}`)
	expired := `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired",` +
		`"code":410}}`
	// An empty answer is a refusal.
	answers := make(chan string, 4)
	answers <- added("same", "1") + added("goes", "2") + end + expired
	answers <- ""
	answers <- ""
	answers <- added("same", "1") + added("new", "3") + end
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("fieldSelector") { // a check
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		answer := <-answers
		if answer == "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = fmt.Fprint(w, answer)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var heard []string
	in := c.names(scope{"secrets", "n"}, func(_, name, version string) { heard = append(heard, name+"@"+version) })
	in.failing = func(err error) {
		if heard = append(heard, fmt.Sprint("fails:", err != nil)); err == nil && len(answers) == 0 {
			stop()
		}
	}
	in.run(ctx, c)
	slices.Sort(heard[:2])
	if want := []string{"goes@2", "same@1", "fails:false", "fails:true", "new@3", "goes@",
		"fails:false"}; !slices.Equal(heard, want) {
		t.Errorf("it has heard %q, want %q", heard, want)
	}
}
