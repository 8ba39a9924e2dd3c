//go:build !linux

package sockets

import "errors"

// Destroy needs Linux.
func Destroy(uint16) (int, error) { return 0, explain(errors.ErrUnsupported) }
