package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/purser/purser/adapters/leak"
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

func readCredentials(name string) ([]leak.Credential, error) {
	return readFile(name, func(r io.Reader) ([]leak.Credential, error) {
		data, err := io.ReadAll(io.LimitReader(r, leak.MaxSize+1))
		if err == nil && len(data) > leak.MaxSize {
			err = fmt.Errorf("%s is larger than %d MiB, the limit: split it", name, leak.MaxSize>>20)
		}
		if err != nil {
			return nil, badInput(err)
		}
		return leak.Find(data, filepath.Dir(name)), nil
	})
}

// fileFlag refuses an empty name, which a script's unset variable would give, and which would skip a check.
type fileFlag string

func (f *fileFlag) String() string { return string(*f) }

func (f *fileFlag) Type() string { return "file" }

func (f *fileFlag) Set(name string) error {
	if *f = fileFlag(name); name == "" {
		return errors.New("name a file")
	}
	return nil
}
