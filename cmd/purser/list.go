package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/store/evidence"
)

// rowsAtOnce is how many rows of a table are buffered to align their columns.
const rowsAtOnce = 2000

// list prints items as they arrive, as an array or as table rows, so that a long list needs little memory.
type list[M proto.Message] struct {
	*cli
	header []string
	row    func(M) []string
	// hide names a column to leave out.
	hide string
	// endless prints each item immediately, as a document of its own.
	endless bool
	// limit is the most items to print, or 0 for all.
	limit uint

	count  uint
	rows   [][]string
	widths map[int]int
}

func newList[M proto.Message](c *cli, header []string, row func(M) []string) *list[M] {
	return &list[M]{cli: c, header: header, row: row, rows: [][]string{slices.Clone(header)}, widths: map[int]int{}}
}

// listing makes cmd call a list method page by page, and print the items as they arrive.
func listing[Q, M proto.Message, R interface{ GetNextPageToken() string }](
	cmd *cobra.Command, l *list[M], call rpc[Q, R], request Q, items func(R) []M,
) *cobra.Command {
	return l.client(cmd, func(ctx context.Context, _ []string) error {
		for {
			response, err := call(ctx, request)
			if err != nil {
				return err
			}
			for _, item := range items(response) {
				if err := l.add(item); err != nil {
					return l.end(err)
				}
			}
			if response.GetNextPageToken() == "" {
				return l.end(nil)
			}
			setField(request, "page_token", response.GetNextPageToken())
		}
	})
}

// add prints an item. It returns errEnough once the limit is reached.
func (l *list[M]) add(item M) error {
	l.count++
	if err := l.write(item); err != nil || l.count != l.limit {
		return err
	}
	return errEnough
}

func (l *list[M]) write(item M) error {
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

// end finishes the output, unless the list was cut short by a real error.
func (l *list[M]) end(cause error) (err error) {
	switch {
	case cause != nil && !errors.Is(cause, errEnough):
		return cause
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

// flushRows prints the buffered rows. Columns widen as needed and never narrow, which text/tabwriter cannot do.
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
