package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/adapters/hook"
	"github.com/purser/purser/server/internal/files/yamlread"
	"github.com/purser/purser/server/internal/notify/notice"
)

// A URL or a secret may be pasted into any place of a receiver, so no error of this file quotes a key or a value.

const defaultStallAfter = 5 * time.Minute

// Receiver is an entry of the notifications section.
type Receiver struct {
	Name string
	// Types are the types of notification that it wants.
	Types      []string
	Clusters   labels.Selector
	StallAfter time.Duration

	url                 string
	format              hook.Format
	urlFile, secretFile File
}

func (p *parser) receiver(v yamlread.Value) error {
	r := Receiver{Clusters: labels.Everything(), StallAfter: defaultStallAfter, format: hook.JSON}
	known := yamlread.Keys{
		"name": unquoted(yamlread.Text(&r.Name, checkPoolName), "must be up to 128 letters, digits, '.', '_' and '-'"),
		"url":  yamlread.Parsed(&r.url, hook.ParseURL),
		"format": unquoted(yamlread.Text(&r.format, yamlread.OneOf(hook.JSON, hook.Slack)),
			"must be json or slack"),
		"urlFile": p.path(&r.urlFile), "secretFile": p.path(&r.secretFile),
		"events":          yamlread.Each(r.event),
		"clusterSelector": yamlread.Parsed(&r.Clusters, parseReceiverSelector),
		"stallAfter": unquoted(yamlread.Duration(&r.StallAfter, time.Second, 24*time.Hour),
			"must be a duration from 1s to 24h, such as 10m"),
	}
	err := v.Entries(func(key string, keyAt, _ yamlread.Value) error {
		if known[key] == nil {
			return keyAt.Errorf("unknown key: the keys here are %s. Between braces, put quotes around a URL",
				strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		return nil
	})
	switch err = cmp.Or(err, v.Mapping(known), refuseNull(v, "clusterSelector", noClusterSelector)); {
	case err != nil:
		return err
	case r.Name == "":
		return v.Errorf("name is required: the receiver's position in the event log is kept under its name")
	case (r.url == "") == (r.urlFile.Path == ""):
		return v.Errorf("give url or urlFile, and not both")
	case r.format == hook.JSON && r.secretFile.Path == "":
		return v.Errorf("secretFile is required, since the format json is signed. For Slack, set format: slack")
	case v.Field("events").Given() && len(r.Types) == 0:
		return v.Errorf("events is empty: name a type, or leave the key out for all")
	case len(r.Types) == 0:
		r.Types = notice.Types
	}
	p.config.Notifications = append(p.config.Notifications, r)
	return p.claim(v, claim{kind: "the receiver", name: r.Name})
}

func unquoted(read yamlread.Reader, problem string) yamlread.Reader {
	return func(v yamlread.Value) error {
		if read(v) != nil {
			return v.Errorf("%s", problem)
		}
		return nil
	}
}

func (r *Receiver) event(v yamlread.Value) error {
	types := notice.Matching(v.String())
	if len(types) == 0 {
		return v.Errorf(`must be a pattern such as "*.stalled", or one of %s`, strings.Join(notice.Types, ", "))
	}
	r.Types = append(r.Types, types...)
	return nil
}

func parseReceiverSelector(text string) (labels.Selector, error) {
	switch selector, err := labels.Parse(text); {
	case err != nil:
		return nil, errors.New("must be a label selector, such as env=prod")
	case selector.Empty():
		return nil, errors.New(noClusterSelector)
	default:
		return selector, nil
	}
}

// Endpoint reads the receiver's files.
func (r Receiver) Endpoint() (hook.Endpoint, error) {
	url, urlErr := readSecret(r.urlFile, hook.ParseURL)
	key, keyErr := readSecret(r.secretFile, hook.ParseSecret)
	return hook.Endpoint{URL: cmp.Or(r.url, url), Format: r.format, Key: key}, cmp.Or(urlErr, keyErr)
}

// readSecret returns "" if no file is named.
func readSecret(f File, parse func(string) (string, error)) (string, error) {
	if f.Path == "" {
		return "", nil
	}
	content, err := f.ReadPEM()
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return "", f.Wrap(fmt.Errorf("cannot read the file that this key names: %w", pathErr.Err))
	} else if err != nil {
		return "", f.Wrap(err)
	}
	value, err := parse(string(content))
	if err != nil {
		return "", f.Wrap(fmt.Errorf("the file's content %w", err))
	}
	return value, nil
}
