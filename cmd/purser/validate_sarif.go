package main

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
)

const formatSARIF format = "sarif"

// These are the parts of SARIF 2.1.0 that code review tools need to annotate a line.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name  string      `json:"name"`
				Rules []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		Results []sarifResult `json:"results"`
	}
	sarifRule struct {
		ID               string    `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifResult struct {
		RuleID    string          `json:"ruleId"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
	}
	sarifLocation struct {
		PhysicalLocation struct {
			ArtifactLocation struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int32 `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
	}
)

func printSARIF(response *pb.ValidateResponse) error {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Rules = "purser", []sarifRule{}
	add := func(o *pb.ValidatedObject, line int32, level, rule, message string) {
		if !slices.ContainsFunc(driver.Rules, func(r sarifRule) bool { return r.ID == rule }) {
			driver.Rules = append(driver.Rules, sarifRule{rule, sarifText{"ClusterDeployment: " + rule}})
		}
		var at sarifLocation
		at.PhysicalLocation.ArtifactLocation.URI, at.PhysicalLocation.Region.StartLine = fileURI(o.GetFile()), line
		text := sarifText{sarifEscaper.Replace(o.GetObject() + ": " + message)}
		run.Results = append(run.Results, sarifResult{rule, level, text, []sarifLocation{at}})
	}
	for _, o := range response.GetObjects() {
		for _, f := range o.GetVerdict().GetFindings() {
			add(o, f.GetLine(), "error", f.GetRule(), admission.Explain(f))
		}
		for _, warning := range o.GetVerdict().GetWarnings() {
			add(o, o.GetLine(), "warning", "unchecked", warning)
		}
	}
	data, err := json.Marshal(sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
	if err != nil {
		return err
	}
	return formatJSON.printJSON(escapeQuoted(string(data)))
}

// sarifEscaper keeps a user's text from becoming a link, which SARIF writes as [text](target).
var sarifEscaper = strings.NewReplacer("](", "] (")

// fileURI is relative for a file under the working directory, which review tools take for the repository.
func fileURI(path string) string {
	if here, err := os.Getwd(); err == nil && filepath.IsAbs(path) {
		if relative, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(relative) {
			path = relative
		}
	}
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(path))}
	if filepath.IsAbs(path) {
		uri.Scheme = "file"
	}
	return uri.String()
}
