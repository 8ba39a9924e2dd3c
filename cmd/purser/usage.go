package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// arguments has the placeholders of usage lines, and what an error calls each.
var arguments = map[string]string{"ID": "an ID", "NAME": "a NAME", "FILE": "a FILE"}

// command makes a command that takes no argument, or the one that follows its name in use.
func command(use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: needs()}
	if words := strings.Fields(use); len(words) > 1 && arguments[words[1]] != "" {
		cmd.Args = needs(arguments[words[1]])
	}
	return cmd
}

// needs accepts exactly the named arguments.
func needs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s needs %s", cmd.Name(), names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %.100q", args[len(names)])
		}
		return nil
	}
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

const reasonUsage = "the reason, which the log records"

// requireSubcommands makes a misspelt subcommand an error. Cobra would print the help and exit 0.
func requireSubcommands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.HasSubCommands() || cmd.Runnable() {
			continue
		}
		cmd.Args = cobra.ArbitraryArgs
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			if len(args) == 0 {
				return fmt.Errorf("%s needs one of: %s", cmd.Name(), strings.Join(names, ", "))
			}
			return fmt.Errorf("unknown command %q: %s has %s", args[0], cmd.Name(), strings.Join(names, ", "))
		}
		requireSubcommands(cmd)
	}
}

// refuseRepeats rejects a second value for a string or file flag. Cobra would silently keep the last,
// so --cluster a --cluster b would leave cluster a unrevoked, and exit 0.
func refuseRepeats(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if kind := f.Value.Type(); (kind == "string" || kind == "file") && f.Name != "output" {
			f.Value = &singleValue{Value: f.Value}
		}
	})
	for _, sub := range cmd.Commands() {
		refuseRepeats(sub)
	}
}

type singleValue struct {
	pflag.Value
	given bool
}

func (v *singleValue) Set(text string) error {
	if v.given && text != v.String() {
		return errors.New("it takes one value, and has another already: give it once")
	}
	v.given = true
	return v.Value.Set(text)
}
