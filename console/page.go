package console

import (
	"slices"
)

// This file has the parts that pages are made of. The templates know only these.

type page struct {
	// Kind is what the page shows one of, such as "Revocation". Section is the path of its entry in the menu.
	Kind, Title, Section string
	State                *badge
	// Lead says the one thing that a reader must know.
	Lead    string
	Tone    tone
	Buttons []button
	Filter  *form
	Stats   []stat
	// Side is beside Main, or below it on a phone.
	Main, Side []*card
	// Command does the same as the page.
	Command string
	// Still is set for a page that must not change under its reader.
	Still bool
	// Status is the HTTP status, if not 200. With Next, the browser goes there instead.
	Status int
	Next   string
}

// add leaves out each card that has nothing to show.
func (p *page) add(cards ...*card) {
	p.Main = append(p.Main, slices.DeleteFunc(cards, (*card).blank)...)
}

func (p *page) addSide(cards ...*card) {
	p.Side = append(p.Side, slices.DeleteFunc(cards, (*card).blank)...)
}

// offer adds a button if it applies.
func (p *page) offer(applies bool, b button) {
	if applies {
		p.Buttons = append(p.Buttons, b)
	}
}

type card struct {
	Title string
	Tone  tone
	// Note explains the content. Empty stands in for it.
	Note, Empty string
	Lines       []string
	Fields      []field
	Table       *table
	Items       []item
	// Details are fields below the table or the items.
	Details  []field
	Timeline []moment
	Drawing  *drawing
	Tiles    []tile
	Form     *form
	// Drop is the place for a leaked file.
	Drop  bool
	Links []button
}

// Filled reports whether the card has content.
func (c *card) Filled() bool {
	return len(c.Lines)+len(c.Fields)+len(c.Items)+len(c.Timeline)+len(c.Tiles) > 0 ||
		c.Table != nil && len(c.Table.Rows) > 0 || c.Drawing != nil || c.Form != nil || c.Drop
}

func (c *card) blank() bool { return c == nil || !c.Filled() && c.Empty == "" }

// field adds a field, unless each of its values is empty.
func (c *card) field(label string, values ...cell) {
	if values = slices.DeleteFunc(values, func(value cell) bool { return value == cell{} }); len(values) > 0 {
		c.Fields = append(c.Fields, field{label, values})
	}
}

type field struct {
	Label  string
	Values []cell
}

type table struct {
	Header []string
	Rows   [][]cell
}

// tableOf has a row for each item.
func tableOf[T any](items []T, header []string, row func(T) []cell) *table {
	t := &table{Header: header}
	for _, each := range items {
		t.Rows = append(t.Rows, row(each))
	}
	return t
}

// cell is a value in a table or a field.
type cell struct {
	Text, Href string
	// Hint is shown below the text.
	Hint  string
	Badge *badge
	Code  bool
}

// item is something that needs a reader's eye, with its next step.
type item struct {
	Badge       *badge
	Title, Href string
	Text, When  string
	Next        *button
	Command     string
}

type button struct {
	Text, Href string
	Style      buttonStyle
}

type buttonStyle string

const (
	primary     buttonStyle = "primary"
	destructive buttonStyle = "destructive"
)

type stat struct {
	Count int
	Badge *badge
	Href  string
}

type tile struct {
	Name, Href string
	Badge      *badge
}

// moment is one record in a timeline.
type moment struct {
	Time, Event, Actor, Detail string
	// State is set if the record has changed the state.
	State *badge
	// Stream is set where a timeline has several.
	Stream string
}

type form struct {
	Href, Submit string
	Post         bool
	Style        buttonStyle
	Inputs       []input
	Cancel       string
}

type input struct {
	Name, Label, Value, Example, Hint string
	Required, Hidden                  bool
	// With options, it is a choice among them.
	Options []option
}

type option struct{ Value, Text string }
