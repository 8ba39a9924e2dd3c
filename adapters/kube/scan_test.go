package kube

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAScanHoldsOneSecretAtATime(t *testing.T) {
	const secrets, size = 40, 1 << 20
	data := base64.StdEncoding.EncodeToString(make([]byte, size))
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"kind":"SecretList","metadata":{},"items":[`)
		for i := range secrets {
			_, _ = fmt.Fprintf(w, `{"metadata":{"name":"s%d"},"data":{"a":"%s"}},`, i, data)
		}
		_, _ = io.WriteString(w, `{"metadata":{"name":"last"}}]}`)
	})
	before, seen, grown := liveHeap(), 0, int64(0)
	must(t, c.Namespace("a").EachSecret(t.Context(), "", func(secret *corev1.Secret) {
		if seen += len(secret.Data["a"]); secret.Name == "last" {
			grown = liveHeap() - before
		}
	}))
	if seen != secrets*size || grown > secrets*size/3 {
		t.Errorf("it has seen %d bytes, and holds %d at the end", seen, grown)
	}
}

// What is missing could be the one copy of a leaf.
func TestAScanThatIsCutShortFails(t *testing.T) {
	for _, body := range []string{"", `{"items":[{"metadata":{"name":"a"}}`, `{"items":[]`, "<html>"} {
		c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		if c.Namespace("a").EachSecret(t.Context(), "", func(*corev1.Secret) {}) == nil {
			t.Errorf("%q passes for a whole list", body)
		}
	}
}
