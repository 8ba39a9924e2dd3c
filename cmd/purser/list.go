package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/store/evidence"
)

// rowsAtOnce is how many rows of a table are held, to line up their columns.
const rowsAtOnce = 2000

// list prints items as they come, so that a long one needs little memory: as
// an array, or as a table with one row for each.
type list[M proto.Message] struct {
	format format
	header []string
	row    func(M) []string
	// hide names a column to leave out.
	hide string
	// endless prints each item at once and by itself.
	endless bool

	count  uint
	rows   [][]string
	widths []int
}

func newList[M proto.Message](f format, header []string, row func(M) []string) *list[M] {
	return &list[M]{format: f, header: header, row: row, rows: [][]string{slices.Clone(header)}, widths: make([]int, len(header))}
}

// printList prints a whole list.
func printList[M proto.Message](f format, items []M, header []string, row func(M) []string) error {
	l := newList(f, header, row)
	for _, item := range items {
		if err := l.add(item); err != nil {
			return err
		}
	}
	return l.end()
}

// printPages prints each page of a list as it comes.
func printPages[M proto.Message](l *list[M], fetch func(token string) (items []M, next string, err error)) error {
	for token := ""; ; {
		items, next, err := fetch(token)
		for i := 0; err == nil && i < len(items); i++ {
			err = l.add(items[i])
		}
		if token = next; err != nil {
			return err
		} else if token == "" {
			return l.end()
		}
	}
}

func (l *list[M]) add(item M) error {
	l.count++
	if l.format == formatTable {
		if l.rows = append(l.rows, l.row(item)); l.endless || len(l.rows) >= rowsAtOnce {
			return l.flushRows()
		}
		return nil
	}
	data, err := evidence.AppendJSON(nil, item)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	switch {
	case l.format == formatYAML && l.endless:
		out.WriteString("---\n")
		err = writeYAML(&out, data)
	case l.format == formatYAML:
		err = writeYAML(&out, fmt.Appendf(nil, "[%s]", data))
	case l.endless:
		out.Write(append(data, '\n'))
	case l.count == 1:
		out.WriteString("[\n  ")
		err = json.Indent(&out, data, "  ", "  ")
	default:
		out.WriteString(",\n  ")
		err = json.Indent(&out, data, "  ", "  ")
	}
	if err == nil {
		_, err = out.WriteTo(os.Stdout)
	}
	return err
}

func (l *list[M]) end() (err error) {
	switch {
	case l.format == formatTable:
		return l.flushRows()
	case l.endless:
	case l.count == 0:
		_, err = fmt.Println("[]")
	case l.format == formatJSON:
		_, err = fmt.Println("\n]")
	}
	return err
}

// flushRows widens the columns as it needs to, and never narrows them.
func (l *list[M]) flushRows() error {
	for _, row := range l.rows {
		for i := range row {
			row[i] = escape(row[i])
			l.widths[i] = max(l.widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	var out bytes.Buffer
	for _, row := range l.rows {
		var line strings.Builder
		for i, cell := range row {
			if l.header[i] != l.hide {
				fmt.Fprintf(&line, "%-*s  ", l.widths[i], cell)
			}
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	l.rows = nil
	_, err := out.WriteTo(os.Stdout)
	return err
}
