package webhook

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/coalesce"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/server/internal/transport/tlsfiles"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/memory"
	"github.com/purser/purser/test/lab"
)

// served is a webhook on loopback.
type served struct {
	t          *testing.T
	ca         lab.Pair
	files      config.Listener
	address    string
	tls        *tls.Config
	client     *http.Client
	log        *faultyLog
	projection *projection.Projection
	stop       func()
}

type faultyLog struct {
	store.Log
	failing atomic.Bool
	// stall holds up each append while it is locked.
	stall sync.Mutex
}

func (l *faultyLog) Append(ctx context.Context, size uint64, entries []store.Entry) error {
	l.stall.Lock()
	defer l.stall.Unlock()
	if l.failing.Load() {
		return errors.New("the disk is full")
	}
	return l.Log.Append(ctx, size, entries)
}

func value[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		must(t, err)
		return v
	}
}

func serve(t *testing.T, h *Webhook) *served {
	dir := t.TempDir()
	s := &served{t: t, ca: value(lab.NewCA("ca"))(t), log: &faultyLog{Log: memory.New("test")},
		tls: &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}}
	s.tls.RootCAs.AppendCertsFromPEM(s.ca.Cert)
	s.files.CertFile.Path, s.files.KeyFile.Path = filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	s.install(value(s.ca.Server())(t))
	if h.Verified {
		s.files.ClientCAFile.Path = filepath.Join(dir, "ca.crt")
		must(t, os.WriteFile(s.files.ClientCAFile.Path, s.ca.Cert, 0o600))
	}
	s.projection = value(projection.Open(t.Context(), s.log, catalog.All(), time.Now, nil))(t)
	h.Recorder = coalesce.NewRecorder(coalesce.Admission, s.projection, zerolog.Nop())
	listener := value(net.Listen("tcp", "127.0.0.1:0"))(t)
	config := value(tlsfiles.Open(s.files, tls.VerifyClientCertIfGiven, []string{"h2", "http/1.1"},
		zerolog.Nop()))(t).Config()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- h.Serve(ctx, listener, config, zerolog.Nop()) }()
	s.address, s.client = listener.Addr().String(),
		&http.Client{Transport: &http.Transport{TLSClientConfig: s.tls.Clone(), ForceAttemptHTTP2: true}}
	s.stop = sync.OnceFunc(func() { s.client.CloseIdleConnections(); cancel(); must(t, <-done) })
	t.Cleanup(s.stop)
	return s
}

func (s *served) install(pair lab.Pair) {
	must(s.t, errors.Join(os.WriteFile(s.files.CertFile.Path, pair.Cert, 0o600),
		os.WriteFile(s.files.KeyFile.Path, pair.Key, 0o600)))
}

