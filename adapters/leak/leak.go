// Package leak finds the credentials in a leaked file. It runs nothing that the file names.
package leak

import (
	"bytes"
	"cmp"
	"crypto"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/purser/purser/fsm/trust"
)

// MaxSize has room for a kubeconfig of two thousand clusters.
const MaxSize = 16 << 20

// MaxCredentials is as many as a command takes from one file.
const MaxCredentials = 20_000

// maxWarnings is how many places are named for each kind of which Purser has only seen a sign.
const maxWarnings = 1000

// Kind is the type of a credential.
type Kind string

// The kinds.
const (
	Certificate Kind = "certificate"
	Token       Kind = "token"
	ExecPlugin  Kind = "exec plugin"
	Provider    Kind = "auth provider"
	Password    Kind = "password"
	// OwnPlugin is purser credential exec.
	OwnPlugin Kind = "Purser credential plugin"
	// PrivateKey matches no certificate in the file. Unreadable is a damaged or missing certificate.
	PrivateKey Kind = "private key"
	Unreadable Kind = "unreadable certificate"
	Keystore   Kind = "PKCS #12 keystore"
	// Archive is damaged, encrypted, too large, or of a format that is not opened.
	Archive Kind = "unread archive"
)

// Unread reports whether the kind stands for something that could not be read, and so may be any credential.
func (k Kind) Unread() bool { return k == Unreadable || k == Keystore || k == Archive }

// Credential is one certificate, token or other means of authentication.
type Credential struct {
	// Source is the credential's place in the file, or empty.
	Source string
	Kind   Kind
	Cert   *trust.Cert
	// Chain has the file's intermediate CAs above Cert.
	Chain trust.Certs
	// KeyID names the public half of a private key that has no certificate, if the key can be read.
	KeyID string
	// Secret is nil unless the file has the certificate's key, or a whole token.
	Secret *Secret
}

// Secret is what makes a credential work. It is for trying the credential, and must go nowhere else.
type Secret struct {
	Key   crypto.Signer
	Token string
}

// Format hides the secret under every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "[secret]") }

// search collects certificates and keys from every layer of a file. They are classified
// only at the end, since a key may be far from its certificate.
type search struct {
	dir   string
	found []Credential
	certs trust.Certs
	keys  []key
	// seen has each base64 text that was read, and whether it held a certificate, intact or damaged.
	seen     map[string]bool
	warned   map[warning]bool
	warnings map[Kind]int
	// tokens has each whole token, and tokenAt their places. hints has the places of fields that start like a JWT.
	tokens, tokenAt map[string]bool
	hints           []string
	// sightings counts certificates, intact or damaged.
	sightings int
	// member names the file of an archive that is being read. unpacked counts the bytes of all archives.
	member   string
	unpacked int
}

// key is a private key. It has only a source if it is truncated or encrypted.
type key struct {
	source, id string
	signer     crypto.Signer
}

type warning struct {
	source string
	kind   Kind
}

func newSearch(dir string) *search {
	return &search{
		dir: dir, seen: map[string]bool{}, warned: map[warning]bool{}, tokens: map[string]bool{}, tokenAt: map[string]bool{},
		warnings: map[Kind]int{},
	}
}

// Find returns the credentials in a file. Certificates that a kubeconfig names by their path are read from dir.
func Find(data []byte, dir string) []Credential {
	s := newSearch(dir)
	s.read(data, "")
	return s.credentials()
}

// read searches one layer. source is the layer's place in the file, or empty for the file itself. The recursion ends,
// since each encoding is longer than what it holds, and archives have a limit.
func (s *search) read(data []byte, source string) {
	whole := cmp.Or(source, s.member)
	if unpack := unpacker(data); unpack != nil {
		if unpack(s, data, source) != nil {
			s.warn(whole, Archive)
		}
		return
	}
	s.readStreams(data, source)
	s.readDER(data, whole)
	text := asText(data)
	if strings.Contains(text, `\x82`) || strings.Contains(text, "%82") { // the second byte of DER
		s.readDER([]byte(replaceEscapes(text, `\%`, escaped)), whole)
	}
	known := s.readKubeconfigs(text)
	for _, side := range sides(unescape(undump(text))) {
		l, before := s.newLayer(side, source, known), s.sightings
		s.readPEM(l)
		s.readBase64(l)
		s.readNumbers(l, " \t\r\n,:-", appendHex)
		s.readNumbers(l, " \t\r\n,", appendDecimal)
		s.readFields(l)
		s.readDescriptions(l, s.sightings > before)
	}
}

