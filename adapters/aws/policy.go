package aws

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/account"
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

// oneOrMany reads a value that a policy may give alone or in a list.
type oneOrMany[T any] []T

func (o *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, (*[]T)(o))
	}
	*o = make([]T, 1)
	return json.Unmarshal(data, &(*o)[0])
}

var principalAccount = regexp.MustCompile(`^(?:arn:aws:(?:iam|sts)::)?([0-9]{12})(?::|$)`)

// trusted returns the accounts and the services that a trust policy allows, whatever its conditions.
// What cannot be read or tied to an account counts as account.Anyone.
func trusted(policy string) (accounts, services []string) {
	var document struct {
		Statement oneOrMany[struct {
			Effect    string
			Principal json.RawMessage
		}]
	}
	if json.Unmarshal([]byte(policy), &document) != nil {
		return []string{account.Anyone}, nil
	}
	for _, statement := range document.Statement {
		var principals map[string]oneOrMany[string]
		if statement.Effect != "Allow" {
			continue
		} else if json.Unmarshal(statement.Principal, &principals) != nil {
			accounts = append(accounts, account.Anyone)
		}
		services = append(services, principals["Service"]...)
		delete(principals, "Service")
		for _, kind := range slices.Sorted(maps.Keys(principals)) {
			for _, principal := range principals[kind] {
				id := account.Anyone
				if match := principalAccount.FindStringSubmatch(principal); match != nil {
					id = match[1]
				}
				accounts = append(accounts, id)
			}
		}
	}
	return accounts, services
}
