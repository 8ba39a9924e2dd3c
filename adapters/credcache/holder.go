package credcache

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// TokenHolder returns a text that differs for the tokens of two users. For a JWT, it survives a renewal.
func TokenHolder(token string) string {
	var claims struct{ Iss, Sub string }
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, err := base64.RawURLEncoding.DecodeString(parts[1])
		if err == nil && json.Unmarshal(payload, &claims) == nil && claims.Sub != "" {
			return claims.Iss + " " + claims.Sub
		}
	}
	return token
}
