package config

import (
	"fmt"
	"net"
	"strconv"

	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	modeEnforce = "enforce"
	modeRecord  = "record"
)

// Admission is the admission section.
type Admission struct {
	Listener
	Rules *admission.RuleSet
	// RecordOnly turns each denial into a warning.
	RecordOnly bool

	managedDomains, privateLink, contracts File
}

// Listener is an address that serves TLS.
type Listener struct {
	Address                         string
	CertFile, KeyFile, ClientCAFile File
}

func (p *parser) listenerKeys(l *Listener) yamlread.Keys {
	return yamlread.Keys{
		"address":  yamlread.Text(&l.Address, checkAddress),
		"certFile": p.path(&l.CertFile), "keyFile": p.path(&l.KeyFile), "clientCAFile": p.path(&l.ClientCAFile),
	}
}

func checkAddress(s string) string {
	_, port, err := net.SplitHostPort(s)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Sprintf("must be HOST:PORT, such as 127.0.0.1:9443 or :9443, not %.60q", s)
	}
	return ""
}

func (p *parser) admission(v yamlread.Value) error {
	a := &Admission{}
	known := p.listenerKeys(&a.Listener)
	known["managedDomainsFile"], known["privateLinkFile"] = p.path(&a.managedDomains), p.path(&a.privateLink)
	known["contractsFile"], known["rules"] = p.path(&a.contracts), yamlread.Parsed(&a.Rules, admission.FindRuleSet)
	var mode string
	known["mode"] = yamlread.Text(&mode, yamlread.OneOf(modeEnforce, modeRecord))
	switch err := v.Mapping(known); {
	case err != nil:
		return err
	case a.Rules == nil:
		return v.Errorf("rules is required: hive-2020 or hive-2026, whichever is nearer to your Hive")
	case a.Address == "" || a.CertFile.Path == "" || a.KeyFile.Path == "":
		return v.Errorf("address, certFile and keyFile are required")
	}
	a.RecordOnly, p.config.Admission = mode == modeRecord, a
	return nil
}
