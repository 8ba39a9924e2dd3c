package config

import (
	"errors"
	"net/url"
	"strings"

	"github.com/purser/purser/server/internal/files/yamlread"
	"github.com/purser/purser/server/internal/logwitness"
	"github.com/purser/purser/store/evidence"
)

func (p *parser) audit(v yamlread.Value) error {
	return v.Mapping(yamlread.Keys{"witnesses": yamlread.Each(p.logWitness)})
}

func (p *parser) logWitness(v yamlread.Value) error {
	var w logwitness.Witness
	err := v.Mapping(yamlread.Keys{
		"url": yamlread.Parsed(&w.URL, parseWitnessURL), "key": yamlread.Parsed(&w.Key, evidence.ParseWitness),
	})
	switch {
	case err != nil:
		return err
	case w.URL == "" || w.Key == nil:
		return v.Errorf("url and key are required: get both from the log witness's operator")
	case len(p.config.LogWitnesses) == evidence.MaxWitnesses:
		return v.Errorf("there are more than %d log witnesses, the limit", evidence.MaxWitnesses)
	}
	p.config.LogWitnesses = append(p.config.LogWitnesses, w)
	return p.claim(v, claim{kind: "the log witness", name: w.Key.ID()})
}

// parseWitnessURL allows plain HTTP, since each side signs what it sends, and a checkpoint holds no secret.
func parseWitnessURL(text string) (string, error) {
	text = strings.TrimSpace(text)
	switch u, err := url.Parse(text); {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(text, " "):
		return "", errors.New("must be one URL that starts with https:// or http://")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return "", errors.New("must have no user, query or fragment")
	}
	return strings.TrimSuffix(strings.TrimRight(text, "/"), "/add-checkpoint"), nil
}
