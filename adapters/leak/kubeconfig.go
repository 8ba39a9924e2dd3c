package leak

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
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
	if !strings.Contains(text, "users") {
		return known
	}
	budget := 4*len(text) + MaxSize
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		// Decode into nodes, so that concatenated kubeconfigs keep both of their "users" lists.
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return known
		}
		walk(&document, func(n *yaml.Node) {
			for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
				if n.Content[i].Value != "users" {
					continue
				}
				for _, item := range n.Content[i+1].Content {
					if u := (user{}); afford(item, &budget, 0) && item.Decode(&u) == nil && s.readUser(u) {
						markUser(item, known)
					}
				}
			}
		})
	}
}

// afford charges for decoding a node. Aliases repeat work, and YAML compares each key of a mapping with each other.
func afford(n *yaml.Node, budget *int, depth int) bool {
	const maxDepth = 16
	*budget -= 1 + len(n.Value) + len(n.Content)*len(n.Content)
	tooDear := func(child *yaml.Node) bool { return child != nil && !afford(child, budget, depth+1) }
	return *budget > 0 && depth < maxDepth && !tooDear(n.Alias) && !slices.ContainsFunc(n.Content, tooDear)
}

func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}

// markUser marks the lines of a user's fields. It skips a misindented field, which the user was parsed without.
func markUser(item *yaml.Node, known map[int]bool) {
	for i := 0; i+1 < len(item.Content); i += 2 {
		if item.Content[i].Value == "user" {
			walk(item.Content[i+1], func(n *yaml.Node) { known[n.Line] = true })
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
