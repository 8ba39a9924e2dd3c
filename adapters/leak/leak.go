// Package leak finds the credentials in a file that has leaked. It keeps no key and no token, and runs nothing that the file names.
package leak

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// MaxSize has room for a kubeconfig of two thousand clusters.
const MaxSize = 16 << 20

// Kind is what a credential is.
type Kind string

// The kinds.
const (
	Certificate Kind = "certificate"
	Token       Kind = "token"
	ExecPlugin  Kind = "exec plugin"
	Provider    Kind = "auth provider"
	Password    Kind = "password"
	// PrivateKey has no certificate beside it, and Unreadable is a certificate that is damaged or not there.
	PrivateKey Kind = "private key"
	Unreadable Kind = "unreadable certificate"
)

// Credential is one way in.
type Credential struct {
	// Source says where in the file it is, or is empty.
	Source string
	Kind   Kind
	Cert   *trust.Cert
}

// Find returns all that a file holds. Certificates that a kubeconfig names by their path are read from dir.
func Find(data []byte, dir string) []Credential {
	// Each round takes off one layer of base64, as from a Secret.
	const layers = 3
	for range layers {
		if cert, err := trust.ParseCert(data); err == nil {
			return []Credential{{Kind: Certificate, Cert: cert}}
		}
		if text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
			data = bytes.ReplaceAll(text, []byte("\uFEFF"), nil)
		}
		if found := withLoose(inKubeconfigs(data, dir), data); len(found) > 0 {
			return found
		}
		decoded, ok := fromBase64(string(data))
		if !ok {
			break
		}
		data = decoded
	}
	return inBase64Runs(data, dir)
}

func fromBase64(text string) ([]byte, bool) {
	text = strings.TrimRight(strings.NewReplacer("-", "+", "_", "/").Replace(strings.Join(strings.Fields(text), "")), "=")
	decoded, err := base64.RawStdEncoding.DecodeString(text)
	return decoded, err == nil && len(decoded) > 0
}

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{200,}`)

// inBase64Runs is for a Secret's manifest, a script or a log.
func inBase64Runs(data []byte, dir string) (found []Credential) {
	for _, run := range base64Run.FindAll(data, -1) {
		if decoded, ok := fromBase64(string(run)); ok {
			found = append(found, Find(decoded, dir)...)
		}
	}
	if slices.ContainsFunc(found, func(c Credential) bool { return c.Cert != nil && !c.Cert.IsCA }) {
		found = slices.DeleteFunc(found, func(c Credential) bool { return c.Kind == PrivateKey || c.Cert != nil && c.Cert.IsCA })
	}
	return found
}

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

func inKubeconfigs(data []byte, dir string) (found []Credential) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var file struct{ Users []user }
		// After a wrong type, the rest is still read.
		err := decoder.Decode(&file)
		if _, partly := err.(*yaml.TypeError); err != nil && !partly { //nolint:errorlint // the decoder does not wrap it
			return found
		}
		for _, u := range file.Users {
			found = append(found, u.credentials(dir)...)
		}
	}
}

func (u user) credentials(dir string) (found []Credential) {
	source, auth := fmt.Sprintf("user %.200q", u.Name), u.User
	add := func(present bool, kind Kind) {
		if present {
			found = append(found, Credential{Source: source, Kind: kind})
		}
	}
	data, ok := fromBase64(auth.Data)
	if !ok {
		data = []byte(auth.Data)
	}
	if auth.Data == "" && auth.Path != "" {
		data = readBeside(dir, auth.Path)
	}
	certs := leaves(pki.FindCerts(data))
	for _, cert := range certs {
		found = append(found, Credential{Source: source, Kind: Certificate, Cert: cert})
	}
	add(len(certs) == 0 && cmp.Or(auth.Data, auth.Path) != "", Unreadable)
	add(auth.Key != "" && auth.Data+auth.Path == "", PrivateKey)
	add(auth.Token+auth.TokenFile != "", Token)
	add(auth.Exec.Kind == yaml.MappingNode, ExecPlugin)
	add(auth.Provider.Kind == yaml.MappingNode, Provider)
	add(auth.Password != "", Password)
	return found
}

// readBeside reads only a regular file, since the path is a stranger's.
func readBeside(dir, path string) []byte {
	const maxCertFile = 1 << 20
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	f, err := os.Open(path) //nolint:gosec // only a certificate is taken from it
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	data, _ := io.ReadAll(io.LimitReader(f, maxCertFile)) // what was read is judged
	return data
}

// leaves drops the CAs of a chain, unless there is nothing else.
func leaves(certs trust.Certs) trust.Certs {
	if ends := certs.Where(func(c *trust.Cert) bool { return !c.IsCA }); len(ends) > 0 {
		return ends
	}
	return certs.Distinct()
}

var (
	looseToken  = regexp.MustCompile(`eyJ[\w-]{10,}\.[\w-]{10,}\.|sha256~[\w-]{40}|(?m:^[\s"]*token"?\s*:\s*["']?\w)`)
	looseExec   = regexp.MustCompile(`(?m)^[\s"]*exec"?\s*:\s*($|\{)`)
	looseKey    = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----`)
	embedded    = []byte("client-certificate-data")
	beginOfCert = []byte("-----BEGIN CERTIFICATE-----")
)

// withLoose adds what is in no kubeconfig that parses: in PEM, in a comment, or in a file that is broken.
func withLoose(found []Credential, data []byte) []Credential {
	has := func(kinds ...Kind) bool {
		return slices.ContainsFunc(found, func(c Credential) bool { return slices.Contains(kinds, c.Kind) })
	}
	known := map[string]bool{}
	for _, c := range found {
		if c.Cert != nil {
			known[c.Cert.Fingerprint] = true
		}
	}
	// In JSON, and in many a log, the lines of PEM are escaped.
	for _, cert := range leaves(pki.FindCerts([]byte(strings.NewReplacer(`\r`, "", `\n`, "\n").Replace(string(data))))) {
		if !known[cert.Fingerprint] && (!cert.IsCA || len(found) == 0) {
			found = append(found, Credential{Kind: Certificate, Cert: cert})
		}
	}
	add := func(present bool, kind Kind) {
		if present {
			found = append(found, Credential{Kind: kind})
		}
	}
	add(!has(Certificate, Unreadable) && (bytes.Contains(data, beginOfCert) || len(found) == 0 && bytes.Contains(data, embedded)), Unreadable)
	add(!has(Certificate, Unreadable, PrivateKey) && looseKey.Match(data), PrivateKey)
	add(!has(Token, Provider) && looseToken.Match(data), Token)
	add(!has(ExecPlugin) && looseExec.Match(data), ExecPlugin)
	return found
}
