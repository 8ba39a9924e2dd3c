package config

import (
	"regexp"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/server/internal/files/yamlread"
)

func (e *clusterEntry) agent(v yamlread.Value) error {
	var a trust.AgentSpec
	err := v.Mapping(yamlread.Keys{
		"name":     yamlread.Text(&a.Name, checkAgentName),
		"endpoint": yamlread.Parsed(&a.Address, parseEndpoint),
		"key":      yamlread.Text(&a.Key, checkAgentKey),
	})
	switch {
	case err != nil:
		return err
	case a.Name == "" || a.Address == "" && a.Key == "":
		return v.Errorf("name and endpoint are required or, for a worker node, name and key")
	}
	e.shared.Agents, e.agentsAt = append(e.shared.Agents, a), append(e.agentsAt, v)
	// A template whose value is missing must not make forged reports count.
	return refuseNull(v, "key", "it is empty: give the node's public key, or leave the key out")
}

var checkAgentName = yamlread.Matching(`^[A-Za-z0-9._-]{1,240}$`,
	"up to 240 letters, digits, '.', '_' or '-'")

// checkAgentKey does not quote the value, which may be the private key.
func checkAgentKey(s string) string {
	if _, err := note.NewVerifier(s); err != nil {
		return "must be the node's public key, as purser init writes it, and never the content of node.key"
	}
	return ""
}

// checkAgents allows an agent whose replica is not listed, so that a dead replica leaves with one edit.
func (e *clusterEntry) checkAgents() error {
	for i, a := range e.shared.Agents {
		for j, earlier := range e.shared.Agents[:i] {
			if a.Address == earlier.Address && a.Address != "" || a.Name == earlier.Name {
				return e.agentsAt[i].Errorf("its name or endpoint is also used on %s: each replica has one agent, "+
					"with a name of its own", e.agentsAt[j].Place())
			}
		}
	}
	return nil
}

var fingerprintPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// otherCA also takes a fingerprint as openssl prints it.
func (e *clusterEntry) otherCA(v yamlread.Value) error {
	return yamlread.Text(new(string), func(s string) string {
		fingerprint := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(s), "sha256:"), ":", "")
		if !fingerprintPattern.MatchString(fingerprint) {
			return "must be the SHA-256 of a certificate, in 64 hex digits: see openssl x509 -noout -fingerprint -sha256"
		}
		e.shared.OtherCAs = append(e.shared.OtherCAs, fingerprint)
		return ""
	})(v)
}
