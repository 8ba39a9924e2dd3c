// Package config reads the server's YAML file. Every error names its line and key.
package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/purser/purser/adapters/input"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/files/yamlread"
	"github.com/purser/purser/server/internal/logwitness"
	"github.com/purser/purser/store/postgres"
)

// fileLimit has room for tens of thousands of clusters.
var fileLimit = input.Limit{Size: 8 << 20, Of: "a config", WayOut: "use discover, or share settings with anchors"}

// Config is the whole configuration, with all defaults filled in.
type Config struct {
	Clusters      []Cluster
	Discover      []Discover
	Access        []*pb.Grant
	Approvals     []ApprovalRule
	Notifications []Receiver
	LogWitnesses  []logwitness.Witness
	// These are nil, or empty, if their section is left out.
	AWS            *AWS
	Admission      *Admission
	GRPC           *GRPC
	Console        *Console
	MetricsAddress string
	// SigningKey has no path if the key is in the data directory.
	SigningKey File
	// Postgres is nil if the log is in the data directory.
	Postgres *postgres.Address

	// fixed has the content of each section that is read only at startup.
	fixed map[string]string
	// empty says that the file has no document.
	empty bool
}

// Reload reads the file again. stale names the sections that differ from c's, and need a restart.
func (c *Config) Reload(path string) (next *Config, stale []string, err error) {
	if next, err = Load(path); err != nil {
		return nil, nil, err
	}
	if next.empty && !c.empty {
		return nil, nil, fmt.Errorf("%s is empty, as if it were still being written: "+
			"to have no cluster and no grant, write clusters: []", path)
	}
	for _, name := range sets.List(sets.KeySet(c.fixed).Union(sets.KeySet(next.fixed))) {
		if c.fixed[name] != next.fixed[name] {
			stale = append(stale, name)
		}
	}
	return next, stale, nil
}

// Load reads a file. Relative paths in it start at its folder.
func Load(path string) (*Config, error) {
	data, err := readFile(fileLimit, path, "config")
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

func readFile(limit input.Limit, path, what string) ([]byte, error) {
	data, err := limit.ReadFile(path)
	if err != nil && !input.PastLimit(err) {
		return nil, fmt.Errorf("cannot read the %s: %w", what, err)
	}
	return data, err
}

// Parse reads the text of the named file. The lists of several documents are joined.
func Parse(name string, data []byte) (*Config, error) {
	p := &parser{dir: filepath.Dir(name), claims: map[[12]byte]int32{}}
	p.config = Config{fixed: map[string]string{}, empty: true}
	err := yamlread.Documents(name, data, func(root yamlread.Value) error {
		p.config.empty = false
		return root.Mapping(yamlread.Keys{
			"clusters": yamlread.Each(p.cluster), "discover": yamlread.Each(p.discover), "access": yamlread.Each(p.grant),
			"aws": p.fixed("aws", p.aws), "admission": p.fixed("admission", p.admission), "grpc": p.fixed("grpc", p.grpc),
			"metrics": p.fixed("metrics", p.metrics), "store": p.fixed("store", p.store),
			"console": p.fixed("console", p.console), "audit": p.audit,
			"approvals": yamlread.Each(p.approvalRule), "notifications": yamlread.Each(p.receiver),
		})
	})
	if err == nil {
		err = p.checkConsole()
	}
	if err != nil {
		return nil, err
	}
	return new(p.config), nil // a copy, so that the parser and its YAML tree can be garbage collected
}

type parser struct {
	dir    string
	config Config
	// claims has an index into places for each claim's hash, since a cluster makes a dozen, at a few places.
	claims     map[[12]byte]int32
	places     []yamlread.Place
	grantBytes int
}

// fixed reads a section that may be given once, and that no reload changes.
func (p *parser) fixed(name string, read yamlread.Reader) yamlread.Reader {
	return func(v yamlread.Value) error {
		if err := cmp.Or(p.claim(v, claim{kind: "the section", name: name}), read(v)); err != nil {
			return err
		}
		p.config.fixed[name] = v.Content()
		return nil
	}
}

func (p *parser) store(v yamlread.Value) error {
	err := v.Mapping(yamlread.Keys{
		"signingKeyFile": p.path(&p.config.SigningKey),
		"postgres":       yamlread.Parsed(&p.config.Postgres, postgres.ParseAddress),
	})
	switch {
	case err != nil:
		return err
	case p.config.Postgres != nil && p.config.SigningKey.Path == "":
		return v.Errorf("signingKeyFile is required with postgres, since all replicas share one key")
	}
	// A template whose value is missing must not start a second log in the data directory.
	return refuseNull(v, "postgres", "it is empty: give a URL, or leave the key out for the log in the data directory")
}

// refuseNull rejects a key that has no value. It is for keys whose default is dangerous to get by accident.
func refuseNull(v yamlread.Value, key, problem string) error {
	return v.Entries(func(name string, _, item yamlread.Value) error {
		if name == key && item.IsNull() {
			return item.Errorf("%s", problem)
		}
		return nil
	})
}

// claim is a name that may be used once within its scope.
type claim struct{ scope, kind, name string }

func (p *parser) claim(v yamlread.Value, c claim) error {
	sum := sha256.Sum256([]byte(c.scope + "\x00" + c.kind + "\x00" + c.name))
	key := [12]byte(sum[:])
	if first, taken := p.claims[key]; taken {
		return v.Errorf("%s %q is also used on %s: it may be used once", c.kind, c.name, p.places[first])
	}
	if n := len(p.places); n == 0 || p.places[n-1] != v.Place() {
		p.places = append(p.places, v.Place())
	}
	p.claims[key] = int32(len(p.places) - 1) //nolint:gosec // the file has a limit
	return nil
}

// File is a file that the configuration names. The zero value means that none is named.
type File struct {
	Path string
	at   yamlread.Value
}

// Wrap adds to err the position in the config where the file is named, or should be.
func (f File) Wrap(err error) error {
	if !f.at.Given() {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return f.at.Errorf("%v", err)
}

func (p *parser) path(into *File) yamlread.Reader {
	return yamlread.At(&into.at, yamlread.Text(new(string), func(s string) string {
		if s == "" || strings.Contains(s, "\n") {
			return "must be the path of a file"
		}
		if into.Path = filepath.Clean(s); !filepath.IsAbs(s) {
			into.Path = filepath.Join(p.dir, s)
		}
		return ""
	}))
}

// ReadPEM returns the file's content without byte order marks, or nil if no file is named.
func (f File) ReadPEM() ([]byte, error) {
	if f.Path == "" {
		return nil, nil
	}
	content, err := readFile(input.Credential, f.Path, "file")
	return bytes.ReplaceAll(content, []byte("\uFEFF"), nil), err
}
