package lab

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

const torchwoodVersion = "v0.6.1"

var witnessPrograms = []string{"litewitness", "witnessctl"}

// findWitnessPrograms builds them once into the user's cache. Their module stays out of Purser's go.mod.
var findWitnessPrograms = sync.OnceValues(func() (string, error) {
	dir := cacheDir("torchwood-" + torchwoodVersion)
	unlock, err := lock(dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	if hasPrograms(dir, witnessPrograms) {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "Building litewitness %s into %s\n", torchwoodVersion, dir)
	cmd := exec.Command("go", "install")
	for _, program := range witnessPrograms {
		cmd.Args = append(cmd.Args, "filippo.io/torchwood/cmd/"+program+"@"+torchwoodVersion)
	}
	cmd.Env = append(os.Environ(), "GOBIN="+dir, "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: litewitness, which go install cannot build: %w\n%s", ErrMissing, err, tail(string(out)))
	}
	return dir, nil
})

// LogWitness is a real litewitness on loopback.
type LogWitness struct {
	URL string
	// Key is the verifier key that the witness has printed.
	Key string

	tb            testing.TB
	programs, dir string
	args          []string
	process       *Process
}

// NewLogWitness returns a running witness that knows no log, and lasts until the test ends.
func NewLogWitness(tb testing.TB, name string) *LogWitness {
	tb.Helper()
	programs, err := findWitnessPrograms()
	Need(tb, err)
	dir, err := os.MkdirTemp("", "purser-witness-") //nolint:usetesting // a test's own path is too long for a socket
	Need(tb, err)
	w := &LogWitness{tb: tb, programs: programs, dir: dir}
	tb.Cleanup(func() { w.Stop(); Need(tb, os.RemoveAll(dir)) })
	ports, err := FreePorts(1)
	Need(tb, err)
	address, socket := fmt.Sprintf("127.0.0.1:%d", ports[0]), filepath.Join(dir, "agent")
	w.URL = "http://" + address
	w.args = []string{"-name", name, "-db", w.database(), "-listen", address,
		"-ssh-agent", socket, "-key", serveSSHAgent(tb, socket)}
	w.Start()
	return w
}

// serveSSHAgent serves a new key, and returns its fingerprint.
func serveSSHAgent(tb testing.TB, socket string) string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	Need(tb, err)
	keys := agent.NewKeyring()
	listener, listenErr := net.Listen("unix", socket)
	key, keyErr := ssh.NewPublicKey(public)
	Need(tb, errors.Join(listenErr, keyErr, keys.Add(agent.AddedKey{PrivateKey: private})))
	tb.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = errors.Join(agent.ServeAgent(keys, conn), conn.Close()) }() // it ends with the witness
		}
	}()
	return ssh.FingerprintSHA256(key)
}

func (w *LogWitness) database() string { return filepath.Join(w.dir, "witness.db") }

var printedKey = regexp.MustCompile(`vkey="?([^"\s]+)`)

// Start starts a stopped witness, which remembers what it has cosigned.
func (w *LogWitness) Start() {
	w.tb.Helper()
	var err error
	w.process, err = Spawn(filepath.Join(w.dir, "log"), filepath.Join(w.programs, "litewitness"), w.args...)
	Need(w.tb, err)
	Need(w.tb, w.process.Until(w.tb.Context(), func() error {
		conn, err := net.Dial("tcp", w.URL[len("http://"):])
		if err == nil {
			err = conn.Close()
		}
		return err
	}))
	w.Key = printedKey.FindStringSubmatch(w.process.Output())[1]
}

// Stop kills the witness.
func (w *LogWitness) Stop() { w.process.Kill() }

// Freeze leaves a witness that accepts connections, and never answers.
func (w *LogWitness) Freeze() { Need(w.tb, w.process.Signal(syscall.SIGSTOP)) }

// Control runs a command of witnessctl.
func (w *LogWitness) Control(verb string, flags ...string) string {
	w.tb.Helper()
	args := append([]string{verb, "-db", w.database()}, flags...)
	out, err := command(context.Background(), filepath.Join(w.programs, "witnessctl"), args...).CombinedOutput()
	if err != nil {
		w.tb.Fatalf("witnessctl %s: %v\n%s", verb, err, out)
	}
	return string(out)
}

// Register makes the witness cosign a log.
func (w *LogWitness) Register(origin, key string) {
	w.tb.Helper()
	w.Control("add-log", "-origin", origin)
	w.Control("add-key", "-origin", origin, "-key", key)
}
