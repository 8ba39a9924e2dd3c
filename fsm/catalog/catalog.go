// Package catalog lists Purser's machines. The server, the offline audit
// commands and the diagrams all read this one list.
package catalog

import (
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
)

// All returns every machine.
func All() fsm.Catalog {
	return fsm.Catalog{class.Lifecycle, revocation.Lifecycle}
}