func (s *served) send(method, path, contentType string, body io.Reader) (int, []byte) {
	s.t.Helper()
	request := value(http.NewRequest(method, "https://"+s.address+path, body))(s.t)
	request.Header.Set("Content-Type", contentType)
	response, err := s.client.Do(request)
	must(s.t, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, value(io.ReadAll(response.Body))(s.t)
}

func (s *served) review(body []byte) admissionv1.AdmissionReview {
	s.t.Helper()
	status, answer := s.send(http.MethodPost, Path+"?timeout=10s", "application/json; charset=utf-8",
		bytes.NewReader(body))
	if status != http.StatusOK {
		s.t.Fatalf("status %d: %s", status, answer)
	}
	return parse(s.t, answer)
}

func (s *served) history() (lines []string) {
	for r, err := range s.projection.All(context.Background(), 0, false) {
		must(s.t, err)
		lines = append(lines, fmt.Sprintf("%s %s %t %s", strings.TrimPrefix(r.GetStream(), "clusterdeployment/"),
			r.GetActor().GetName(), r.GetActor().GetUnverified(), catalog.Describe(r.Record)))
	}
	return lines
}

func TestWhatIsNoReviewIsRefused(t *testing.T) {
	s := serve(t, &Webhook{Rules: newest(), Features: features(t)})
	good := string(namedCase(t, "create/typical"))
	padded := func(size int) string { return good + strings.Repeat(" ", size-len(good)) }
	for _, c := range []struct {
		method, path, contentType, body string
		want                            int
	}{
		{"GET", "/healthz", "", "", 200},
		{"POST", "/other", "application/json", good, 404},
		{"GET", Path, "application/json", good, 405},
		{"POST", Path, "application/yaml", good, 415},
		{"POST", Path, "application/json", "", 400},
		{"POST", Path, "application/json", good[:len(good)/2], 400},
		{"POST", Path, "application/json", good + good, 400},
		{"POST", Path, "application/json", strings.Repeat("[", 1<<20), 400},
		{"POST", Path, "application/json", `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`, 400},
		{"POST", Path, "application/json", strings.Replace(good, "admission.k8s.io/v1", "admission.k8s.io/v2", 1), 400},
		{"POST", Path, "application/json", padded(maxBody), 200},
		{"POST", Path, "application/json", padded(maxBody + 1), 413},
	} {
		// The second does not announce its length.
		for _, body := range []io.Reader{strings.NewReader(c.body), io.MultiReader(strings.NewReader(c.body))} {
			if got, text := s.send(c.method, c.path, c.contentType, body); got != c.want {
				t.Errorf("%s %s %s %.40q gives %d %s, want %d", c.method, c.path, c.contentType, c.body, got, text, c.want)
			}
		}
	}
}

func TestAClientThatNeverFinishes(t *testing.T) {
	s := serve(t, &Webhook{Rules: newest(), Features: features(t)})
	head := "POST " + Path + " HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
	var clients sync.WaitGroup
	for sent, want := range map[string]string{"": "", head: "", head + "Content-Length: 9\r\n\r\n{": "408",
		head + "Content-Length: 99999999\r\n\r\n{": "413"} {
		conn := value(net.Dial("tcp", s.address))(t)
		defer func() { _ = conn.Close() }()
		if sent != "" { // the other does not even shake hands
			config := s.tls.Clone()
			config.ServerName = "127.0.0.1"
			conn = tls.Client(conn, config)
			value(io.WriteString(conn, sent))(t)
		}
		clients.Go(func() {
			if line, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, want) {
				t.Errorf("%q gets %q, want %s", sent, line, want)
			}
		})
	}
	never, _ := io.Pipe()
	if status, _ := s.send("POST", Path, "application/json", never); status != http.StatusRequestTimeout {
		t.Errorf("over HTTP/2, the status is %d", status)
	}
	clients.Wait()
}

func TestTheCertificateIsReloaded(t *testing.T) {
	s := serve(t, &Webhook{Rules: newest(), Features: features(t)})
	serial := func() string {
		conn := value(tls.Dial("tcp", s.address, s.tls))(t)
		defer func() { _ = conn.Close() }()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
	}
	first, next := serial(), value(s.ca.Server())(t)
	other := value(s.ca.Server())(t)
	for _, broken := range []lab.Pair{{}, {Cert: next.Cert, Key: other.Key},
		{Cert: append(bytes.Clone(next.Cert), s.ca.Cert[:100]...), Key: next.Key}} {
		if s.install(broken); serial() != first {
			t.Error("broken files are in use")
		}
	}
	if must(t, os.Remove(s.files.KeyFile.Path)); serial() != first {
		t.Error("a missing file is in use")
	}
	s.install(lab.Pair{Cert: append([]byte("\uFEFF"), bytes.ReplaceAll(next.Cert, []byte("\n"), []byte("\r\n"))...),
		Key: next.Key})
	if serial() == first {
		t.Error("the new files are not in use")
	}
}

