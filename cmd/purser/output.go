package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/store/evidence"
)

// format is the value of -o.
type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatYAML  format = "yaml"
)

func (f *format) String() string { return string(*f) }

func (f *format) Type() string { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); *f != formatTable && *f != formatJSON && *f != formatYAML {
		return errors.New("use table, json or yaml")
	}
	return nil
}

// escape makes control characters visible, so that text from users and clusters cannot control a terminal.
func escape(s string) string {
	var b strings.Builder
	for _, r := range s {
		if evidence.Steers(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// progress writes one escaped line to stderr.
func progress(line string) { fmt.Fprintln(os.Stderr, escape(line)) }

// progressEach writes each note to stderr, after a label such as "warning".
func progressEach(label string, notes []string) {
	for _, note := range notes {
		progress(label + ": " + note)
	}
}

// escapeQuoted escapes the control characters in JSON or YAML. They must all be inside double quotes.
func escapeQuoted(text string) []byte {
	var safe bytes.Buffer
	for _, r := range text {
		if evidence.Steers(r) && r != '\n' {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.Bytes()
}

// printJSON prints one JSON value as JSON or as YAML.
func (f format) printJSON(data []byte) error {
	var out bytes.Buffer
	var err error
	if f == formatYAML {
		err = writeYAML(&out, data)
	} else {
		err = json.Indent(&out, append(data, '\n'), "", "  ")
	}
	if err == nil {
		_, err = out.WriteTo(os.Stdout)
	}
	return err
}

// printDocument prints a JSON document that another program will read: as YAML, unless -o json is given.
func (f format) printDocument(text string) error {
	if f == formatTable {
		f = formatYAML
	}
	return f.printJSON(escapeQuoted(text))
}

func writeYAML(out *bytes.Buffer, data []byte) error {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return err
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(restyle(&document), encoder.Encode(&document), encoder.Close())
	out.Write(escapeQuoted(text.String()))
	return err
}

// restyle drops JSON's brackets, and the quotes that are not needed.
func restyle(node *yaml.Node) (err error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		node.Style = 0
	case node.Tag == "!!str" && !strings.ContainsFunc(node.Value, evidence.Steers):
		return node.Encode(node.Value)
	}
	for _, child := range node.Content {
		err = errors.Join(err, restyle(child))
	}
	return err
}

// printOne prints a message in the format of -o. show renders the table format.
func printOne[M proto.Message](f format, m M, show func(*page, M)) error {
	if f == formatTable {
		p := &page{}
		show(p, m)
		_, err := fmt.Print(p)
		return err
	}
	data, err := evidence.AppendJSON(nil, m)
	if err != nil {
		return err
	}
	return f.printJSON(data)
}

// printWhole is printOne with the fields that are zero, since a verdict of false is what a script looks for.
func printWhole[M proto.Message](f format, m M, show func(*page, M)) error {
	if f == formatTable {
		return printOne(f, m, show)
	}
	data, err := evidence.MarshalJSON(protojson.MarshalOptions{EmitDefaultValues: true}, m)
	if err != nil {
		return err
	}
	return f.printJSON(escapeQuoted(string(data)))
}

// page is text for people, with aligned columns. It escapes all that it is given.
type page struct{ rows strings.Builder }

func (p *page) String() string {
	var aligned, trimmed strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(columns, p.rows.String()) // writes to memory cannot fail
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// row writes cells that line up with those of the rows around it.
func (p *page) row(cells ...string) {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = escape(cell)
	}
	p.rows.WriteString(strings.Join(escaped, "\t") + "\n")
}

func (p *page) rowf(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// field writes a row with the label for each value that is not empty.
func (p *page) field(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			p.row(label+":", value)
		}
	}
}

func (p *page) fieldf(label, format string, args ...any) {
	p.field(label, fmt.Sprintf(format, args...))
}

func (p *page) sectionf(format string, args ...any) { p.section(fmt.Sprintf(format, args...)) }

func (p *page) section(title string) {
	p.row()
	p.row(title)
}

// table writes a header and a row for each item, or nothing if there are no items.
func table[T proto.Message](p *page, items []T, header []string, row func(T) []string) {
	for i, item := range items {
		if i == 0 {
			p.row()
			p.row(header...)
		}
		p.row(row(item)...)
	}
}

// stamp shows a time in UTC, which means the same to everyone in an incident.
func stamp(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}
