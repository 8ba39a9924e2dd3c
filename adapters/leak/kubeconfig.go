package leak

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/purser/purser/adapters/yamltree"
)

type user struct {
	Name string
	User struct {
		Path            string `yaml:"client-certificate"`
		Data            string `yaml:"client-certificate-data"`
		Key             string `yaml:"client-key-data"`
		Token, Password string
		TokenFile       string `yaml:"tokenFile"`
		Exec            yaml.Node
		Provider        yaml.Node `yaml:"auth-provider"`
	}
}

// readKubeconfigs reads the users that parse, and returns their lines. readFields searches the other lines.
func (s *search) readKubeconfigs(text string) (known map[int]bool) {
	known = map[int]bool{}
	if len(text) > MaxSize || !strings.Contains(text, "users") {
		return known
	}
	budget := 4*len(text) + MaxSize
	// A text that does not parse, or is past a limit, is left to readFields.
	_ = new(yamltree.Parser).Parse([]byte(text), func(document yamltree.Node) error {
		// Concatenated kubeconfigs have two lists of users.
		walk(document, func(n yamltree.Node) {
			for key, users := range n.Pairs() {
				if key.Value() != "users" {
					continue
				}
				for _, item := range users.Items() {
					if u := (user{}); afford(item, &budget) && item.Whole().Decode(&u) == nil && s.readUser(u) {
						markUser(item, known)
					}
				}
			}
		})
		return nil
	})
	return known
}

// afford charges for decoding a user. Aliases repeat work, and YAML compares each key of a mapping with each other.
func afford(user yamltree.Node, budget *int) bool {
	const maxNodes = 10_000
	nodes := 0
	if *budget > 0 && user.Kind() == yaml.MappingNode {
		walk(user, func(n yamltree.Node) {
			nodes, *budget = nodes+1, *budget-len(n.Value())
			for i := range n.Items() {
				*budget -= 2*i + 1
			}
		})
	}
	return *budget > 0 && 0 < nodes && nodes <= maxNodes
}

func walk(n yamltree.Node, visit func(yamltree.Node)) {
	visit(n)
	for _, child := range n.Items() {
		walk(child, visit)
	}
}

// markUser marks the lines of a user's fields. It skips a misindented field, which the user was parsed without.
func markUser(item yamltree.Node, known map[int]bool) {
	for key, fields := range item.Pairs() {
		if key.Value() == "user" {
			walk(fields, func(n yamltree.Node) { known[n.Line()] = true })
		}
	}
}

// readUser reports whether the user has a credential.
func (s *search) readUser(u user) bool {
	source, auth, before := fmt.Sprintf("user %.200q", u.Name), u.User, len(s.found)+len(s.keys)
	if cmp.Or(auth.Data, auth.Path) != "" {
		data := s.embedded(auth.Data, true)
		if auth.Data == "" {
			data = s.readBeside(auth.Path)
		}
		s.readClientCert(data, source, auth.Data != "")
	}
	s.read(s.embedded(auth.Key, false), source)
	add := func(present bool, kind Kind) {
		if present {
			s.found = append(s.found, Credential{Source: source, Kind: kind})
		}
	}
	if add(auth.Token == "" && auth.TokenFile != "", Token); auth.Token != "" {
		s.addToken(strings.TrimSpace(auth.Token), source)
	}
	var plugin struct{ Args []string }
	own := auth.Exec.Kind == yaml.MappingNode && auth.Exec.Decode(&plugin) == nil &&
		strings.HasPrefix(strings.Join(plugin.Args, " "), "credential exec --")
	add(own, OwnPlugin)
	add(auth.Exec.Kind == yaml.MappingNode && !own, ExecPlugin)
	add(auth.Provider.Kind == yaml.MappingNode, Provider)
	add(auth.Password != "", Password)
	return len(s.found)+len(s.keys) > before || auth.Token != ""
}

// embedded decodes a field's value, and keeps readBase64 from reading it again.
func (s *search) embedded(value string, isCert bool) []byte {
	if strings.Contains(value, beginPEM) {
		return []byte(value)
	}
	text := onlyBase64(value)
	s.seen[text] = isCert
	return decode(text)
}

// readClientCert treats the first certificate as the client's, even if it is a CA.
// Keys count only if they are in the leaked file itself.
func (s *search) readClientCert(data []byte, source string, leaked bool) {
	inner := newSearch("")
	inner.readDER(data, source)
	inner.readPEM(inner.newLayer(unescape(asText(data)), source, nil))
	for i, cert := range inner.certs.Distinct() {
		if i == 0 || !cert.IsCA {
			s.found = append(s.found, Credential{Source: source, Kind: Certificate, Cert: cert})
		}
	}
	if len(inner.certs) == 0 || inner.warned[warning{source, Unreadable}] {
		s.found = append(s.found, Credential{Source: source, Kind: Unreadable})
	}
	s.certs, s.sightings = append(s.certs, inner.certs...), s.sightings+1
	if leaked {
		s.keys = append(s.keys, inner.keys...)
	}
}

// readBeside reads only a regular file, since the path is untrusted. A path in an archive means another member.
func (s *search) readBeside(path string) []byte {
	const maxCertFile = 1 << 20
	if s.member != "" {
		return nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.dir, path)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	f, err := os.Open(path) //nolint:gosec // only a certificate is taken from it
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	data, _ := io.ReadAll(io.LimitReader(f, maxCertFile)) // a partial read is still searched
	return data
}
