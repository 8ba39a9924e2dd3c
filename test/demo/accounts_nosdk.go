//go:build noaws

package main

import (
	"errors"
)

func (d *demo) accounts() { d.err = errors.New("this story needs the AWS SDK: run make demo-accounts") }

func (d *demo) console() { d.err = errors.New("this story needs the AWS SDK: run make demo-console") }
