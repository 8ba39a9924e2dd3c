package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	redrawEvery = 200 * time.Millisecond
	// pausePerCluster keeps the load of the polls constant, though each fetches all clusters.
	pausePerCluster = 200 * time.Microsecond
	maxStragglers   = 8
)

// halted reports whether a campaign has ended, or needs a person.
func halted(c *pb.Campaign) bool {
	idle := len(campaign.In(c, campaign.ClusterRunning)) == 0
	return campaign.Ended(c) || c.GetState() == string(campaign.Paused) && idle
}

// awaitCampaign shows a campaign's progress, prints its last state, and fails unless that state is Complete.
func (c *cli) awaitCampaign(ctx context.Context, last *pb.Campaign, limit time.Duration) error {
	following, cancel := within(ctx, limit)
	defer cancel()
	progress("Campaign " + last.GetId())
	var screen display
	for following.Err() == nil {
		if screen.show(c.progressLines(following, last)); halted(last) {
			break
		}
		select {
		case <-following.Done():
		case <-time.After(redrawEvery + time.Duration(len(last.GetClusters()))*pausePerCluster):
		}
		err := persist(following, func() error {
			next, err := c.getCampaign(following, last.GetId())
			if err == nil {
				last = next
			}
			return err
		})
		if err != nil && following.Err() == nil {
			return err
		}
	}
	progress("")
	switch err := printOne(c.format, last, showCampaignResult); {
	case err != nil || last.GetState() == string(campaign.Complete):
		return err
	case halted(last):
		unproven := campaign.Names(campaign.Unproven(last))
		return fmt.Errorf("campaign %s is %s, and these are not proven: %s", last.GetId(), last.GetState(), unproven)
	}
	return errStillRunning(ctx, limit, "campaign", last.GetId())
}

// progressLines returns a progress bar, and then the slowest clusters with their reasons.
func (c *cli) progressLines(ctx context.Context, of *pb.Campaign) []string {
	const width = 30
	revoked, all := headline.CountRevoked(of), len(of.GetClusters())
	bar := fmt.Sprintf("[%-*s] %d/%d revoked", width, strings.Repeat("#", width*revoked/max(all, 1)), revoked, all)
	for _, state := range []string{campaign.ClusterRunning, campaign.ClusterStalled, campaign.ClusterFailed} {
		if n := len(campaign.In(of, state)); n > 0 {
			bar += fmt.Sprintf(", %d %s", n, strings.ToLower(state))
		}
	}
	lines := []string{bar}
	// Clusters are listed in the order in which they start, so those that may be waiting come first.
	unproven := campaign.Unproven(of)
	for _, m := range unproven[:min(len(unproven), maxStragglers)] {
		why := m.GetMessage()
		if m.GetState() == campaign.ClusterRunning {
			r, _ := c.getRevocation(ctx, campaign.Current(m)) // the next poll of the campaign reports any error
			why = r.GetWait().GetMessage()
		}
		if why != "" {
			lines = append(lines, fmt.Sprintf("  %s is %s: %s", m.GetCluster(), m.GetState(), why))
		}
	}
	return lines
}

// display redraws its lines on a terminal. Without a terminal, it prints only new lines.
type display struct{ shown []string }

func (d *display) show(lines []string) {
	columns, _, err := term.GetSize(int(os.Stderr.Fd()))
	live := err == nil && columns > 1 && os.Getenv("TERM") != "dumb"
	if live && len(d.shown) > 0 {
		fmt.Fprintf(os.Stderr, "\x1b[%dA\x1b[J", len(d.shown))
	}
	for _, line := range lines {
		if live { // truncate, since a wrapped line could not be redrawn
			fmt.Fprintf(os.Stderr, "%.*s\n", columns-1, escape(line))
		} else if !slices.Contains(d.shown, line) {
			progress(line)
		}
	}
	d.shown = lines
}
