package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func (c *cli) logoutCommand() *cobra.Command {
	cmd := command("logout", "End your OIDC login to a server")
	cmd.Long = `Delete the login's tokens and the kubectl credentials that were cached with it, and ask the issuer
to revoke the refresh token. The server need not be up.`
	return action(cmd, func(ctx context.Context, _ []string) error {
		address, ca, err := c.loginTarget()
		if err != nil {
			return err
		}
		slot, err := loginSlot(address)
		if err != nil {
			return err
		}
		unlock, err := slot.Lock(ctx)
		if err != nil {
			return err
		}
		login := slot.Load()
		if err := errors.Join(slot.Delete(), unlock()); err != nil {
			return fmt.Errorf("cannot delete the login: %w", err)
		}
		if login == nil {
			progress("You are not logged in to " + address + ".")
			return nil
		}
		client, err := issuerClient(login, ca)
		if err == nil {
			err = client.Revoke(ctx, login.Tokens)
		}
		if err != nil {
			progress("warning: the refresh token is deleted here, but not revoked: " + err.Error())
		}
		progress("Logged out of " + address + ".")
		return nil
	})
}
