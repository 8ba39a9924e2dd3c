package aws

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// canonicalPolicy returns one text for all the forms in which IAM may return a policy:
// IAM URL-encodes it, reorders principals, and unwraps a list of one item.
func canonicalPolicy(document string) string {
	if decoded, err := url.PathUnescape(document); err == nil && !strings.HasPrefix(strings.TrimSpace(document), "{") {
		document = decoded
	}
	return string(canonical(json.RawMessage(document)))
}

func canonical(value json.RawMessage) json.RawMessage {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	var out []byte
	var err error
	switch {
	case json.Unmarshal(value, &object) == nil:
		for key, item := range object {
			object[key] = canonical(item)
		}
		out, err = json.Marshal(object)
	case json.Unmarshal(value, &list) == nil:
		for i, item := range list {
			list[i] = canonical(item)
		}
		if len(list) == 1 && !bytes.HasPrefix(list[0], []byte("{")) {
			return list[0]
		}
		slices.SortFunc(list, func(a, b json.RawMessage) int { return bytes.Compare(a, b) })
		out, err = json.Marshal(list)
	}
	if out == nil || err != nil {
		return value
	}
	return out
}
