package kube

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"
)

func TestWhenATokenIsWarnedOf(t *testing.T) {
	const day, pod = 24 * time.Hour, `,"kubernetes.io":{"pod":{"name":"p"}}`
	now := time.Unix(1_800_000_000, 0)
	for _, c := range []struct {
		name, file, claims string
		life, left         time.Duration
		want               string
	}{
		{"a year's, with months left", "", "", 365 * day, 60 * day, ""},
		{"a year's, in its last month", "", "", 365 * day, 29 * day, ReasonExpiring},
		{"a day's, at a third", "", "", day, 8 * time.Hour, ""},
		{"a day's, at a fifth", "", "", day, day / 5, ReasonExpiring},
		{"a file that is renewed at a fifth", "token", "", time.Hour, 10 * time.Minute, ""},
		{"a file that is not renewed", "token", "", time.Hour, 5 * time.Minute, ReasonExpiring},
		{"a pod's shortest, which the kubelet renews late", "token", pod, 10 * time.Minute, 30 * time.Second, ""},
		{"a pod's that is not renewed", "token", pod, time.Hour, 2 * time.Minute, ReasonExpiring},
		{"one that has ended", "token", pod, time.Hour, 0, ReasonExpired},
	} {
		ends := now.Add(c.left)
		claims := fmt.Appendf(nil, `{"iat":%d,"exp":%d%s}`, ends.Add(-c.life).Unix(), ends.Unix(), c.claims)
		e, ok := new(loaded).tokenExpiry("e30."+base64.RawURLEncoding.EncodeToString(claims)+".c2ln", c.file, now)
		if got := e.finding(now).GetReason(); !ok || got != c.want {
			t.Errorf("%s gives %q, want %q", c.name, got, c.want)
		}
	}
}

func TestOtherTokensHaveNoExpiry(t *testing.T) {
	for _, claims := range []string{`{}`, `{"exp":"soon"}`, `{"exp":1e300}`, `{"exp":-1}`, `[`} {
		token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
		for _, token := range []string{token, "sha256~opaque", ""} {
			if e, ok := new(loaded).tokenExpiry(token, "", time.Now()); ok {
				t.Errorf("%q has the expiry %v", token, e)
			}
		}
	}
}