// unreadable records a damaged certificate, or a key that is damaged or encrypted.
func (s *search) unreadable(source string, isCert bool) {
	if isCert {
		s.warn(source, Unreadable)
	} else {
		s.keys = append(s.keys, key{source: source})
	}
}

func (s *search) warn(source string, kind Kind) {
	if kind == Unreadable {
		s.sightings++
	}
	if s.warnings[kind] >= maxWarnings {
		source = "other places too"
	}
	if w := (warning{source, kind}); !s.warned[w] {
		s.warnings[kind]++
		s.warned[w], s.found = true, append(s.found, Credential{Source: source, Kind: kind})
	}
}

var lineBreaks = strings.NewReplacer(
	"\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n", "\uFEFF", "", "\u00A0", " ")

// asText decodes data and normalises its line breaks, so that all readers count lines alike.
func asText(data []byte) string {
	// UTF-16 that has UTF-8 added to it is read as bytes, without its zeros.
	if (bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))) && !hasASCII(data) {
		data, _, _ = transform.Bytes(encoding.BOMOverride(transform.Nop), data) // it replaces what is invalid
	}
	return strings.Map(func(r rune) rune {
		if unprintable(r) {
			return -1
		}
		return r
	}, lineBreaks.Replace(uncolour(string(data))))
}

// hasASCII reports whether data has enough ASCII in a row for a credential.
func hasASCII(data []byte) bool {
	stretch := 0
	for _, c := range data {
		if stretch++; c == 0 || c >= utf8.RuneSelf {
			stretch = 0
		} else if stretch == minRun {
			return true
		}
	}
	return false
}

func unprintable(r rune) bool {
	return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r)
}

// credentials lists the findings. A CA without its key is a mere trust anchor, listed only if nothing else is found.
func (s *search) credentials() []Credential {
	keyed, certified, listed := map[string]*Secret{}, map[string]bool{}, map[string]bool{}
	for _, k := range s.keys {
		keyed[k.id] = &Secret{Key: k.signer}
	}
	s.settleHints()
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
	list(func(c *trust.Cert) bool { return !c.IsCA || keyed[c.KeyID] != nil || keyed[""] != nil })
	if len(s.found)+len(loose) == 0 {
		list(func(*trust.Cert) bool { return true })
	}
	s.found = append(s.found, loose...)
	for _, k := range s.keys {
		if k.id == "" {
			s.warn(k.source, PrivateKey)
		} else if !certified[k.id] {
			s.found, certified[k.id] = append(s.found, Credential{Source: k.source, Kind: PrivateKey, KeyID: k.id}), true
		}
	}
	for i, c := range s.found {
		if c.Cert != nil {
			s.found[i].Secret = keyed[c.Cert.KeyID]
		}
		if looseToken.MatchString(c.Source) || s.tokens[strings.Trim(strings.TrimPrefix(c.Source, "user "), `"`)] {
			s.found[i].Source = "a place that is named after a token"
		}
	}
	s.addChains()
	return s.found
}

func (s *search) addChains() {
	named := map[string]trust.Certs{}
	for _, c := range s.certs.Distinct() {
		if c.CanSign() && !c.SelfSigned() {
			named[string(c.RawSubject)] = append(named[string(c.RawSubject)], c)
		}
	}
	for i, c := range s.found {
		if c.Cert != nil {
			s.found[i].Chain = c.Cert.Path(func(below *trust.Cert) trust.Certs { return named[string(below.RawIssuer)] })[1:]
		}
	}
}
