package install

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// unitName is also the name of the unit that runs the agent by flags, so that a node never has two agents.
const unitName = "purser-agent.service"

type unitState struct{ Enabled, Active bool }

// Systemctl runs systemctl.
func Systemctl(ctx context.Context, args ...string) error {
	out, err := exec.CommandContext(ctx, "systemctl", args...).CombinedOutput() //nolint:gosec // the arguments are fixed
	if err != nil {
		oneLine := strings.Join(strings.Fields(string(out)), " ")
		return fmt.Errorf("systemctl %s: %w: %s", strings.Join(args, " "), err, oneLine)
	}
	return nil
}

func (h Host) checkSystemd() error {
	if !h.has("/run/systemd/system") {
		return errors.New("this node does not run systemd: add --no-systemd, and start the agent yourself")
	}
	return nil
}

func (h Host) unitState(ctx context.Context) unitState {
	return unitState{
		Enabled: h.Systemctl(ctx, "is-enabled", "--quiet", unitName) == nil,
		Active:  h.Systemctl(ctx, "is-active", "--quiet", unitName) == nil,
	}
}

func (h Host) startUnit(ctx context.Context) error {
	for _, args := range [][]string{{"daemon-reload"}, {"enable", unitName}, {"restart", unitName}} {
		if err := h.Systemctl(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

func (h Host) checkUnitRuns(ctx context.Context) error {
	if !h.unitState(ctx).Active {
		return fmt.Errorf("the agent does not stay up: see journalctl --unit %s", unitName)
	}
	return nil
}

func (h Host) stopUnit(ctx context.Context, keepEnabled bool) error {
	switch {
	case !h.has(unitPath):
		return nil
	case keepEnabled:
		return h.Systemctl(ctx, "stop", unitName)
	}
	return h.Systemctl(ctx, "disable", "--now", unitName)
}

func (h Host) resumeUnit(ctx context.Context, earlier unitState) error {
	if err := h.Systemctl(ctx, "daemon-reload"); err != nil || !earlier.Active {
		return err
	}
	return h.Systemctl(ctx, "restart", unitName)
}
