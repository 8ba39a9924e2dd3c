package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/console"
)

func (c *cli) uiCommand() *cobra.Command {
	cmd := command("ui", "Serve the console on loopback, with your credentials")
	cmd.Long = `Serve the web console until it is stopped, and print its URL as the first line of stdout. Whoever
on this machine has that URL acts as you, so keep it to yourself. Its secret is new at each start.

To serve the console to a team, see the section console of the server's config.`
	address := cmd.Flags().String("address", "127.0.0.1:0", "a loopback address and a port; 0 picks a free one")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		host, _, err := net.SplitHostPort(*address)
		if err != nil || host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return badInputf("--address must be on loopback, such as 127.0.0.1:8080: the console acts with your credentials, " +
				"and has no TLS. To serve a team, use the section console of the server's config")
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *address)
		if err != nil {
			return err
		}
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		// A cookie would go to every other port of the host too, so the secret is in each path.
		home := &url.URL{Scheme: "http", Host: net.JoinHostPort(host, port), Path: "/" + rand.Text()}
		server := &http.Server{
			Handler: console.New(console.Options{Conn: c.conn, URL: home}), ReadHeaderTimeout: 10 * time.Second,
		}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		fmt.Println(home.String() + "/")
		progress("Open that URL in a browser. Whoever has it acts as you. Ctrl-C stops the console.")
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
