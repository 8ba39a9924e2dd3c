package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// hiveFile is one of the three files that configure Hive's webhook.
type hiveFile struct {
	// named is the config's key, variable is Hive's environment variable, and mount is the path in Hive's pods.
	named           File
	variable, mount string
	// optional says that Hive leaves the file out while its feature is off.
	optional bool
	read     yamlread.Reader
}

// Features reads Hive's three files. Hive's environment variables name any that a does not, and a webhook also looks
// where Hive mounts them. a is nil where there is no webhook.
func (a *Admission) Features() (f admission.Features, err error) {
	section := cmp.Or(a, &Admission{})
	for _, file := range []hiveFile{
		{section.managedDomains, "MANAGED_DOMAINS_FILE", "/data/config/managed-domains", false, domainsInto(&f)},
		{section.privateLink, "AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE", "/data/aws-private-link-config/aws-private-link",
			true, regionsInto(&f)},
		{section.contracts, "SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE",
			"/data/supported-contracts-config/supported-contracts", true, contractsInto(&f)},
	} {
		if err := file.load(a); err != nil {
			return f, err
		}
	}
	return f, nil
}

// load tolerates a missing file as Hive does, unless a typo in the path would make Purser deny what Hive allows.
func (h hiveFile) load(webhook *Admission) error {
	read := func(path string, mayLack bool) error {
		if err := readHiveFile(path, h.read); !mayLack || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	switch path := os.Getenv(h.variable); {
	case h.named.Path != "":
		if err := read(h.named.Path, h.optional && webhook.RecordOnly); err != nil {
			return h.named.Wrap(err)
		}
	case path != "":
		if err := read(path, h.optional && webhook != nil); err != nil {
			return fmt.Errorf("%s: %w", h.variable, err)
		}
	case webhook != nil:
		if _, err := os.Stat(h.mount); err == nil {
			return read(h.mount, true)
		}
	}
	return nil
}

func readHiveFile(path string, read yamlread.Reader) error {
	limit := input.Limit{Size: fileLimit.Size, Of: "a file of Hive's", WayOut: "check that it is the right file"}
	data, err := readFile(limit, path, "file")
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return fmt.Errorf("%s is empty: copy Hive's file again, or name none", path)
	}
	return yamlread.Documents(path, data, read)
}

func domainsInto(f *admission.Features) yamlread.Reader {
	return entries("domains", under("domains", yamlread.Each(distinct(&f.ManagedDomains))))
}

func regionsInto(f *admission.Features) yamlread.Reader {
	regions := distinct(&f.PrivateLinkRegions)
	return func(v yamlread.Value) error {
		if v.Field("gcp").Given() {
			return v.Errorf("this is Hive's file private-link: the AWS settings are in aws-private-link")
		}
		return under("endpointVPCInventory", yamlread.Each(under("region", regions)))(v)
	}
}

func contractsInto(f *admission.Features) yamlread.Reader {
	return entries("name", func(v yamlread.Value) error {
		if v.Field("name").String() != "clusterinstall" {
			return under("supported", yamlread.Each(yamlread.Skip))(v)
		}
		return under("supported", yamlread.Each(func(v yamlread.Value) error {
			f.ClusterInstalls = append(f.ClusterInstalls, admission.Implementation{
				Group: v.Field("group").String(), Version: v.Field("version").String(), Kind: v.Field("kind").String(),
			})
			return under("kind", yamlread.Text(new(string), nil))(v)
		}))(v)
	})
}

func distinct(into *[]string) yamlread.Reader {
	seen := map[string]bool{}
	return func(v yamlread.Value) error {
		if !seen[v.String()] {
			*into, seen[v.String()] = append(*into, v.String()), true
		}
		return yamlread.Text(new(string), nil)(v)
	}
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
