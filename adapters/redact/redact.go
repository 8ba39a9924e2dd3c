// Package redact makes other servers' messages safe to log and to show to callers.
package redact

import (
	"regexp"
	"strings"
)

const maxMessage = 4096

// secretLike matches a PEM key, and base64 long enough to be part of one. An API
// server or its webhooks may quote the object that they refuse.
var secretLike = regexp.MustCompile(
	`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)|[A-Za-z0-9+/]{80,}={0,2}`)

// Message returns valid UTF-8 of bounded length, with nothing that looks like a key.
func Message(message string) string {
	message = secretLike.ReplaceAllLiteralString(message, "[redacted]")
	if len(message) > maxMessage {
		message = message[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(message, "\uFFFD")
}
