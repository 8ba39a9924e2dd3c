package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) incidentCommand() *cobra.Command {
	g := c.group("incident", "incidents", "List, follow, report and trace what purser contain has opened",
		c.incidentList(), c.incidentWait(), c.incidentTrace())
	addVerb(g, "get ID", "Show an incident in full", c.incidents.GetIncident, showIncident)
	addVerb(g, "explain ID", "Say what an incident waits for, and what you can do", c.incidents.GetIncident,
		showIncidentResult)
	addVerb(g, "report ID", "Show an incident with its evidence and timeline", c.incidents.GetIncidentReport,
		showIncidentReport)
	closing, _ := addVerb(g, "close ID --reason TEXT", "End an incident whose remaining steps you have taken yourself",
		c.incidents.CloseIncident, showIncidentResult)
	closing.Long = `End an incident as Closed, which records your word and no proof. Its blocks and revocations go on.`
	requireFlags(closing, "reason")
	return g.Command
}

func (c *cli) incidentList() *cobra.Command {
	header := []string{"ID", "STATE", "WAITING", "CLUSTERS", "CREDENTIALS", "OPENED", "BY", "REASON"}
	list := newList(c, header, func(i *pb.Incident) []string {
		return []string{
			i.GetId(), i.GetState(), i.GetWait().GetReason(),
			words.List(incident.Clusters(i), 3, ",", func(name string) string { return name }),
			fmt.Sprint(len(i.GetCredentials())), stamp(i.GetCreateTime()), headline.Actor(i.GetRequester()), i.GetReason(),
		}
	})
	cmd, request := command("list", "List incidents, newest first"), &pb.ListIncidentsRequest{}
	cmd.Flags().StringVar(&request.State, "state", "", "only incidents in this state, such as Open")
	cmd.Flags().UintVar(&list.limit, "limit", 0, "at most this many (default: all)")
	return listing(cmd, list, c.incidents.ListIncidents, request, (*pb.ListIncidentsResponse).GetIncidents)
}

func (c *cli) incidentWait() *cobra.Command {
	cmd := command("wait ID", "Show each step until Purser has done all that it can; exit 0 only if it is Contained")
	timeout := timeoutFlag(cmd)
	return c.client(cmd,
		func(ctx context.Context, args []string) error { return c.awaitIncident(ctx, args[0], *timeout, nil) })
}

func (c *cli) getIncident(ctx context.Context, id string) (*pb.Incident, error) {
	return c.incidents.GetIncident(ctx, &pb.GetIncidentRequest{Id: id})
}

// awaitIncident tries the credentials that were found, if there are any, once there is nothing more to wait for.
func (c *cli) awaitIncident(ctx context.Context, id string, limit time.Duration, found []leak.Credential) error {
	following, cancel := within(ctx, limit)
	defer cancel()
	arrived := func(i *pb.Incident) bool {
		return !fsm.In(i, incident.Open) ||
			len(incident.In(i, incident.Running)) == 0 && len(incident.In(i, incident.NeedsPerson)) > 0
	}
	progress("Incident " + id)
	i, err := pursuit[*pb.Incident]{
		machine: incident.Machine, id: id, arrived: arrived,
		get: func(ctx context.Context) (*pb.Incident, error) { return c.getIncident(ctx, id) },
	}.run(following, c)
	if err == nil && arrived(i) && len(found) > 0 {
		if i, err = c.tryLeaked(ctx, i, found); err != nil {
			return fmt.Errorf("cannot try the leaked credentials, so run this again with --id %s: %w", id, err)
		}
	}
	if err != nil {
		return err
	}
	progress("")
	switch err := printOne(c.format, i, c.withRotations(ctx)); {
	case err != nil || fsm.In(i, incident.Contained):
		return err
	case fsm.In(i, incident.Closed):
		return fmt.Errorf("not proven: incident %s was closed by a person", id)
	case arrived(i):
		return errNeedsPerson(i)
	}
	return errStillRunning(ctx, limit, "incident", id)
}

// withRotations shows an incident with the results of its rotations, which say how the owner gets back in.
func (c *cli) withRotations(ctx context.Context) func(*page, *pb.Incident) {
	return func(p *page, i *pb.Incident) {
		showIncidentResult(p, i)
		var shown []string
		for _, remedy := range i.GetRemedies() {
			if remedy.GetKind() != pb.Remedy_KIND_ROTATE || slices.Contains(shown, remedy.GetObject()) {
				continue
			}
			shown = append(shown, remedy.GetObject())
			p.row()
			if r, err := c.rotations.GetRotation(ctx, &pb.GetRotationRequest{Id: remedy.GetObject()}); err == nil {
				showRotationResult(p, r)
			} else {
				p.row("See purser rotation get " + remedy.GetObject())
			}
		}
	}
}

// errNeedsPerson returns nil if Purser can take each step itself.
func errNeedsPerson(i *pb.Incident) error {
	manual := incident.In(i, incident.NeedsPerson)
	if len(manual) == 0 {
		return nil
	}
	return fmt.Errorf("not contained: a person must take %s. %s. %s", words.Count(len(manual), "step"),
		manual[0].GetDescription(), strings.TrimSuffix(manual[0].GetMessage(), "."))
}
