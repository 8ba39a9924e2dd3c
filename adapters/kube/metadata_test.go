package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := (&loaded{config: tuned(&rest.Config{Host: server.URL})}).connect()
	must(t, err)
	return c
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The server has no watch-list, and ignores the limit, as a real one does when it lists from its cache.
func TestAListHoldsNoAnnotations(t *testing.T) {
	const secrets = 200
	annotation, before, grown := strings.Repeat("x", 200<<10), liveHeap(), make(chan int64, 1)
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			http.Error(w, "no", http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w,
			`{"kind":"PartialObjectMetadataList","apiVersion":"meta.k8s.io/v1","metadata":{"resourceVersion":"7"},"items":[`)
		for i := range secrets {
			_, _ = fmt.Fprintf(w, `{"metadata":{"name":"s%d","resourceVersion":"1","annotations":{"applied":"%s"}}},`, i,
				annotation)
		}
		select {
		case grown <- liveHeap() - before:
		default:
		}
		_, _ = io.WriteString(w, `{"metadata":{"name":"last","resourceVersion":"1"}}]}`)
	})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var heard int
	in := c.names(scope{"secrets", "n"}, func(_, name, _ string) {
		if heard++; name == "last" {
			stop()
		}
	})
	in.run(ctx, c)
	if bytes := <-grown; bytes > 8<<20 || heard != secrets+1 {
		t.Errorf("a list of 40 MiB takes %d bytes, and tells of %d Secrets", bytes, heard)
	}
}

func TestAListThatIsCutShortFails(t *testing.T) {
	const whole = `{"metadata":{"resourceVersion":"7","continue":"c"},"items":[{"metadata":{"name":"a"}},` +
		`{"metadata":{"name":"b"}}]}`
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, whole[:len(r.URL.Query().Get("continue"))])
	})
	objects := c.names(scope{resource: "secrets"}, nil).objects
	for length := range len(whole) + 1 {
		list, err := objects.List(t.Context(), metav1.ListOptions{Continue: strings.Repeat("x", length)})
		if (err == nil) != (length == len(whole)) || err == nil && (len(list.Items) != 2 || list.Continue != "c") {
			t.Errorf("%s gives %v and %v", whole[:length], list, err)
		}
	}
}
