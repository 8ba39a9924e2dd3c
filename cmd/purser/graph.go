package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/catalog"
)

func graphCommand() *cobra.Command {
	machines := catalog.All()
	names := strings.Join(slices.Sorted(slices.Values(machines.Names())), ", ")
	cmd := command("graph MACHINE", "Print a state machine as a Mermaid diagram")
	cmd.Args, cmd.ValidArgs = needs("a MACHINE: "+names), machines.Names()
	return action(cmd, func(_ context.Context, args []string) error {
		machine := machines.Find(args[0])
		if machine == nil {
			return badInputf("there is no machine %.64q: the machines are %s", args[0], names)
		}
		diagram, err := machine.Mermaid()
		if err == nil {
			_, err = fmt.Print(diagram)
		}
		return err
	})
}
