// Package leak finds the credentials in a file that has leaked. It keeps no key and no token, and runs nothing that the file names.
package leak

import (
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/purser/purser/fsm/trust"
)

const (
	// MaxSize has room for a kubeconfig of two thousand clusters.
	MaxSize = 16 << 20
	// maxLayers bounds base64 within base64, as of a kubeconfig in a Secret in a variable.
	maxLayers = 4
)

// Kind is what a credential is.
type Kind string

// The kinds.
const (
	Certificate Kind = "certificate"
	Token       Kind = "token"
	ExecPlugin  Kind = "exec plugin"
	Provider    Kind = "auth provider"
	Password    Kind = "password"
	// PrivateKey fits no certificate in the file, and Unreadable is a certificate that is damaged or not there.
	PrivateKey Kind = "private key"
	Unreadable Kind = "unreadable certificate"
	Keystore   Kind = "PKCS #12 keystore"
)

// Credential is one way in.
type Credential struct {
	// Source says where in the file it is, or is empty.
	Source string
	Kind   Kind
	Cert   *trust.Cert
	// Chain has the file's intermediate CAs above Cert.
	Chain trust.Certs
}

// search gathers from every layer of a file. What is a credential is decided
// only at the end, since a key may be far from its certificate.
type search struct {
	dir   string
	found []Credential
	certs trust.Certs
	keys  []key
	// seen has each base64 text that was read, and whether it held a certificate, whole or not.
	seen   map[string]bool
	warned map[warning]bool
	// sightings counts certificates, whole or not.
	sightings int
}

// key is what is kept of a private key. id is that of its public half, or empty if it is cut or encrypted.
type key struct{ source, id string }

type warning struct {
	source string
	kind   Kind
}

// Find returns all that a file holds. Certificates that a kubeconfig names by their path are read from dir.
func Find(data []byte, dir string) []Credential {
	s := &search{dir: dir, seen: map[string]bool{}, warned: map[warning]bool{}}
	s.read(data, "", 0)
	return s.credentials()
}

// read searches one layer. source is where that is in the file, or empty for the file itself.
func (s *search) read(data []byte, source string, depth int) {
	s.readDER(data, source)
	text := asText(data)
	known := s.readKubeconfigs(text)
	l := newLayer(text, source, depth, known)
	s.readPEM(l)
	if depth < maxLayers {
		s.readBase64(l)
	}
	s.readFields(l)
}

func (s *search) warn(source string, kind Kind) {
	if kind == Unreadable {
		s.sightings++
	}
	if w := (warning{source, kind}); !s.warned[w] {
		s.warned[w], s.found = true, append(s.found, Credential{Source: source, Kind: kind})
	}
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n", "\uFEFF", "", "\u00A0", " ")

// asText leaves one kind of line break, so that all readers count lines alike.
func asText(data []byte) string {
	if decoded, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	return strings.Map(func(r rune) rune {
		if unprintable(r) {
			return -1
		}
		return r
	}, lineBreaks.Replace(string(data)))
}

func unprintable(r rune) bool {
	return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r)
}

// credentials leaves out a CA that is only there to be trusted: one without its key, beside something else.
func (s *search) credentials() []Credential {
	keyed, certified, listed := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, k := range s.keys {
		keyed[k.id] = true
	}
	for _, c := range s.found {
		if c.Cert != nil {
			listed[c.Cert.Fingerprint] = true
		}
	}
	var loose []Credential
	list := func(wanted func(*trust.Cert) bool) {
		for _, cert := range s.certs {
			if certified[cert.KeyID] = true; wanted(cert) && !listed[cert.Fingerprint] {
				listed[cert.Fingerprint], loose = true, append(loose, Credential{Kind: Certificate, Cert: cert})
			}
		}
	}
	// A key that cannot be read may be any CA's.
	list(func(c *trust.Cert) bool { return !c.IsCA || keyed[c.KeyID] || keyed[""] })
	if len(s.found)+len(loose) == 0 {
		list(func(*trust.Cert) bool { return true })
	}
	s.found = append(s.found, loose...)
	for _, k := range s.keys {
		if !certified[k.id] {
			s.warn(k.source, PrivateKey)
			certified[k.id] = k.id != ""
		}
	}
	s.addChains()
	return s.found
}

func (s *search) addChains() {
	named, known := map[string]trust.Certs{}, map[string]bool{}
	for _, c := range s.certs {
		if c.CanSign() && !known[c.Fingerprint] {
			if known[c.Fingerprint] = true; !c.SelfSigned() {
				named[string(c.RawSubject)] = append(named[string(c.RawSubject)], c)
			}
		}
	}
	for i, c := range s.found {
		if c.Cert != nil {
			s.found[i].Chain = c.Cert.Path(func(below *trust.Cert) trust.Certs { return named[string(below.RawIssuer)] })[1:]
		}
	}
}
