package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/adapters/auditlog"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) incidentTrace() *cobra.Command {
	cmd := command("trace ID --audit-log FILE...", "List what the holder made or read, from Kubernetes audit logs")
	cmd.Long = `List what an incident's credentials made or read that can outlive them: role bindings, tokens, CSRs,
service accounts, workloads, webhooks, execs and Secrets. It follows impersonation, and the identities that those gave
rise to.

Give the files of --audit-log-path from every replica of one cluster, in any order, gzipped or not. They are read on
this machine, and never sent. The trace shows only what the cluster's audit policy has logged.

Exit status: 0 all of the files were read; 1 parts were not; 2 a file is no audit log.`
	cmd.Example = `  purser incident trace inc-42 --audit-log node-*/audit*.log*`
	cmd.Args = cobra.MinimumNArgs(1)
	names := cmd.Flags().StringArray("audit-log", nil, "an audit log; more may follow it")
	requireFlags(cmd, "audit-log")
	return c.client(cmd, func(ctx context.Context, args []string) error {
		i, err := c.incidents.GetIncident(ctx, &pb.GetIncidentRequest{Id: args[0]})
		if err != nil {
			return err
		}
		identities := auditlog.Identities(i)
		if len(identities) == 0 {
			return fmt.Errorf("incident %s has no client certificate and no service account token, so there is "+
				"nobody to follow: search the logs for its time and its source address", i.GetId())
		}
		files, cleanUp, err := auditFiles(ctx, slices.Concat(*names, args[1:]))
		defer cleanUp()
		if err != nil {
			return err
		}
		trace, err := auditlog.Run(ctx, files, identities)
		if errors.As(err, new(auditlog.InputError)) && ctx.Err() == nil {
			return badInput(err)
		} else if err != nil {
			return err
		}
		progressEach("warning", trace.Warnings)
		if err := printPlain(c.format, trace, showTrace); err != nil || !trace.Incomplete {
			return err
		}
		return errors.New("the trace is incomplete: see the warnings above")
	})
}

// auditFiles gives each pipe a temporary file, which cleanUp removes.
func auditFiles(ctx context.Context, names []string) (files []auditlog.File, cleanUp func(), err error) {
	var temporary []string
	cleanUp = func() {
		for _, path := range temporary {
			_ = os.Remove(path)
		}
	}
	for _, name := range names {
		file := auditlog.File{Name: inputName(name), Path: name}
		if info, err := os.Stat(name); name == "-" || err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeCharDevice) != 0 {
			file.Path, err = readFile(name, func(r io.Reader) (string, error) { return auditlog.Spool(ctx, r) })
			if temporary = append(temporary, file.Path); err != nil {
				return nil, cleanUp, err
			}
		}
		files = append(files, file)
	}
	return files, cleanUp, nil
}

func showTrace(p *page, t *auditlog.Trace) {
	p.rowf("%s, in logs from %s to %s.", words.Count(len(t.Findings), "finding"),
		t.From.UTC().Format(time.RFC3339), t.To.UTC().Format(time.RFC3339))
	for i, f := range t.Findings {
		if i == 0 {
			p.row()
			p.row("TIME", "KIND", "VERB", "OBJECT", "FROM", "BY", "DETAIL")
		}
		by := f.By
		if f.As != "" {
			by += ", as " + f.As
		}
		p.row(f.Time.UTC().Format(time.RFC3339), f.Kind, f.Verb, f.Object, f.SourceIP, by, f.Detail)
	}
	p.section("Followed:")
	for _, id := range t.Identities {
		since := "leaked"
		if !id.Since.IsZero() {
			since = "since " + id.Since.UTC().Format(time.RFC3339)
		}
		p.row("  "+id.Name, since, words.Count(id.Requests, "event"))
	}
	p.section("Whatever the audit policy has not logged is missing. Delete what the holder made, and change what it read.")
}
