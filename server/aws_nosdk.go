//go:build noaws

package server

import (
	"context"
	"errors"

	"github.com/purser/purser/adapters/provisioning"
)

// connectSDK stands where the tag noaws has left the SDK out, which is most of a first build's time.
func connectSDK(context.Context) (provisioning.Organization, error) {
	return nil, errors.New("this binary was built with the tag noaws: build it without, or take aws out of the config")
}
