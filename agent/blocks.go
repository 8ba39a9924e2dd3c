package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/agent/authz"
)

// This file writes the authorization file.

// blocker is what the agent keeps for that file.
type blocker struct {
	webhook *authz.Webhook
	// written is the file as the agent last left it, and inputs is what that was rendered from.
	written []byte
	inputs  string
}

func (a *Agent) startBlocker() (err error) {
	if a.AuthzOut == "" {
		return nil
	}
	if a.AuthzOut, err = filepath.Abs(a.AuthzOut); err != nil {
		return err
	}
	if a.AuthzOut == a.Authorizers || a.AuthzOut == a.Out {
		return errors.New("--authz-out must be a file of its own")
	}
	if a.blocker.webhook, err = authz.Serve(); err != nil {
		return err
	}
	// A problem with a file that the agent has taken before is one for Run to report.
	if err := a.writeAuthz(); a.blocker.written == nil {
		return err
	}
	return nil
}

// baseAuthorizers returns the cluster's own authorizers. With an error, it may still return the last good ones.
func (a *Agent) baseAuthorizers(current []byte) (f *authz.File, err error) {
	switch {
	case filepath.IsAbs(a.Authorizers):
		var text []byte
		if text, err = input.NodeFile.ReadFile(a.Authorizers); err == nil {
			f, _, err = authz.Parse(text)
		}
		if err != nil {
			err = fmt.Errorf("cannot use the authorizers in %s: %w", a.Authorizers, err)
		}
	case a.Authorizers != "":
		return authz.FromModes(a.Authorizers)
	case a.state.Authorizers != nil && !parses(current):
	case current == nil:
		f, err = authz.FromModes(authz.DefaultModes)
	default:
		if f, _, err = authz.Parse(current); err != nil {
			err = fmt.Errorf("cannot keep the authorizers in %s, so repair it or set --authorizers: %w", a.AuthzOut, err)
		}
	}
	if f != nil && err == nil {
		a.state.Authorizers = f
	}
	return a.state.Authorizers, err
}

func parses(text []byte) bool {
	_, _, err := authz.Parse(text)
	return err == nil
}

func (a *Agent) writeAuthz() error {
	b := &a.blocker
	if b.webhook == nil {
		return nil
	}
	kubeconfig := authz.KubeconfigPath(a.AuthzOut)
	if current, _ := input.NodeFile.ReadFile(kubeconfig); !bytes.Equal(current, b.webhook.Kubeconfig) {
		if err := writeFile(kubeconfig, b.webhook.Kubeconfig, 0o644); err != nil {
			return err
		}
	}
	current, err := input.NodeFile.ReadFile(a.AuthzOut)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var own []byte
	if filepath.IsAbs(a.Authorizers) {
		own, _ = input.NodeFile.ReadFile(a.Authorizers) // baseAuthorizers reports an error
	}
	inputs := a.state.Signed + string(own)
	if b.written != nil && bytes.Equal(current, b.written) && inputs == b.inputs {
		return nil
	}
	base, baseErr := a.baseAuthorizers(current)
	if base == nil {
		return baseErr
	}
	text, err := base.Render(a.expressions(current), kubeconfig, b.webhook.ID)
	if err == nil && !bytes.Equal(text, current) {
		if err = writeFile(a.AuthzOut, text, 0o644); err == nil {
			a.wroteAt = time.Now()
			a.Log.Info().Str("file", a.AuthzOut).Int("blocks", len(a.state.Order().GetDenials())).
				Msg("wrote the authorization file")
		}
	}
	if err == nil {
		if b.written = text; baseErr == nil {
			b.inputs = inputs
		}
	}
	return cmp.Or(err, baseErr)
}

// expressions keeps those of the file while there is no order, so that a lost state file lifts no block.
func (a *Agent) expressions(current []byte) []string {
	if a.state.Signed == "" {
		if _, kept, _ := authz.Parse(current); len(kept) > 0 {
			return kept
		}
	}
	return authz.Expressions(a.state.Order().GetDenials())
}
