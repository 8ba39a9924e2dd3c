package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnEmptyOrWrongFileOfHivesIsRefused(t *testing.T) {
	const domains, contracts = "MANAGED_DOMAINS_FILE", "SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE"
	for _, c := range []struct{ setting, content, want string }{
		{domains, "\n", "is empty"},
		{domains, `[{"name": "clusterinstall"}]`, "[0]: domains is missing"},
		{domains, `["example.com"]`, "must be a mapping"},
		{domains, `[]`, "<nil>"},
		{domains, `null`, "<nil>"},
		{contracts, `[{"domains": ["example.com"]}]`, "[0]: name is missing"},
		{"AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE", "", "is empty"},
		{"AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE", `{"gcp": {}}`, "the AWS settings are in aws-private-link"},
	} {
		t.Run(c.want, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "file")
			if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
				t.Fatal(err)
			}
			t.Setenv(c.setting, path)
			if _, err := (*Admission)(nil).Features(); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s with %q gives %v", c.setting, c.content, err)
			}
		})
	}
}

func TestWhichOfHivesFilesMayBeMissing(t *testing.T) {
	const contracts = "SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE"
	for _, c := range []struct {
		keys, variable string
		tolerated      bool
	}{
		{"", contracts, true},
		{"", "AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE", true},
		{"", "MANAGED_DOMAINS_FILE", false},
		{"mode: record, contractsFile: x, privateLinkFile: y", "", true},
		{"mode: record, managedDomainsFile: x", "", false},
		{"mode: enforce, contractsFile: x", "", false},
	} {
		t.Run(c.keys+c.variable, func(t *testing.T) {
			dir := t.TempDir()
			if c.variable != "" {
				t.Setenv(c.variable, filepath.Join(dir, "missing"))
			}
			config, err := Parse(filepath.Join(dir, "purser.yaml"),
				[]byte("admission: {address: ':1', certFile: a, keyFile: b, rules: hive-2026, "+c.keys+"}"))
			if err != nil {
				t.Fatal(err)
			}
			if _, err := config.Admission.Features(); (err == nil) != c.tolerated {
				t.Errorf("the error is %v", err)
			}
			if _, err := (*Admission)(nil).Features(); (err == nil) != (c.variable == "") {
				t.Errorf("for validate, the error is %v", err)
			}
		})
	}
}
