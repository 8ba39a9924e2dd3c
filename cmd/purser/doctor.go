package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/diagnosis"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	diagnosesAtOnce = 16
	drillPoll       = 100 * time.Millisecond
	// drillSpeaksAfter keeps a healthy fleet's short waits off the screen.
	drillSpeaksAfter = 5 * time.Second
)

func (c *cli) doctorCommand() *cobra.Command {
	request := &pb.ListClassesRequest{PageSize: 1000}
	cmd := command("doctor [--cluster C | --selector LABELS]", "Check that a revocation could finish right now")
	cmd.Long = `Check Purser's rights, each replica, each agent and what it can do, keys in the clear, credentials that
will expire, and the age of the last backup. Each finding has its remedy. Without a flag, it checks all clusters.

Exit status: 0 a revocation could finish now, whatever the warnings; 1 a check has failed.`
	flags := cmd.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "only this cluster")
	flags.StringVarP(&request.ClusterSelector, "selector", "l", "", "only clusters with these labels, such as env=prod")
	drill := flags.Bool("drill", false, "also add a throwaway CA to each replica and remove it; no credential is affected")
	cmd.MarkFlagsMutuallyExclusive("cluster", "selector")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		names, err := c.clusterNames(ctx, request)
		if err != nil {
			return err
		}
		server, err := c.clusters.Diagnose(ctx, &pb.DiagnoseRequest{})
		if err != nil {
			return err
		}
		checks := make([][]*pb.Check, len(names))
		var group errgroup.Group
		group.SetLimit(diagnosesAtOnce)
		for i, name := range names {
			group.Go(func() error { checks[i] = c.diagnose(ctx, name, *drill); return nil })
		}
		_ = group.Wait() // each error is a check
		if ctx.Err() != nil {
			return errors.New("interrupted, so there is no result; a drill that has begun ends by itself")
		}
		result := diagnosis.Of(append(slices.Concat(checks...), server.GetChecks()...))
		if err := printWhole(c.format, result, showDiagnosis); err != nil || result.GetReady() {
			return err
		}
		return errors.New("a revocation could not finish now, or would not get a holder out: see the failed checks")
	})
}

func (c *cli) clusterNames(ctx context.Context, request *pb.ListClassesRequest) (names []string, _ error) {
	for more := true; more; more = request.GetPageToken() != "" {
		response, err := c.classes.ListClasses(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, each := range response.GetClasses() {
			names = append(names, each.GetCluster())
		}
		request.PageToken = response.GetNextPageToken()
	}
	if len(names) == 0 {
		return nil, errors.New("there is no cluster to check: see purser class list, or set one up with purser init")
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// diagnose drills first, so that the other checks see the drill's outcome.
func (c *cli) diagnose(ctx context.Context, cluster string, drill bool) (checks []*pb.Check) {
	add := func(outcome, subject, message string) {
		checks = append(checks, &pb.Check{Cluster: cluster, Status: outcome, Subject: subject, Message: message})
	}
	if drill {
		if err := c.drill(ctx, cluster); err != nil {
			add(diagnosis.Failed, "drill", status.Convert(err).Message())
		} else {
			add(diagnosis.OK, "drill", "each replica accepted a throwaway CA, and refused it once it was removed")
		}
	}
	found, err := c.clusters.Diagnose(ctx, &pb.DiagnoseRequest{Cluster: cluster})
	if err != nil {
		add(diagnosis.Failed, "cluster", status.Convert(err).Message())
	}
	repeated := func(check *pb.Check) bool { return drill && check.GetSubject() == "drill" }
	return append(slices.DeleteFunc(found.GetChecks(), repeated), checks...)
}

func (c *cli) drill(ctx context.Context, cluster string) error {
	before, err := c.classes.ListClasses(ctx, &pb.ListClassesRequest{Cluster: cluster})
	if err != nil {
		return err
	}
	state, err := c.clusters.StartDrill(ctx, &pb.StartDrillRequest{Cluster: cluster})
	for said := ""; err == nil && state.GetDrill() != nil; {
		if wait := state.GetWait(); wait != nil && wait.GetMessage() != said &&
			time.Since(wait.GetSince().AsTime()) > drillSpeaksAfter {
			said = wait.GetMessage()
			progress(fmt.Sprintf("the drill of %s waits, for up to %s: %s", cluster,
				state.GetDrill().GetPatience().AsDuration(), said))
		}
		time.Sleep(drillPoll)
		state, err = c.classNamed(ctx, cluster, state.GetName())
	}
	unchanged := func(old *pb.Class) bool {
		return old.GetId() == state.GetId() && proto.Equal(old.GetLastDrill(), state.GetLastDrill())
	}
	switch {
	case err != nil:
		return err
	case state.GetLastDrill() == nil || slices.ContainsFunc(before.GetClasses(), unchanged):
		return errors.New("a revocation or a reload has interrupted the drill: run it again")
	case state.GetLastDrill().GetFailure() != "":
		return errors.New("the drill has failed: " + state.GetLastDrill().GetFailure())
	}
	return nil
}

func showDiagnosis(p *page, d *pb.Diagnosis) {
	p.row("STATUS", "CLUSTER", "SUBJECT", "FINDING")
	for _, check := range d.GetChecks() {
		p.row(check.GetStatus(), cmp.Or(check.GetCluster(), "-"), check.GetSubject(), check.GetMessage())
	}
	if d.GetReady() {
		p.section("A revocation could finish now.")
	}
}
