package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// refuseRepeats is for each flag that takes one name or text. A second would take the place of the first in silence,
// so that --cluster a --cluster b would leave a as it is, and exit 0.
func refuseRepeats(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if kind := f.Value.Type(); (kind == "string" || kind == "file") && f.Name != "output" {
			f.Value = &onlyValue{Value: f.Value}
		}
	})
	for _, sub := range cmd.Commands() {
		refuseRepeats(sub)
	}
}

type onlyValue struct {
	pflag.Value
	given bool
}

func (v *onlyValue) Set(text string) error {
	if v.given && text != v.String() {
		return errors.New("it takes one value, and has another already: give it once")
	}
	v.given = true
	return v.Value.Set(text)
}
