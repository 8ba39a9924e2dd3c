package main

import "github.com/spf13/cobra"

func (c *cli) approvalCommands() []*cobra.Command { return nil }
