package rpc

import (
	"fmt"
	"strings"
)

// listNames shows the choices, or the first of very many.
func listNames(names []string) string {
	const maxNames = 30
	if more := len(names) - maxNames; more > 0 {
		return fmt.Sprintf("%s and %d more (see purser class list)", strings.Join(names[:maxNames], ", "), more)
	}
	return strings.Join(names, ", ")
}
