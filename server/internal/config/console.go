package config

import "github.com/purser/purser/server/internal/files/yamlread"

// Console is the console section.
type Console struct {
	// PublicURL has no path, and no slash at its end.
	PublicURL string
}

func (p *parser) console(v yamlread.Value) error { return v.Mapping(yamlread.Keys{}) }

// checkConsole runs once all documents are read.
func (p *parser) checkConsole() error { return nil }
