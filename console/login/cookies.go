package login

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// sessionCookie is followed by a number, since tokens with many groups exceed what a browser keeps in one cookie.
	sessionCookie = "__Host-purser-session-"
	partSize      = 3800
	maxParts      = 10
	// endMark follows the last part, so that a leftover of a longer session does no harm.
	endMark = "~"
)

// read returns the session in a request's cookies, unless it has ended. Its token may have expired.
func (l *Login) read(r *http.Request) (s session, ok bool) {
	var joined string
	for i := range maxParts {
		if cookie, err := r.Cookie(sessionCookie + strconv.Itoa(i)); err == nil {
			joined += cookie.Value
		}
	}
	sealed, _, _ := strings.Cut(joined, endMark)
	return s, unseal(l.options.Key, sessionCookie, sealed, &s) && !l.ended(s)
}

func (l *Login) write(w http.ResponseWriter, r *http.Request, s session) error {
	sealed, err := seal(l.options.Key, sessionCookie, s)
	if err != nil {
		return err
	}
	parts := slices.Collect(slices.Chunk([]byte(sealed+endMark), partSize))
	if len(parts) > maxParts {
		return errors.New("the issuer's tokens are too large for cookies: have the issuer send fewer groups")
	}
	for i := range maxParts {
		if name := sessionCookie + strconv.Itoa(i); i < len(parts) {
			setCookie(w, name, string(parts[i]), time.Until(s.Expiry)+time.Second)
		} else if len(r.CookiesNamed(name)) > 0 {
			deleteCookie(w, name)
		}
	}
	return nil
}

// setCookie uses Lax, since a link in a notification and the return from the issuer both come from another site.
func setCookie(w http.ResponseWriter, name, value string, lifetime time.Duration) {
	noStore(w)
	http.SetCookie(w, &http.Cookie{Name: name, Value: value, Path: "/", MaxAge: int(lifetime.Seconds()),
		Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode})
}

func deleteCookie(w http.ResponseWriter, name string) { setCookie(w, name, "", -time.Second) }

func cookiesWithPrefix(r *http.Request, prefix string) (names []string) {
	for _, cookie := range r.Cookies() {
		if strings.HasPrefix(cookie.Name, prefix) {
			names = append(names, cookie.Name)
		}
	}
	return names
}

// seal encrypts and authenticates a value. The kind keeps one cookie from passing for another.
func seal[T pending | session](key []byte, kind string, value T) (string, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	encrypter, err := jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.DIRECT, Key: key, KeyID: kind},
		&jose.EncrypterOptions{Compression: jose.DEFLATE})
	if err != nil {
		return "", err
	}
	sealed, err := encrypter.Encrypt(plain)
	if err != nil {
		return "", err
	}
	return sealed.CompactSerialize()
}

func unseal[T pending | session](key []byte, kind, text string, into *T) bool {
	sealed, err := jose.ParseEncryptedCompact(text, []jose.KeyAlgorithm{jose.DIRECT},
		[]jose.ContentEncryption{jose.A256GCM})
	if err != nil || sealed.Header.KeyID != kind {
		return false
	}
	plain, err := sealed.Decrypt(key)
	return err == nil && json.Unmarshal(plain, into) == nil
}
