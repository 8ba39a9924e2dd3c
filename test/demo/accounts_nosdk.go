//go:build noaws

package main

import (
	"errors"
)

func (d *demo) accounts() { d.err = errors.New("this story needs the AWS SDK: run make demo-accounts") }