func TestWithAClientCAOnlyTheAPIServerMayAsk(t *testing.T) {
	s := serve(t, &Webhook{Rules: newest(), Features: features(t), Verified: true})
	body := namedCase(t, "create/typical")
	health, _ := s.send("GET", "/healthz", "", nil)
	if status, _ := s.send("POST", Path, "application/json", bytes.NewReader(body)); status != http.StatusUnauthorized ||
		health != http.StatusOK {
		t.Errorf("with no certificate, a review gets %d and /healthz %d", status, health)
	}
	use := func(ca lab.Pair) {
		pair, config := value(ca.Client("kube-apiserver"))(t), s.tls.Clone()
		config.Certificates = []tls.Certificate{value(tls.X509KeyPair(pair.Cert, pair.Key))(t)}
		s.client.CloseIdleConnections()
		s.client = &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	}
	use(value(lab.NewCA("ca"))(t))
	if response, err := s.client.Post("https://"+s.address+Path, "application/json", bytes.NewReader(body)); err == nil {
		t.Errorf("a certificate of another CA gets %s (%v)", response.Status, response.Body.Close())
	}
	use(s.ca)
	s.review(body)
	if s.stop(); fmt.Sprint(s.history()) != "[fleet-a/heron fleet-admin false Purser allowed the create]" {
		t.Errorf("the history is %q", s.history())
	}
}

func TestWhatIsRecorded(t *testing.T) {
	s := serve(t, &Webhook{Rules: newest(), Features: features(t)})
	for _, name := range []string{
		"create/typical", "update/typical", "update/finalizer-removed-healthy", "update/other-group",
		"delete/protected-dry-run",
		"update/zero-ssh-ref-added", "update/zero-ssh-ref-added", "update/zero-ssh-ref-added", "delete/protected-[false]",
		"delete/protected-collection-delete", "delete/protected-collection-delete",
	} {
		s.review(namedCase(t, name))
	}
	s.review([]byte(strings.NewReplacer(`"fleet-a"`, `"../x"`, "fleet-admin",
		"\xff").Replace(string(namedCase(t, "create/typical")))))
	s.stop()
	want := `fleet-a/heron fleet-admin true Purser allowed the create
fleet-a/heron fleet-admin true Purser allowed the update; it changes spec.powerState
fleet-a/heron fleet-admin true Purser denied the update by immutable, at spec.provisioning.sshPrivateKeySecretRef; it changes spec.provisioning.sshPrivateKeySecretRef
fleet-a/heron fleet-admin true the same update was denied again by immutable; times: 2
fleet-a/heron fleet-admin true Purser allowed the delete
fleet-a/heron fleet-admin true Purser denied the delete by protected-delete, at metadata.annotations.hive.openshift.io/protected-delete
_/heron � true Purser allowed the create
fleet-a/heron fleet-admin true the same delete was denied again by protected-delete; times: 1`
	if got := strings.Join(s.history(), "\n"); got != want {
		t.Errorf("the history is:\n%s", got)
	}
}

func TestTheVerdictNeverDependsOnTheLog(t *testing.T) {
	s := serve(t, &Webhook{Rules: newest(), Features: features(t)})
	ask := func() {
		if !s.review(namedCase(t, "create/typical")).Response.Allowed ||
			s.review(namedCase(t, "delete/protected-[true]")).Response.Allowed {
			t.Error("a verdict is wrong")
		}
	}
	s.log.failing.Store(true)
	ask()
	s.log.stall.Lock()
	ask()
	s.log.failing.Store(false)
	s.log.stall.Unlock()
	s.stop()
	state := func(id string) *pb.ClusterDeployment {
		cd, _ := s.projection.Peek("clusterdeployment/" + id).Snapshot.(*pb.ClusterDeployment)
		return cd
	}
	if heron, lost := state("fleet-a/heron"), state("-/unrecorded").GetLost(); lost == 0 ||
		lost+heron.GetAllowed()+heron.GetDenied() != 4 {
		t.Errorf("four answers are on record as %q", s.history())
	}
}
