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
