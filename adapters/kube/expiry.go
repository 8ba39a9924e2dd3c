package kube

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Purser warns when 1/share of a credential's lifetime is left. Each share is chosen so that
// the credential is normally renewed before then, and a routine rotation raises no warning.
const (
	longestWarning = 30 * 24 * time.Hour
	// cert-manager renews at a third.
	embeddedShare = 4
	// A separate file is usually a program's, and the kubelet renews its certificate with as little as a tenth left.
	fileShare = 10
	// The kubelet renews a pod's token with a fifth left, but may be 90 s late for a 10-minute token.
	podShare = 25
)

// expiry is when a token or a client certificate expires.
type expiry struct {
	credential   string
	warnAt, ends time.Time
}

// expiryOf returns a credential's expiry. file is empty for a credential embedded in the kubeconfig.
func (l *loaded) expiryOf(kind, file string, starts, ends time.Time) expiry {
	place, share := file, time.Duration(fileShare)
	if file == "" {
		place, share = l.origin, embeddedShare
	}
	return expiry{fmt.Sprintf("Purser's %s in %s", kind, place), warnAt(starts, ends, share), ends}
}

func warnAt(starts, ends time.Time, share time.Duration) time.Time {
	return ends.Add(-min(max(ends.Sub(starts), 0)/share, longestWarning))
}

// tokenExpiry reads a JWT's claims without verifying it. Other tokens have no known expiry.
func (l *loaded) tokenExpiry(token, file string, now time.Time) (expiry, bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return expiry{}, false
	}
	var claims struct {
		Exp, Iat, Nbf float64
		Kubernetes    struct{ Pod *struct{} } `json:"kubernetes.io"`
	}
	const year9999 = 253402300799
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp <= 0 || claims.Exp > year9999 {
		return expiry{}, false
	}
	starts, ends := time.Unix(int64(max(claims.Iat, claims.Nbf)), 0), time.Unix(int64(claims.Exp), 0)
	if starts.Unix() == 0 && file != "" {
		starts = now
	}
	e := l.expiryOf("token", file, starts, ends)
	if claims.Kubernetes.Pod != nil && file != "" {
		e.warnAt = warnAt(starts, ends, podShare)
	}
	return e, true
}

// finding returns nil until it is time to warn.
func (e expiry) finding(now time.Time) *pb.Finding {
	reason, verb := ReasonExpiring, "expires"
	switch {
	case !now.Before(e.ends):
		reason, verb = ReasonExpired, "expired"
	case now.Before(e.warnAt):
		return nil
	}
	message := fmt.Sprintf("%s %s at %s", e.credential, verb, e.ends.UTC().Format(time.RFC3339))
	return &pb.Finding{Reason: reason, Message: message + ": renew it there, and Purser takes the new one by itself"}
}
