package aws

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/organizations"

	"github.com/purser/purser/adapters/aws"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/test/lab"
)

// connect returns the real adapter, which can reach only this endpoint.
func connect(t *testing.T, endpoint string, more ...string) provisioning.Organization {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); lab.IsAWSSetting(entry) {
			t.Setenv(name, "")
		}
	}
	for _, entry := range append(lab.AWSEnv(endpoint), more...) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	organization, err := aws.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return organization
}

func TestContractOnMoto(t *testing.T) {
	moto := lab.NewMoto(t)
	roots, err := organizations.NewFromConfig(moto.As(lab.MotoManagement)).ListRoots(t.Context(),
		&organizations.ListRootsInput{})
	if err != nil {
		t.Fatal(err)
	}
	var failing, failed atomic.Bool
	var mu sync.Mutex
	tries := map[string]int{}
	moto.Intercept(func(call lab.AWSCall, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		mu.Lock()
		defer mu.Unlock()
		request := call.Service + call.Region + token.ReplaceAllString(call.Request, "")
		if failing.Load() {
			tries[request]++
		}
		if !failing.Load() || tries[request] > 2 {
			forward(w)
			return
		}
		if failed.Store(true); tries[request] == 2 {
			forward(httptest.NewRecorder())
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	runContract(t, backend{
		Organization: connect(t, moto.URL, "AWS_MAX_ATTEMPTS=1"), management: lab.MotoManagement, root: *roots.Roots[0].Id,
		pass: func() {}, missing: notOnMoto, crashing: crashOnMoto,
		moveIn: func(id string) error { return moto.MoveIn(t.Context(), id, "tenant", region) },
		failing: func(call func()) bool {
			failing.Store(true)
			defer failing.Store(false)
			call()
			return failed.Swap(false)
		},
	})
}

// token matches what differs between two tries of one call.
var token = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"`)

// notOnMoto has the kinds that moto cannot make. The wire tests have them.
var notOnMoto = []string{
	"recycle-bin-rule", "recycled-volume", "recycled-image", "recycled-snapshot", "directory-bucket",
	"rds-retained-backup",
}

// crashOnMoto has the kinds for which moto answers 500 once they are gone. The wire tests have AWS's answers.
var crashOnMoto = []string{"auto-scaling-group", "eks-cluster"}

func errOf[T any](_ T, err error) error { return err }
