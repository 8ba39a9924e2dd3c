package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/mod/module"
)

// buildInfo returns the module's version as the Go tool stamped it, and the commit. The commit is empty if the binary
// was built outside a repository, unless the version names a commit.
func buildInfo() (version, commit string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "devel", ""
	}
	commit, _ = module.PseudoVersionRev(strings.TrimSuffix(info.Main.Version, "+dirty"))
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			commit = setting.Value
		}
	}
	return cmp.Or(strings.Trim(info.Main.Version, "()"), "devel"), commit // a local build has "(devel)"
}

func (c *cli) versionCommand(version, commit string) *cobra.Command {
	return action(command("version", "Print the version and the commit"), func(context.Context, []string) error {
		build := struct {
			Version  string `json:"version"`
			Commit   string `json:"commit,omitempty"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{version, commit, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if c.format == formatTable {
			_, err := fmt.Println("purser", build.Version, "commit", cmp.Or(build.Commit, "unknown"), build.Go, build.Platform)
			return err
		}
		data, err := json.Marshal(build)
		if err != nil {
			return err
		}
		return c.format.printJSON(data)
	})
}
