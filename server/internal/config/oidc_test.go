package config

import (
	"strings"
	"testing"
	"time"
)

const withConsole = `console: {address: ":8443", certFile: c, keyFile: k, publicURL: "https://Purser.example.com:443/"}
---
grpc: {address: ":7443", certFile: c, keyFile: k, oidc: {issuer: "https://login.example.com/", clientID: purser}}
`

func TestTheDefaultsOfOIDCAndTheConsole(t *testing.T) {
	c, err := Parse("c.yaml", []byte(withConsole))
	if err != nil {
		t.Fatal(err)
	}
	if o := c.GRPC.OIDC; o.Issuer != "https://login.example.com/" || o.UsernameClaim != "email" ||
		o.GroupsClaim != "groups" {
		t.Errorf("grpc.oidc is %+v", o)
	}
	if c := c.Console; c.PublicURL != "https://purser.example.com" || c.ClientID != "purser" ||
		c.SessionLifetime != 12*time.Hour {
		t.Errorf("console is %+v", c)
	}
}

func TestMistakesInOIDCAndTheConsole(t *testing.T) {
	const oidc = `, oidc: {issuer: "https://login.example.com/", clientID: purser}`
	for _, c := range []struct{ old, with, says string }{
		{"https://login", "http://login", "c.yaml:3: grpc.oidc.issuer: must be an https URL"},
		{"https://login.example.com", "http://127.0.0.1.example.com", "must be an https URL"},
		{"https://login", "https://me:secret@login", "must have no user"},
		{`.com/"`, `.com/.well-known/openid-configuration"`, "must end before /.well-known/"},
		{", clientID: purser", "", "issuer and clientID are required"},
		{"clientID: purser", "clientID: purser, scopes: [email groups]", "scopes[0]: must be one scope"},
		{oidc, "", "no anonymous mode"},
		{oidc, ", clientCAFile: ca", "c.yaml:1: console: grpc.oidc is required"},
		{"https://Purser", "http://Purser", "console.publicURL: must be an https URL"},
		{":443/", "/purser", "must have no user, path"},
		{":443/", ":70000", "the port must be"},
		{`, publicURL: "https://Purser.example.com:443/"`, "", "publicURL is required"},
		{"certFile: c, ", "", "no mode without TLS"},
		{"certFile: c", "certFile: c, clientCAFile: ca", `unknown key "clientCAFile"`},
	} {
		_, err := Parse("c.yaml", []byte(strings.Replace(withConsole, c.old, c.with, 1)))
		if err == nil || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "secret@") {
			t.Errorf("got %v\nwant %s", err, c.says)
		}
	}
}
