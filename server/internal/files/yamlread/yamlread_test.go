package yamlread

import (
	"strings"
	"testing"
)

func asJSON(text string) (out string, err error) {
	err = Documents("f", []byte(text), func(v Value) error {
		data, err := v.JSON(1 << 20)
		out += string(data)
		return err
	})
	return out, err
}

func TestAnErrorHasThePlaceAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\npassword: *Hunter2": "f is not valid YAML: line 2: a value that starts with *",
		"# *Hunter2\na: &Hunter2b '*Hunter2'\nb: *Hunter2b\n---\nc: [*Hunter2]": "line 5: a value that starts with *",
		"password: {Hunter2,Hunter2}": "f:1: password: the key in column 20 is " +
			"also on line 1",
		"password: {Hunter2: [{Hunter2,Hunter2}]}": "f:1: password: the key in column",
		"password: {<<: {Hunter2,Hunter2}}":        "f:1: password: the key in column",
		"password: {Hunter2: {<<: Hunter2}}":       "f:1: password: must be a mapping",
		"password: {{ Hunter2 }}": "f:1: password: a key must be a single " +
			"value",
		"a:\n  name: Hunter2\n  name: Hunter2":        `f:3: a: key "name" is also on line 2`,
		"{\"a\": 1,\n\"b\": 2,\n\"c\": {\"d\": 1,,}}": "f is not valid JSON: line 3, column 1",
		"[{\"a\": 1,\n\t\"b\": \"x\"Hunter2}]":        "f is not valid JSON: line 2, column 10",
		"{\"a\": 1}\n{\"b\":\n\"Hunter2": "f is not valid JSON: line 3: the file ends " +
			"too soon",
		"{\"a\": 1}\n---\nb: [Hunter2": "f is not valid YAML",
		"a:\n\tb: Hunter2":             "indent with spaces",
		"a:\u00a0Hunter2\nb: 1":        "no-break space",
		"{a: Hunter2":                  "f is not valid YAML",
	} {
		if _, err := asJSON(text); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "Hunter") {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestNoUnquotedPasswordReachesAnError(t *testing.T) {
	const marks = "*&!%@`|>{}[],:?#'\"\\- "
	var refused int
	for _, first := range marks {
		for _, second := range marks {
			for _, last := range []string{"", "}", "]", `"`} {
				password := string(first) + "Hunter2" + string(second) + "Hunter2" + last
				for _, text := range []string{"password: " + password, "a: {password: " + password + "}",
					`{"password": ` + password + "}"} {
					if _, err := asJSON(text); err != nil {
						if refused++; strings.Contains(err.Error(), "Hunter") {
							t.Errorf("%q gives %v", text, err)
						}
					}
				}
			}
		}
	}
	if refused == 0 {
		t.Error("none is refused")
	}
}

func TestKeysAreReadAsKubectlDoes(t *testing.T) {
	got, err := asJSON(`{on: a, N: b, 010: c, 0x1F: d, 1.50: e, "off": f, '011': &g h, *g : i, 2030-01-31: j}`)
	if want := `{"true":"a","false":"b","8":"c","31":"d","1.5":"e","off":"f","011":"h","h":"i","2030-01-31":"j"}`; got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}
