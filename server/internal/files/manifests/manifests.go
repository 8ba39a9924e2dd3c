// Package manifests checks the ClusterDeployments in users' files.
package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/adapters/input"
	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// Limit has room for thousands of objects.
var Limit = input.Limit{Size: 32 << 20, Of: "a manifest", WayOut: "split it"}

const (
	// maxObjectSize is above what an API server takes.
	maxObjectSize = 4 << 20
	maxAllObjects = 128 << 20
)

type object struct {
	file, namespace, name string
	json                  []byte
	// source is the object in the file, or else the string that it is encoded in.
	source yamlread.Value
}

func (o object) line(path string) int32 {
	return int32(o.source.LineOf(path)) //nolint:gosec // the file's size bounds it
}

func (o object) id() string {
	return strings.TrimPrefix(o.namespace+"/"+cmp.Or(o.name, "(no name)"), "/")
}

type check struct {
	*pb.ValidateResponse
	// size is that of the files so far. taken and bytes count their ClusterDeployments.
	size, taken, bytes int
	// kustomized is about the files that are being read.
	kustomized
}

func (c *check) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// Validate returns an error only for input that cannot be checked. The default rule set is the newest.
func Validate(request *pb.ValidateRequest, features admission.Features) (*pb.ValidateResponse, error) {
	sets := admission.RuleSets()
	rules, err := admission.FindRuleSet(cmp.Or(request.GetRules(), sets[len(sets)-1].Name()))
	if err != nil {
		return nil, fmt.Errorf("the rules %w", err)
	}
	c := &check{ValidateResponse: &pb.ValidateResponse{Allowed: true, Rules: rules.Name()}}
	objects, err := c.read(false, request.GetFiles()...)
	if err != nil {
		return nil, err
	}
	olds := make([]*object, len(objects))
	oldFiles := request.GetOldFiles()
	if request.GetOld() != nil {
		oldFiles = append(slices.Clip(oldFiles), request.GetOld())
	}
	if len(oldFiles) > 0 {
		if olds, err = c.pair(objects, oldFiles); err != nil {
			return nil, err
		}
	}
	for i, o := range objects {
		review := admission.Request{Operation: admission.Create, Object: o.json}
		if olds[i] != nil {
			review.Operation, review.OldObject = admission.Update, olds[i].json
		}
		answer := rules.Review(review, features)
		if answer.OldIsBroken {
			o = *olds[i]
		}
		for _, f := range answer.GetFindings() {
			f.Line = o.line(f.GetPath())
		}
		result := &pb.ValidatedObject{
			File: o.file, Line: o.line(""), Object: o.id(), Operation: review.Operation, Verdict: answer.Verdict,
		}
		for _, other := range sets {
			if !result.GetVerdict().GetAllowed() && other != rules && other.Review(review, features).GetAllowed() {
				result.AllowedBy = other.Name()
			}
		}
		c.Objects, c.Allowed = append(c.Objects, result), c.GetAllowed() && result.GetVerdict().GetAllowed()
	}
	return c.ValidateResponse, nil
}

// read returns the files' ClusterDeployments. Finding none is an error, unless orEmptyList allows an empty List.
func (c *check) read(orEmptyList bool, files ...*pb.ManifestFile) (objects []object, err error) {
	var names []string
	var hasList bool
	firstNote := len(c.Notes)
	c.kustomized = surveyKustomizations(files)
	for _, file := range files {
		name := nameOf(file)
		found, lists, err := c.readFile(name, file.GetContent())
		if err != nil {
			return nil, err
		}
		objects, names, hasList = append(objects, found...), append(names, name), hasList || lists > 0
	}
	skipped := c.Notes[firstNote:]
	switch {
	case len(objects) > 0, orEmptyList && hasList && len(skipped) == 0:
		return objects, nil
	case len(names) == 0:
		return nil, errors.New("no file is given")
	}
	problem := fmt.Sprintf("there is no %s of %s in %.500s, so nothing was checked",
		admission.Kind, admission.Group, strings.Join(names, ", "))
	return nil, errors.New(strings.Join(append([]string{problem}, skipped[:min(len(skipped), 5)]...), "; "))
}

func nameOf(file *pb.ManifestFile) string { return cmp.Or(file.GetName(), "the file") }

// pair returns the old version of each object, or nil if it is new. A manifest may omit its namespace.
func (c *check) pair(objects []object, files []*pb.ManifestFile) ([]*object, error) {
	all, err := c.read(true, files...)
	if err != nil {
		return nil, err
	}
	byName := map[string][]object{}
	for _, old := range all {
		if old.name != "" {
			byName[old.name] = append(byName[old.name], old)
		}
	}
	olds, where := make([]*object, len(objects)), nameOf(files[0])
	if len(files) > 1 {
		where = "the old files"
	}
	for i, o := range objects {
		fits := slices.DeleteFunc(slices.Clone(byName[o.name]), func(old object) bool {
			return old.namespace != o.namespace && old.namespace != "" && o.namespace != ""
		})
		switch {
		case o.name == "": // each generated name is a new one
			c.note("%s:%d: the object has no name, so it is checked as a new one", o.file, o.line(""))
		case len(fits) == 0:
			c.note("%s:%d: %s is not in %s, so it is checked as a new one", o.file, o.line(""), o.id(), where)
		case len(fits) == 1:
			olds[i] = &fits[0]
		default:
			return nil, fmt.Errorf("%s is at %s:%d and at %s:%d: keep one, or give each object its namespace",
				o.id(), fits[0].file, fits[0].line(""), fits[1].file, fits[1].line(""))
		}
	}
	return olds, nil
}
