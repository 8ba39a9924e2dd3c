package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/store/evidence"
)

// openInput opens a file that the user named, or stdin for "-".
func openInput(name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	return os.Open(name) //nolint:gosec // the user names the file
}

// inputName is what messages call a file that the user named.
func inputName(name string) string {
	if name == "-" {
		return "stdin"
	}
	return name
}

// readFile parses a file that the user named. An empty name, as of an omitted flag, gives the zero value.
func readFile[N ~string, T any](name N, read func(io.Reader) (T, error)) (value T, err error) {
	if name == "" {
		return value, nil
	}
	file, err := openInput(string(name))
	if err != nil {
		return value, badInput(err)
	}
	defer func() { _ = file.Close() }()
	value, err = read(file)
	switch {
	case errors.Is(err, evidence.ErrUnreadable):
		return value, badInputf("%s: %v", name, err)
	case err != nil && !errors.As(err, new(failure)):
		return value, fmt.Errorf("%s: %w", name, err)
	}
	return value, err
}

// readWithin returns all of a file that the user named.
func readWithin(limit input.Limit, name string) ([]byte, error) {
	return readFile(name, func(r io.Reader) ([]byte, error) {
		data, err := limit.Read(inputName(name), r)
		if err != nil {
			return nil, badInput(err)
		}
		return data, nil
	})
}

func readCredentials(name string) ([]leak.Credential, error) {
	data, err := readWithin(input.Limit{Size: leak.MaxSize, Of: "a leak", WayOut: "split it"}, name)
	// The search copies the text many times, and such garbage is cheap to collect.
	defer debug.SetGCPercent(debug.SetGCPercent(30))
	found := leak.Find(data, filepath.Dir(name))
	if len(found) > leak.MaxCredentials {
		return nil, badInputf("%s has more than %d credentials, the limit for a leak: split it", inputName(name),
			leak.MaxCredentials)
	}
	return found, err
}

// fileFlag rejects an empty name. A script's unset variable would otherwise skip a check.
type fileFlag string

func (f *fileFlag) String() string { return string(*f) }

func (f *fileFlag) Type() string { return "file" }

func (f *fileFlag) Set(name string) error {
	if *f = fileFlag(name); name == "" {
		return errors.New("name a file")
	}
	return nil
}
