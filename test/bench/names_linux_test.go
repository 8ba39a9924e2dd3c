package bench

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/test/lab"
)

// BenchmarkGoalReviewedNames has a verified caller, whose reviews are all recorded, create objects of different names.
func BenchmarkGoalReviewedNames(b *testing.B) {
	const few, many, callers = 40_000, 400_000, 64
	purser, dir := built(b), shortDir(b)
	ca, caErr := lab.NewCA("webhook")
	serving, servingErr := ca.Server()
	caller, callerErr := ca.Client("kube-apiserver")
	ports, err := lab.FreePorts(1)
	must(b, errors.Join(caErr, servingErr, callerErr, err, serving.Save(filepath.Join(dir, "tls")),
		ca.Save(filepath.Join(dir, "ca")), os.WriteFile(filepath.Join(dir, "purser.yaml"), fmt.Appendf(nil,
			"admission: {address: '127.0.0.1:%d', certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt, rules: hive-2026}",
			ports[0]), 0o600)))
	certificate, err := tls.X509KeyPair(caller.Cert, caller.Key)
	must(b, err)
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca.Cert)
	config.Certificates = []tls.Certificate{certificate}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: callers}}
	cases, err := os.ReadFile("../../server/internal/transport/webhook/testdata/cases.jsonl")
	must(b, err)
	review := regexp.MustCompile(`(?m)^{"name":"create/typical",.*?"review":(.*)}$`).FindSubmatch(cases)[1]
	domains, err := filepath.Abs("../../server/internal/transport/webhook/testdata/managed-domains.json")
	must(b, err)
	b.Setenv("MANAGED_DOMAINS_FILE", domains)
	url := fmt.Sprintf("https://127.0.0.1:%d/apis/admission.hive.openshift.io/v1/clusterdeploymentvalidators", ports[0])
	create := func(n int64) error {
		name := fmt.Appendf(nil, `"name":"h%x"`, uint32(n)*2654435761) // in no order, as real names are
		response, err := client.Post(url, "application/json",
			bytes.NewReader(bytes.ReplaceAll(review, []byte(`"name":"heron"`), name)))
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		return errors.Join(err, response.Body.Close())
	}

	var sent atomic.Int64
	// peaks returns the peak of a server that takes the reviews, and that of the next start.
	peaks := func(names int64) (serving, starting float64) {
		for _, peak := range []*float64{&serving, &starting} {
			server, err := lab.Spawn(filepath.Join(dir, "serve.log"), purser, "serve", "--data-dir", dir, "--config",
				filepath.Join(dir, "purser.yaml"))
			must(b, err)
			b.Cleanup(server.Kill)
			must(b, server.Until(b.Context(), func() error { return create(0) }))
			var group errgroup.Group
			for range callers {
				group.Go(func() (err error) {
					for err == nil && sent.Load() < names {
						err = create(sent.Add(1))
					}
					return err
				})
			}
			must(b, group.Wait())
			*peak = peakMiB(b, server.PID())
			server.Terminate()
		}
		log, err := bolt.Open(filepath.Join(dir, "log.db"))
		must(b, err)
		head, err := log.Head(b.Context())
		if must(b, errors.Join(err, log.Close())); head.Size < uint64(names) {
			b.Fatalf("only %d of %d reviews are recorded", head.Size, names)
		}
		return serving, starting
	}
	servingFew, startingFew := peaks(few)
	servingMany, startingMany := peaks(many)
	comparison{work: "Peak of memory, reviewing 400,000 names", beside: "40,000 names", unit: "%.0f MiB", atMost: 1.1}.
		report(b, []float64{servingMany}, []float64{servingFew})
	comparison{work: "The same, at the next start", beside: "The same", unit: "%.0f MiB", atMost: 1.1}.
		report(b, []float64{startingMany}, []float64{startingFew})
}
