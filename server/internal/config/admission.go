package config

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// Admission is the admission section.
type Admission struct {
	Listener
	Rules *admission.RuleSet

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
	switch err := v.Mapping(known); {
	case err != nil:
		return err
	case a.Rules == nil:
		return v.Errorf("rules is required: hive-2020 or hive-2026, whichever is nearer to your Hive")
	case a.Address == "" || a.CertFile.Path == "" || a.KeyFile.Path == "":
		return v.Errorf("address, certFile and keyFile are required")
	}
	p.config.Admission = a
	return nil
}

// Features reads Hive's three files. Hive's environment variables name any that a, which may be nil, does not.
func (a *Admission) Features() (f admission.Features, err error) {
	if a == nil {
		a = &Admission{}
	}
	texts := func(into *[]string) yamlread.Reader {
		return func(v yamlread.Value) error {
			if !slices.Contains(*into, v.String()) {
				*into = append(*into, v.String())
			}
			return yamlread.Text(new(string), nil)(v)
		}
	}
	contract := func(v yamlread.Value) error {
		if v.Field("name").String() != "clusterinstall" {
			return under("supported", yamlread.Each(yamlread.Skip))(v)
		}
		return under("supported", yamlread.Each(func(v yamlread.Value) error {
			f.ClusterInstalls = append(f.ClusterInstalls, admission.Implementation{
				Group: v.Field("group").String(), Version: v.Field("version").String(), Kind: v.Field("kind").String(),
			})
			return under("kind", yamlread.Text(new(string), nil))(v)
		}))(v)
	}
	domains := entries("domains", under("domains", yamlread.Each(texts(&f.ManagedDomains))))
	regions := under("endpointVPCInventory", yamlread.Each(under("region", texts(&f.PrivateLinkRegions))))
	for _, hive := range []struct {
		file    File
		setting string
		read    yamlread.Reader
	}{
		{a.managedDomains, "MANAGED_DOMAINS_FILE", domains},
		{a.privateLink, "AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE", regions},
		{a.contracts, "SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE", entries("name", contract)},
	} {
		if hive.file.Path != "" {
			if err := readHiveFile(hive.file.Path, hive.read); err != nil {
				return f, hive.file.Wrap(err)
			}
		} else if err := readHiveFile(os.Getenv(hive.setting), hive.read); err != nil {
			return f, fmt.Errorf("%s: %w", hive.setting, err)
		}
	}
	return f, nil
}

// entries reads a list whose items must each have the key, which catches a mix-up of Hive's files.
func entries(key string, read yamlread.Reader) yamlread.Reader {
	return yamlread.Each(func(v yamlread.Value) error {
		if v.IsMapping() && !v.Field(key).Given() {
			return v.Errorf("%s is missing: add it, or check that this is the right one of Hive's files", key)
		}
		return read(v)
	})
}

// under reads one key of a mapping, and ignores the others.
func under(key string, read yamlread.Reader) yamlread.Reader {
	return func(v yamlread.Value) error {
		return v.Entries(func(name string, _, item yamlread.Value) error {
			if name != key || item.IsNull() {
				return nil
			}
			return read(item)
		})
	}
}

func readHiveFile(path string, read yamlread.Reader) error {
	if path == "" {
		return nil
	}
	data, err := readFile(path, "file")
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return fmt.Errorf("%s is empty: copy Hive's file again, or name none", path)
	}
	return yamlread.Documents(path, data, read)
}
