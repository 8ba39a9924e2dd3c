package bench

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/purser/purser/test/lab"
)

var bareAddress = flag.String("bare-handler", "", "be the handler that the webhook is compared with, at this address")

// serveBare runs in a process of its own, as the webhook does. Its TLS files have the prefix in the first argument.
func serveBare() error {
	server := &http.Server{Addr: *bareAddress, ReadTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",`+
				`"response":{"uid":"d76da74e-e24b-5ba0-b9bd-a2e00740e96f","allowed":true}}`)
		})}
	return server.ListenAndServeTLS(flag.Arg(0)+".crt", flag.Arg(0)+".key")
}

// relabelling returns the review of a typical ClusterDeployment whose label changes, which is allowed and not recorded.
func relabelling(b *testing.B) []byte {
	cases, err := os.ReadFile("../../server/internal/transport/webhook/testdata/cases.jsonl")
	must(b, err)
	review := regexp.MustCompile(`(?m)^{"name":"update/typical",.*?"review":(.*)}$`).FindSubmatch(cases)[1]
	review = regexp.MustCompile(`,"powerState":"\w+"`).ReplaceAll(review, nil)
	return bytes.Replace(review, []byte(`"env":"staging"`), []byte(`"env":"prod"`), 1)
}

// reviewer returns a call on a connection that stays open, as an API server's does.
func reviewer(ca lab.Pair, port int, review []byte) func() error {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca.Cert)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	url := fmt.Sprintf("https://127.0.0.1:%d/apis/admission.hive.openshift.io/v1/clusterdeploymentvalidators", port)
	return func() error {
		response, err := client.Post(url, "application/json", bytes.NewReader(review))
		if err != nil {
			return err
		}
		answer, err := io.ReadAll(response.Body)
		if err == nil && !bytes.Contains(answer, []byte(`"allowed":true`)) {
			err = fmt.Errorf("the answer is %s", answer)
		}
		return errors.Join(err, response.Body.Close())
	}
}

func BenchmarkGoalWebhook(b *testing.B) {
	dir := shortDir(b)
	ca, caErr := lab.NewCA("webhook")
	serving, servingErr := ca.Server()
	ports, err := lab.FreePorts(2)
	must(b, errors.Join(caErr, servingErr, err, serving.Save(filepath.Join(dir, "tls"))))
	serve(b, built(b), dir,
		fmt.Sprintf("admission: {address: '127.0.0.1:%d', certFile: tls.crt, keyFile: tls.key, rules: hive-2026}", ports[0]))
	bare, err := lab.Spawn(filepath.Join(dir, "bare.log"), os.Args[0], "-bare-handler", fmt.Sprint("127.0.0.1:", ports[1]),
		filepath.Join(dir, "tls"))
	must(b, err)
	b.Cleanup(bare.Kill)
	review := relabelling(b)
	microseconds := func(port int) func() float64 {
		call := reviewer(ca, port, review)
		must(b, lab.Eventually(b.Context(), call))
		return func() float64 { return 1e6 / load{call}.perSecond(b, 1)() }
	}
	comparison{work: "A review over HTTPS, allowed and not recorded", beside: "A handler that only reads and answers",
		unit: "%.0f µs", atMost: 1.5}.
		measure(b, microseconds(ports[0]), microseconds(ports[1]))
}
