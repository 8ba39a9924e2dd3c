package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// drawing is a machine as a picture: its usual states in a column, and its other ends in a second.
type drawing struct {
	Width, Height int
	// Label says the same in words.
	Label  string
	Nodes  []node
	Arrows []arrow
}

type node struct {
	State      string
	X, Y, W, H int
	// Steps has the numbers of the visits to the state, such as "2, 5".
	Steps string
	// Tone is set for the current state.
	Tone tone
}

// TextX and TextY place the name.
func (n node) TextX() int { return n.X + 10 }
func (n node) TextY() int { return n.Y + n.H/2 + 4 }

// StepsX places the numbers, at the right edge.
func (n node) StepsX() int { return n.X + n.W - 8 }

type arrow struct {
	Path  string
	Taken bool
}

const (
	nodeHeight, rowHeight = 28, 50
	spineX, spineWidth    = 48, 164
	endsX, endsWidth      = 240, 108
	maxBow                = 56
)

// draw marks the path that the records have taken. spine has the states of the first column, from the top.
func draw(m *fsm.Machine, spine []fsm.State, records []*pb.Record) *drawing {
	var path []fsm.State
	taken := map[[2]fsm.State]bool{}
	for _, r := range records {
		if from, to := fsm.State(r.GetFromState()), fsm.State(r.GetToState()); from != to {
			path, taken[[2]fsm.State{from, to}] = append(path, to), true
		}
	}
	nodes := place(m, spine)
	d := &drawing{Width: endsX + endsWidth + 2}
	d.Label = "The path taken: " + words.Join(path, ", then ", func(s fsm.State) string { return string(s) })
	for i, state := range path {
		n := nodes[state]
		if n.Steps = strings.TrimPrefix(fmt.Sprintf("%s, %d", n.Steps, i+1), ", "); strings.Count(n.Steps, ",") > 1 {
			n.Steps = fmt.Sprint("…, ", i+1)
		}
		if i == len(path)-1 {
			n.Tone = badgeOf(string(state)).Tone
		}
	}
	for _, from := range m.States() {
		d.Nodes, d.Height = append(d.Nodes, *nodes[from]), max(d.Height, nodes[from].Y+nodeHeight+2)
		for _, to := range successors(m, from) {
			d.Arrows = append(d.Arrows, arrow{route(nodes[from], nodes[to]), taken[[2]fsm.State{from, to}]})
		}
	}
	return d
}

func successors(m *fsm.Machine, from fsm.State) (states []fsm.State) {
	for _, event := range m.Events(from) {
		if to, _ := m.Next(from, event); to != from && !slices.Contains(states, to) {
			states = append(states, to)
		}
	}
	return states
}

// place puts each other state into the first free row at or below the last state that leads to it.
func place(m *fsm.Machine, spine []fsm.State) map[fsm.State]*node {
	nodes, lastSource := map[fsm.State]*node{}, map[fsm.State]int{}
	for row, state := range spine {
		nodes[state] = &node{State: string(state), X: spineX, Y: 2 + row*rowHeight, W: spineWidth, H: nodeHeight}
		for _, to := range successors(m, state) {
			lastSource[to] = row + 1
		}
	}
	others := slices.DeleteFunc(m.States(), func(s fsm.State) bool { return nodes[s] != nil })
	rank := func(s fsm.State) int { return cmp.Or(lastSource[s], len(spine)+1) }
	slices.SortStableFunc(others, func(a, b fsm.State) int { return cmp.Compare(rank(a), rank(b)) })
	row := -1
	for _, state := range others {
		row = max(row+1, lastSource[state]-1)
		nodes[state] = &node{State: string(state), X: endsX, Y: 2 + row*rowHeight, W: endsWidth, H: nodeHeight}
	}
	return nodes
}

// route returns an SVG path: straight down to the next row, across to the other column, or in a bow on the left.
func route(from, to *node) string {
	y1, y2 := from.Y+nodeHeight/2, to.Y+nodeHeight/2
	switch {
	case from.X < to.X:
		return fmt.Sprintf("M%d %dC%d %[2]d %[4]d %[5]d %[6]d %[5]d", from.X+from.W, y1, to.X-10, from.X+from.W+8, y2, to.X-1)
	case to.Y-from.Y == rowHeight || from.X == endsX:
		return fmt.Sprintf("M%d %dV%d", from.X+from.W/2, from.Y+nodeHeight, to.Y-1)
	}
	bow := spineX - min(maxBow, 14+max(y2-y1, y1-y2)/5)
	return fmt.Sprintf("M%d %dC%d %[2]d %[3]d %[4]d %[5]d %[4]d", spineX, y1+5, bow, y2-5, spineX-1)
}
