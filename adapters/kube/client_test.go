package kube

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestOnlyWhatChangesNothingIsSentAgainAfterAReset(t *testing.T) {
	for line, tries := range map[string]int{"GET /a": 2, "PUT /a?dryRun=All": 2, "PUT /a": 1, "POST /a?dryRun=": 1} {
		method, path, _ := strings.Cut(line, " ")
		want := "object"
		if method == http.MethodGet {
			want = ""
		}
		request, err := http.NewRequestWithContext(t.Context(), method, path, strings.NewReader(want))
		if err != nil {
			t.Fatal(err)
		}
		var bodies []string
		reset := middleware{roundTrip: func(r *http.Request) (*http.Response, error) {
			body, _ := io.ReadAll(r.Body)
			bodies = append(bodies, string(body))
			return nil, syscall.ECONNRESET
		}}
		_, err = readAgain(reset).RoundTrip(request) //nolint:bodyclose // there is no response
		if err == nil || !slices.Equal(bodies, slices.Repeat([]string{want}, tries)) {
			t.Errorf("%s is sent with %q, and gives %v", line, bodies, err)
		}
	}
}
