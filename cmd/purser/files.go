package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/purser/purser/store/evidence"
)

// readFile reads a file that the user named, or stdin for "-". An empty name is one that was left out.
func readFile[T any](name string, read func(io.Reader) (T, error)) (value T, err error) {
	if name == "" {
		return value, nil
	}
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil { //nolint:gosec // the user names the file
			return value, badInput(err)
		}
		defer func() { _ = file.Close() }()
	}
	value, err = read(file)
	switch {
	case errors.Is(err, evidence.ErrUnreadable):
		return value, badInput(fmt.Errorf("%s: %w", name, err))
	case err != nil && !errors.As(err, new(failure)):
		return value, fmt.Errorf("%s: %w", name, err)
	}
	return value, err
}

// fileFlag refuses an empty name, which a script's unset variable would give, and which would skip a check.
// It refuses a second name too, which would take the place of the first in silence.
type fileFlag string

func (f *fileFlag) String() string { return string(*f) }

func (f *fileFlag) Type() string { return "file" }

func (f *fileFlag) Set(name string) error {
	if *f != "" {
		return errors.New("name one file")
	}
	if *f = fileFlag(name); name == "" {
		return errors.New("name a file")
	}
	return nil
}
