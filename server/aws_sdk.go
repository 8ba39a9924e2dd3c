//go:build !noaws

package server

import (
	"github.com/purser/purser/adapters/aws"
)

var connectSDK = aws.Connect
