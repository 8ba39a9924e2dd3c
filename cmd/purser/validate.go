package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
)

func (c *cli) validateCommand() *cobra.Command {
	var old fileFlag
	cmd := command("validate PATH...", "Check ClusterDeployment manifests, offline")
	cmd.Args = cobra.MinimumNArgs(1)
	cmd.Long = `Check Hive ClusterDeployments against the webhook's rules before you apply them. A PATH is a YAML or
JSON file, a directory of them, or - for stdin. A ClusterDeployment inside another object, such as a
Template, is checked too. Managed DNS, PrivateLink and clusterInstallRef are denied unless Hive's files
are named in MANAGED_DOMAINS_FILE, AWS_PRIVATELINK_CONTROLLER_CONFIG_FILE and
SUPPORTED_CONTRACT_IMPLEMENTATIONS_FILE.

To check an update, give --old the earlier version of the manifests, for example from git. Do not give
a live object: Hive fills in fields such as installed, so even an unchanged manifest would be denied.

Exit status: 0 all are allowed; 1 one is denied; 2 the input is unreadable, must be rendered first, or
has no ClusterDeployment.`
	cmd.Example = `  purser validate clusters/
  purser validate -o sarif clusters/ > purser.sarif
  git show origin/main:clusters/heron.yaml | purser validate --old - clusters/heron.yaml`
	rules := cmd.Flags().String("rules", "hive-2026", "hive-2026 or hive-2020")
	cmd.Flags().Var(&old, "old", "a file or directory with the earlier manifests; its objects are checked as updates")
	cmd.Flags().VarP((*validateFormat)(&c.format), "output", "o", "table, json, yaml or sarif")
	return action(cmd, func(_ context.Context, names []string) (err error) {
		if _, err := admission.FindRuleSet(*rules); err != nil {
			return badInputf("--rules %v", err)
		}
		request := &pb.ValidateRequest{Rules: *rules}
		if all := append(slices.Clone(names), string(old)); slices.Contains(all[slices.Index(all, "-")+1:], "-") {
			return badInputf("stdin can be read once: name a file for the others")
		}
		if request.Files, err = readManifests(names...); err == nil && old != "" {
			request.OldFiles, err = readManifests(string(old))
		}
		if err != nil {
			return err
		}
		response, err := server.Validate(request)
		if err != nil {
			return badInput(err)
		}
		return c.printValidation(response)
	})
}

// validateFormat is a format that may also be sarif.
type validateFormat format

func (f *validateFormat) String() string { return string(*f) }

func (f *validateFormat) Type() string { return "format" }

func (f *validateFormat) Set(value string) error {
	if (*format)(f).Set(value) != nil && format(value) != formatSARIF {
		return errors.New("use table, json, yaml or sarif")
	}
	return nil
}

func (c *cli) printValidation(response *pb.ValidateResponse) error {
	progressEach("note", response.GetNotes())
	var denied int
	for _, o := range response.GetObjects() {
		if !o.GetVerdict().GetAllowed() {
			denied++
		}
	}
	var err error
	if c.format == formatSARIF {
		err = printSARIF(response)
	} else {
		err = printWhole(c.format, response, showValidation)
	}
	if err != nil || denied == 0 {
		return err
	}
	return fmt.Errorf("%s denies %d of %d", response.GetRules(), denied, len(response.GetObjects()))
}

func showValidation(p *page, response *pb.ValidateResponse) {
	for _, o := range response.GetObjects() {
		place := fmt.Sprintf("%s:%d: %s: ", o.GetFile(), o.GetLine(), o.GetObject())
		for _, f := range o.GetVerdict().GetFindings() {
			p.row(place + admission.Explain(f))
		}
		for _, warning := range o.GetVerdict().GetWarnings() {
			p.row(place + "warning: " + warning)
		}
		switch operation := strings.ToLower(o.GetOperation()); {
		case o.GetVerdict().GetAllowed():
			p.rowf("%s%s allows this %s", place, response.GetRules(), operation)
		case o.GetAllowedBy() != "":
			p.rowf("%s--rules %s would have allowed this %s", place, o.GetAllowedBy(), operation)
		}
	}
}
