package config

import "github.com/purser/purser/server/internal/files/yamlread"

// Receiver is an entry of the notifications section.
type Receiver struct{}

func (p *parser) receiver(v yamlread.Value) error { return v.Mapping(yamlread.Keys{}) }
