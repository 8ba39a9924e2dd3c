package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"sigs.k8s.io/yaml"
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

// escape keeps the words of users and clusters from steering a terminal.
func escape(s string) string {
	var b strings.Builder
	for _, r := range s {
		if steers(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func steers(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// progress writes one line to stderr.
func progress(line string) { fmt.Fprintln(os.Stderr, escape(line)) }

// marshal returns compact JSON. protojson varies its spaces on purpose, and leaves some control characters raw.
func marshal(m proto.Message) ([]byte, error) {
	data, err := protojson.Marshal(m)
	if err != nil {
		return nil, err
	}
	var compact, safe bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return nil, err
	}
	for _, r := range compact.String() {
		if steers(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.Bytes(), nil
}

// printJSON prints one JSON value as JSON or as YAML.
func (f format) printJSON(data []byte) error {
	var out bytes.Buffer
	if f == formatYAML {
		converted, err := yaml.JSONToYAML(data)
		if err != nil {
			return err
		}
		out.Write(converted)
	} else if err := json.Indent(&out, append(data, '\n'), "", "  "); err != nil {
		return err
	}
	_, err := out.WriteTo(os.Stdout)
	return err
}

// printOne prints a resource. show is for people.
func printOne[M proto.Message](f format, m M, show func(*page, M)) error {
	if f == formatTable {
		return printPage(func(p *page) { show(p, m) })
	}
	data, err := marshal(m)
	if err != nil {
		return err
	}
	return f.printJSON(data)
}

// printList prints an array, or a table with one row for each item.
func printList[M proto.Message](f format, items []M, header []string, row func(M) []string) error {
	if f == formatTable {
		return printPage(func(p *page) {
			p.row(header...)
			for _, item := range items {
				p.row(row(item)...)
			}
		})
	}
	values := make([][]byte, len(items))
	for i, item := range items {
		var err error
		if values[i], err = marshal(item); err != nil {
			return err
		}
	}
	return f.printJSON(fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(","))))
}

// page is text for people. It escapes all that it is given.
type page struct{ columns *tabwriter.Writer }

func printPage(write func(*page)) error {
	var out bytes.Buffer
	p := &page{tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
	write(p)
	if err := p.columns.Flush(); err != nil {
		return err
	}
	var trimmed bytes.Buffer
	for line := range strings.Lines(out.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := trimmed.WriteTo(os.Stdout)
	return err
}

// row writes cells that line up with those of the rows around it.
func (p *page) row(cells ...string) {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = escape(cell)
	}
	_, _ = fmt.Fprintln(p.columns, strings.Join(escaped, "\t")) // into memory
}

// field writes a label and its value, unless that is empty.
func (p *page) field(label, value string) {
	if value != "" {
		p.row(label+":", value)
	}
}

func (p *page) section(title string) {
	p.row()
	p.row(title)
}

// stamp shows a time in UTC, which means the same to everyone in an incident.
func stamp(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}
