package main

import (
	"io"
	"os"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"
)

// logFlag adds --log-level, and returns the function that makes the logger.
func logFlag(cmd *cobra.Command) func() (zerolog.Logger, error) {
	name := cmd.Flags().String("log-level", "info", "debug, info, warn or error")
	return func() (zerolog.Logger, error) {
		level, err := zerolog.ParseLevel(*name)
		if err != nil || level < zerolog.DebugLevel || level > zerolog.ErrorLevel {
			return zerolog.Nop(), badInputf("--log-level must be debug, info, warn or error, not %.20q", *name)
		}
		return newLogger(level), nil
	}
}

// newLogger writes JSON, or plain lines on a terminal. client-go and gRPC log through it too.
func newLogger(level zerolog.Level) zerolog.Logger {
	var out io.Writer = os.Stderr
	if term.IsTerminal(int(os.Stderr.Fd())) {
		out = zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: time.TimeOnly}
	}
	zerolog.TimeFieldFormat = time.RFC3339Nano
	log := zerolog.New(zerolog.SyncWriter(out)).Level(level).With().Timestamp().Logger()
	// Verbosity stays 0 at every level, since client-go would log the bodies of Secrets.
	warn := func(_, line string) { log.Warn().Str("from", "client-go").Msg(escape(line)) }
	klog.SetLogger(funcr.New(warn, funcr.Options{}))
	grpcErrors := log.With().Str("level", "error").Str("from", "grpc").Logger()
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, grpcErrors))
	return log
}
