package install

import (
	"context"
	"fmt"
	"time"
)

// kubeletDelay covers a kubelet that misses the change of a manifest, and finds it at its next scan, within 20 s.
const kubeletDelay = 25 * time.Second

// restart is a change of flags that the API server has not been seen to survive yet.
type restart struct {
	From flags
	// Process ran before the change. It is nil if the API server was down.
	Process *process
}

// switchTo gives the API server the flags, and waits until a process that has them is ready.
func (j *job) switchTo(ctx context.Context, s apiServer, m *manifest, to flags) error {
	if m.flags != to {
		j.record.Restart = &restart{From: m.flags, Process: s.poll(ctx, nil).process}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := j.saveRecord(); err != nil {
			return err
		}
		if err := j.setFlags(to); err != nil {
			return err
		}
	}
	r := j.record.Restart
	if r == nil {
		return nil
	}
	j.Progress(fmt.Sprintf("Waiting up to %s for the kubelet to restart the API server with %s", j.Timeout, to))
	if r.From == to { // the opposite command was killed, and the kubelet may have seen none of it
		return j.awaitSettled(ctx, s)
	}
	if err := s.await(ctx, r.Process, j.Timeout, 0); err != nil {
		return err
	}
	j.changedf("restarted the API server with %s", to)
	return nil
}

// awaitSettled is for a manifest that has changed and changed back. The kubelet may or may not restart the pod.
func (j *job) awaitSettled(ctx context.Context, s apiServer) error {
	return s.await(ctx, s.poll(ctx, nil).process, max(j.Timeout, DefaultTimeout), min(j.Timeout, kubeletDelay))
}

// rollBack undoes the command that failed with cause, and returns the error for the user. A signal does not stop it.
// restore puts back all but the manifest.
func (j *job) rollBack(ctx context.Context, s apiServer, cause error, restore func(context.Context) error) error {
	if ctx.Err() != nil {
		cause = errInterrupted
	}
	ctx = context.WithoutCancel(ctx)
	j.Progress(fmt.Sprintf("Putting everything back, after this error: %v", cause))
	var down error
	if r := j.record.Restart; r != nil {
		if err := j.setFlags(r.From); err != nil {
			return fmt.Errorf("%w. The rollback failed too, so set %s in %s yourself: %w", cause, r.From, manifestPath, err)
		}
		down = j.awaitSettled(ctx, s)
	}
	if err := restore(ctx); err != nil {
		return fmt.Errorf("%w. The manifest is as it was, but the rest of the rollback failed, "+
			"so run purser node install or uninstall again: %w", cause, err)
	}
	if down != nil {
		return fmt.Errorf("%w. Everything was put back, but %w. See the logs of the kubelet and of the pod", cause, down)
	}
	return fmt.Errorf("%w. Everything was put back", cause)
}
