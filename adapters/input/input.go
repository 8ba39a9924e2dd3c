// Package input reads users' files up to a limit. docs/reference/limits.md lists the limits.
package input

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// Limit is the largest size of a kind of file.
type Limit struct {
	Size int
	// Of is such as "a kubeconfig". WayOut says what to do with a larger file.
	Of, WayOut string
}

// The limits that several packages share.
var (
	// Credential is for tokens, keys, certificates and CA bundles.
	Credential = Limit{8 << 20, "a key, a token or certificates", "check that it is the right file"}
	// NodeFile is for what Kubernetes and the agent keep on a node.
	NodeFile = Limit{16 << 20, "a node's file", "check that it is the right file"}
)

// LimitError is the refusal of a file that is past a limit.
type LimitError struct{ Problem string }

func (e *LimitError) Error() string { return e.Problem }

// PastLimit reports whether err is a LimitError.
func PastLimit(err error) bool { return errors.As(err, new(*LimitError)) }

// Exceeded returns the refusal of the named file.
func (l Limit) Exceeded(name string) error {
	size := fmt.Sprint(l.Size>>20, " MiB")
	if l.Size < 1<<20 {
		size = fmt.Sprint(l.Size>>10, " KiB")
	}
	return &LimitError{fmt.Sprintf("%s is larger than %s, the limit for %s: %s", name, size, l.Of, l.WayOut)}
}

// ReadFile is os.ReadFile within the limit.
func (l Limit) ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // the user names the file
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return l.Read(path, file)
}

// Read reads all of r, which errors call name.
func (l Limit) Read(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(l.Size)+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > l.Size:
		return nil, l.Exceeded(name)
	}
	return data, nil
}
