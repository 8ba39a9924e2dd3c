package manifests

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// maxKinds bounds the notes about one file.
const maxKinds = 200

const renderFirst = "render it first, as with helm template, kustomize build or oc process, " +
	"and pipe that into purser validate -"

var (
	// mention finds a ClusterDeployment in YAML, JSON, Jsonnet, CUE or HCL, but not in a YAML comment.
	mention = regexp.MustCompile(`(?m)^[^#\n]*\bkind\\?["']?\s*[:=]\s*\\?["']?` + admission.Kind + `\b`)
	// trace also finds the zero bytes of UTF-16, in which the other patterns find nothing.
	trace  = regexp.MustCompile(`(?i)clusterdeploy|\bhive\b|\x00`)
	hidden = regexp.MustCompile(`(^|/)\.[^./][^/]*/`)
	// placeholder finds what Helm, Jinja, envsubst, Flux or a Template would replace.
	placeholder = regexp.MustCompile(`\{\{|\$\{`)
)

// Mentions reports whether a text seems to have a ClusterDeployment, in whatever language.
func Mentions(text string) bool {
	return strings.Contains(text, admission.Kind) && mention.MatchString(text)
}

// fileReader finds the ClusterDeployments of one file.
type fileReader struct {
	*check
	name    string
	objects []object
	// understood counts the mappings of the kind ClusterDeployment, be they objects or references.
	understood int
	// refused says that the error is about a ClusterDeployment, and not about the file's syntax.
	refused bool
}

func (r *fileReader) refuse(v yamlread.Value, format string, args ...any) error {
	r.refused = true
	return v.Errorf(format, args...)
}

// isForeign reports whether a file that cannot be read is plainly another program's: a template, a file in a hidden
// directory, or YAML with a repeated key, and with no trace of Hive. Any other may be a damaged manifest.
func (r *fileReader) isForeign(data []byte) bool {
	return !r.refused && r.understood == 0 && !trace.Match(data) &&
		(placeholder.Match(data) || hidden.MatchString(r.name) || yamlread.Documents(r.name, data, yamlread.Skip) == nil)
}

// isForeignAtAGlance spares a file that is past a limit the slow search of isForeign.
func (r *fileReader) isForeignAtAGlance(data []byte) bool {
	has := func(text string) bool { return bytes.Contains(data, []byte(text)) }
	return (hidden.MatchString(r.name) || has("{{") || has("${")) && !has(admission.Kind)
}

func (c *check) readFile(name string, data []byte) (objects []object, lists int, err error) {
	if len(data) > Limit.Size {
		return nil, 0, Limit.Exceeded(name)
	}
	c.size += len(data)
	r, skipped := &fileReader{check: c, name: name}, map[string]int{}
	lists, err = yamlread.Objects(name, data, func(kind string, v yamlread.Value) error {
		before := len(r.objects)
		err := r.document(kind, v)
		switch {
		case len(r.objects) > before:
		case len(skipped) >= maxKinds:
			skipped["of other kinds"]++
		case kind == "":
			skipped["with no kind"]++
		case strings.EqualFold(kind, admission.Kind):
			skipped[fmt.Sprintf("of kind %s in %.100q", admission.Kind, v.Field("apiVersion").String())]++
		default:
			skipped[fmt.Sprintf("of kind %.60q", kind)]++
		}
		return err
	})
	switch {
	case input.PastLimit(err) && !r.isForeignAtAGlance(data):
		return nil, 0, err
	case err != nil && r.isForeign(data):
		c.note("%s is skipped: it has no trace of a %s, and is not valid YAML", name, admission.Kind)
		return nil, 0, nil
	case r.understood > 0 && err == nil || !Mentions(string(data)):
	case err == nil:
		err = fmt.Errorf("%s seems to have a %s, but not as YAML or JSON: %s", name, admission.Kind, renderFirst)
	case placeholder.Match(data) && !strings.Contains(err.Error(), "purser validate -"):
		err = fmt.Errorf("%w. If it is a template, %s", err, renderFirst)
	}
	for _, what := range slices.Sorted(maps.Keys(skipped)) {
		c.note("%s: documents %s are skipped: %d", name, what, skipped[what])
	}
	return r.objects, lists, err
}

func (r *fileReader) document(kind string, v yamlread.Value) error {
	version := v.Field("apiVersion").String()
	switch {
	case kind == "" && (v.Field("items").Given() || strings.HasPrefix(version, admission.Group+"/")):
		return r.refuse(v, "kind is missing; if the file was cut short, save it again")
	case kind == admission.Kind+"List" && v.Field("items").Given() && mayBeHives(version):
		return v.Field("items").WrongType("a list")
	}
	w := wrapper{kind: cmp.Or(kind, "a document")}
	if w.patch = r.patches[filepath.Clean(r.name)] || strings.HasSuffix(kind, "Transformer"); !w.patch {
		if taken, err := r.take(kind, version, v, wrapper{}); taken || err != nil {
			return err
		}
	}
	if isKustomization(r.name, version) {
		if err := r.checkReferences(v); err != nil {
			return err
		}
	}
	return r.search(v, w)
}

// take adds an object if it is Hive's ClusterDeployment.
func (r *fileReader) take(kind, version string, v yamlread.Value, w wrapper) (taken bool, err error) {
	isKind := strings.EqualFold(kind, admission.Kind)
	switch {
	case placeholder.MatchString(kind) && mayBeHives(version), isKind && placeholder.MatchString(version):
		return false, r.refuse(v, "its kind or apiVersion is a placeholder: %s", renderFirst)
	case isMistyped(kind, version):
		return false, r.refuse(v, "the kind and apiVersion are nearly Hive's, so the object would go unchecked: "+
			"write kind: %s and apiVersion: %s/%s", admission.Kind, admission.Group, admission.Version)
	case !isKind || strings.Contains(version, "/") && !strings.HasPrefix(version, admission.Group+"/"):
		return false, nil
	}
	r.understood++
	r.taken++
	if err := v.CheckCount(r.taken, r.size); err != nil {
		return true, err
	}
	o := object{file: r.name, source: v}
	if w.encodedIn.Given() {
		o.source = w.encodedIn
	}
	if o.json, err = v.JSON(maxObjectSize); err != nil {
		return true, err
	}
	if o.json, err = w.parameters.fill(o.json); err != nil {
		return true, v.Errorf("%v", err)
	}
	if r.bytes += len(o.json); r.bytes > maxAllObjects {
		return true, v.Errorf("with their aliases, the objects are larger than %d MiB: check fewer at once",
			maxAllObjects>>20)
	}
	if o.namespace, o.name = identify(o.json); hasPlaceholder(o) {
		return true, v.Errorf("it has a placeholder, so its real values are not known: %s", renderFirst)
	}
	if w.kind != "" {
		r.note("%s:%d: %s is inside %.60s, and is checked as a whole object%s", o.file, o.line(""), o.id(), w.kind,
			w.parameters.note())
	}
	r.objects = append(r.objects, o)
	return true, nil
}
