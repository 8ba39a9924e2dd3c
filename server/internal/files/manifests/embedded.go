package manifests

import (
	"cmp"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// This file searches an object of another kind, such as a Template, a SyncSet, a ManifestWork, a Policy or a
// ConfigMap. It knows none of their schemas, so that a wrapper which is new to it hides nothing either.

// wrapper is what surrounds a value.
type wrapper struct {
	kind string
	// itemKind is the kind of an item that names none, in a typed List.
	itemKind string
	// parameters is nil outside a Template.
	parameters parameters
	// patch says that a ClusterDeployment here is a change to one, and no whole object.
	patch bool
	// encodedIn is the string of the file that holds the value, if one does.
	encodedIn yamlread.Value
}

func (r *fileReader) search(v yamlread.Value, w wrapper) error {
	switch {
	case v.IsList():
		return v.List(func(item yamlread.Value) error { return r.search(item, w) })
	case v.IsMapping():
		return r.searchMapping(v.Sealed(), w)
	}
	return r.searchText(v, w)
}

func (r *fileReader) searchMapping(v yamlread.Value, w wrapper) error {
	var keys []string
	fields := map[string]yamlread.Value{}
	err := v.Entries(func(key string, _, item yamlread.Value) error {
		keys, fields[key] = append(keys, key), item
		return nil
	})
	if err != nil {
		return err
	}
	kind, version := cmp.Or(fields["kind"].String(), w.itemKind), fields["apiVersion"].String()
	isKind := strings.EqualFold(kind, admission.Kind)
	if isKind {
		r.understood++
	}
	switch isObject := fields["spec"].Given() || fields["metadata"].Given(); {
	case w.patch && (isKind || mayTarget(fields["target"]) || mayTarget(fields["select"])):
		return r.refuse(v, "it may patch a %s, and only the result can be checked: %s", admission.Kind, renderFirst)
	case kind == "Template" && fields["objects"].Given():
		w.parameters = parametersOf(fields["parameters"])
	case isObject: // anything less is a reference
		if taken, err := r.take(kind, version, v, w); taken || err != nil {
			return err
		}
	}
	for _, key := range keys {
		inner := w
		if inner.itemKind = ""; key == "items" && kind == admission.Kind+"List" && mayBeHives(version) {
			inner.itemKind = admission.Kind
		}
		inner.patch = w.patch || strings.HasPrefix(key, "patches") || key == "replacements"
		if err := r.search(fields[key], inner); err != nil {
			return err
		}
	}
	return nil
}

// searchText reads a string that holds manifests, in the clear or in base64.
func (r *fileReader) searchText(v yamlread.Value, w wrapper) error {
	text := v.String()
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		text = string(decoded)
	}
	if !strings.Contains(text, admission.Kind) {
		return nil
	}
	before, outermost := r.understood, !w.encodedIn.Given()
	if outermost {
		w.encodedIn = v
	}
	err := v.Documents([]byte(text), func(document yamlread.Value) error {
		if !document.IsMapping() && !document.IsList() {
			return errors.ErrUnsupported
		}
		return r.search(document, w)
	})
	if input.PastLimit(err) {
		if r.refused = true; !outermost {
			return err
		}
		return v.Errorf("in its text, %v", errors.Unwrap(err))
	}
	// The error is dropped, since it may quote a Secret.
	if found := r.understood > before; (found || r.refused) && err != nil || !found && Mentions(text) {
		return r.refuse(v, "its text has a %s that cannot be checked as it is: %s", admission.Kind, renderFirst)
	}
	return nil
}
