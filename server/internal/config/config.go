// Package config reads the server's YAML file. Every error names its line and key.
package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/purser/purser/server/internal/yamlread"
)

// maxFileSize has room for tens of thousands of clusters.
const maxFileSize = 8 << 20

// Config is the whole configuration, with all defaults filled in.
type Config struct {
	Clusters []Cluster
	Discover []Discover
	// AWS and Admission are nil if their section is left out.
	AWS       *AWS
	Admission *Admission
	// SigningKey has no path for the key in the data directory.
	SigningKey File
}

// Load reads a file. Relative paths in it start at its folder.
func Load(path string) (*Config, error) {
	data, err := readFile(path, "config")
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

func readFile(path, what string) ([]byte, error) {
	f, err := os.Open(path) //nolint:gosec // the user names the file
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s: %w", what, err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s: %w", what, err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a %s", path, maxFileSize>>20, what)
	}
	return data, nil
}

// Parse reads the text of the named file. The lists of several documents are joined.
func Parse(name string, data []byte) (*Config, error) {
	p := &parser{dir: filepath.Dir(name), claims: map[claim]yamlread.Value{}}
	err := yamlread.Documents(name, data, func(root yamlread.Value) error {
		return root.Mapping(yamlread.Keys{"clusters": yamlread.Each(p.cluster), "discover": yamlread.Each(p.discover), "aws": p.aws, "admission": p.admission, "store": p.store})
	})
	if err != nil {
		return nil, err
	}
	return &p.config, nil
}

type parser struct {
	dir    string
	config Config
	claims map[claim]yamlread.Value
}

func (p *parser) store(v yamlread.Value) error {
	if err := p.claim(v, claim{kind: "the section", name: "store"}); err != nil {
		return err
	}
	return v.Mapping(yamlread.Keys{"signingKeyFile": p.path(&p.config.SigningKey)})
}

// claim is a name that may be used once within its scope.
type claim struct{ scope, kind, name string }

func (p *parser) claim(v yamlread.Value, c claim) error {
	if first, taken := p.claims[c]; taken {
		return v.Errorf("%s %q is also used on %s: it may be used once", c.kind, c.name, first.Place())
	}
	p.claims[c] = v
	return nil
}

// File is a file that the configuration names. Its zero value is one that was left out.
type File struct {
	Path string
	at   yamlread.Value
}

// Wrap adds to err the place at which the file is named, or should be.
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
