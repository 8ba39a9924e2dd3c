package manifests

import (
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/purser/purser/server/internal/files/yamlread"
)

// parameters has the default of each parameter of an OpenShift Template that has one.
type parameters map[string]string

// parameterUse matches "${{NAME}}", which stands for any JSON value, and ${NAME} within a string.
var parameterUse = regexp.MustCompile(`"\$\{\{(\w+)\}\}"|\$\{(\w+)\}`)

func parametersOf(list yamlread.Value) parameters {
	p := parameters{}
	if list.IsList() {
		_ = list.List(func(v yamlread.Value) error { // a broken list is reported when it is searched
			if value := v.Field("value"); value.Given() {
				p[v.Field("name").String()] = value.String()
			}
			return nil
		})
	}
	return p
}

// fill puts the defaults into an object, as oc process would without -p. p may be nil.
func (p parameters) fill(object []byte) (filled []byte, err error) {
	if p == nil {
		return object, nil
	}
	size := len(object)
	filled = parameterUse.ReplaceAllFunc(object, func(use []byte) []byte {
		names := parameterUse.FindSubmatch(use)
		name, whole := string(names[1])+string(names[2]), len(names[1]) > 0
		value, known := p[name]
		if size += len(value); err == nil && size > maxObjectSize {
			err = fmt.Errorf("with its parameters, the object is larger than %d MiB", maxObjectSize>>20)
		} else if err == nil && !known {
			err = fmt.Errorf("the Template's parameter %.60s has no default: "+
				"run oc process --local -f FILE -p NAME=VALUE | purser validate -", name)
		}
		if err != nil {
			return nil
		}
		quoted, _ := json.Marshal(value) // a string always encodes
		switch {
		case !whole:
			return quoted[1 : len(quoted)-1]
		case json.Valid([]byte(value)):
			return []byte(value)
		}
		return quoted
	})
	return filled, err
}

func (p parameters) note() string {
	if len(p) == 0 {
		return ""
	}
	return ", with the defaults of the Template's parameters"
}

// identify returns the names of an object, or empty ones where the rule "decode" will deny them.
func identify(object []byte) (namespace, name string) {
	var head struct {
		Metadata struct{ Namespace, Name string }
	}
	_ = json.Unmarshal(object, &head)
	return head.Metadata.Namespace, head.Metadata.Name
}

// hasPlaceholder looks only where the rules do. Annotations often hold templates for other programs.
func hasPlaceholder(o object) bool {
	var head struct{ Spec json.RawMessage }
	if !placeholder.Match(o.json) || json.Unmarshal(o.json, &head) != nil {
		return false
	}
	return placeholder.Match(head.Spec) || placeholder.MatchString(o.name)
}
