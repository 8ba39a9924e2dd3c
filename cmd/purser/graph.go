package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/catalog"
)

func graphCommand() *cobra.Command {
	machines := catalog.All()
	names := strings.Join(machines.Names(), ", ")
	return &cobra.Command{
		Use:       "graph MACHINE",
		Short:     "Print a state machine as a Mermaid diagram",
		Args:      needs("a MACHINE: " + names),
		ValidArgs: machines.Names(),
		RunE: action(func(_ context.Context, args []string) error {
			machine := machines.Find(args[0])
			if machine == nil {
				return badInput(fmt.Errorf("there is no machine %.64q: the machines are %s", args[0], names))
			}
			diagram, err := machine.Mermaid()
			if err == nil {
				_, err = fmt.Print(diagram)
			}
			return err
		}),
	}
}
