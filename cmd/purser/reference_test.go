package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite the command reference")

const referencePath = "../../docs/reference/commands.md"

// The generator lives in a test, so that the binary does not link it.
func TestTheCommandReferenceIsUpToDate(t *testing.T) {
	want := reference(newRoot())
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(got), want); diff != "" {
		t.Errorf("run make generate: %s is out of date (-page +binary):\n%s", referencePath, diff)
	}
}

func reference(root *cobra.Command) string {
	var page strings.Builder
	page.WriteString("# Commands\n\n")
	page.WriteString("`make generate` writes this page from the help texts in `cmd/purser`. Do not edit it.\n")
	page.WriteString("The flags of `purser` itself apply to every command.\n")
	describe(&page, root)
	return page.String()
}

// describe writes a section for cmd and for each command below it.
func describe(page io.Writer, cmd *cobra.Command) {
	write := func(format string, args ...any) { _, _ = fmt.Fprintf(page, format, args...) }
	block := func(title, text string) {
		if text != "" {
			write("\n%s```text\n%s\n```\n", title, strings.TrimRight(text, "\n"))
		}
	}
	level := max(2, len(strings.Fields(cmd.CommandPath())))
	write("\n%s %s\n\n%s.\n", strings.Repeat("#", level), cmd.CommandPath(), cmd.Short)
	if len(cmd.Aliases) > 0 {
		write("Alias: `%s`.\n", strings.Join(cmd.Aliases, "`, `"))
	}
	usage := cmd.UseLine()
	if cmd.HasSubCommands() {
		usage = cmd.CommandPath() + " COMMAND"
	}
	block("", usage+"\n\n"+cmd.Long)
	block("Examples:\n\n", cmd.Example)
	block("Flags:\n\n", cmd.LocalFlags().FlagUsagesWrapped(110))
	if cmd.HasSubCommands() {
		write("\n| Command | What it does |\n|---|---|\n")
	}
	for _, sub := range cmd.Commands() {
		write("| [`%s`](#%s) | %s |\n", sub.Name(), strings.ReplaceAll(sub.CommandPath(), " ", "-"), sub.Short)
	}
	for _, sub := range cmd.Commands() {
		describe(page, sub)
	}
}
