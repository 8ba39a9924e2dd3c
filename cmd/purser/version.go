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

// buildVersion is the module's version as the Go tool stamped it: a tag, or a commit.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// buildCommit is empty where the Go tool had no repository to ask. The version of a module that it fetched names the commit itself.
func buildCommit() (commit string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	commit, _ = module.PseudoVersionRev(strings.TrimSuffix(info.Main.Version, "+dirty"))
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			commit = setting.Value
		}
	}
	return commit
}

func (c *cli) versionCommand() *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print the version and the commit", Args: needs(), RunE: action(func(context.Context, []string) error {
		build := struct {
			Version  string `json:"version"`
			Commit   string `json:"commit,omitempty"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{buildVersion(), buildCommit(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if c.format == formatTable {
			_, err := fmt.Println("purser", build.Version, "commit", cmp.Or(build.Commit, "unknown"), build.Go, build.Platform)
			return err
		}
		data, err := json.Marshal(build)
		if err != nil {
			return err
		}
		return c.format.printJSON(data)
	})}
}
