package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

// tone is what a state means to a reader. Each has a sign as well as a colour.
type tone string

const (
	good    tone = "good"
	working tone = "working"
	warning tone = "warning"
	bad     tone = "bad"
	quiet   tone = "quiet"
)

// Sign is the symbol that goes with the colour.
func (t tone) Sign() string {
	return map[tone]string{good: "✓", working: "›", warning: "!", bad: "✕", quiet: "–"}[t]
}

type badge struct {
	Text string
	Tone tone
}

// tones has the states that are not simply under way. A state means the same in each machine.
var tones = map[string]tone{
	"Revoked": good, "Blocked": good, "Contained": good, "Rotated": good, "Complete": good, "Done": good, "Ready": good,
	"Trusted": good, "OK": good, "Active": good, "Claimed": good, "Keep": good,
	"Paused": warning, "Stalled": warning, "Warning": warning, "NeedsPerson": warning, "Review": warning,
	"Rejected": bad, "Failed": bad, "Incomplete": bad, "NotReady": bad, "Quarantined": bad, "Abandoned": bad,
	"NotSwept": bad, "Delete": bad,
	"Cancelled": quiet, "Superseded": quiet, "Lifted": quiet, "Expired": quiet, "Closed": quiet, "Deleted": quiet,
	"Released": quiet, "Pending": quiet,
}

func badgeOf(state string) *badge { return &badge{state, cmp.Or(tones[state], working)} }

func stateCell(state string) cell { return cell{Badge: badgeOf(state)} }

// waitingCell also says what the object waits for.
func waitingCell(state string, wait *pb.Wait) cell {
	if wait == nil {
		return stateCell(state)
	}
	return cell{Badge: &badge{state, warning}, Hint: "waits: " + wait.GetReason()}
}

func text(s string) cell { return cell{Text: s} }

func code(s string) cell { return cell{Text: s, Code: s != ""} }

func count[N ~int | ~int32 | ~uint32](n N) cell { return text(fmt.Sprint(n)) }

func yesNo(yes bool) cell {
	if yes {
		return cell{Badge: &badge{"Yes", good}}
	}
	return cell{Badge: &badge{"No", warning}}
}

// pathOf returns the page of an object.
func pathOf(kind, id string) string { return "/" + kind + "/" + url.PathEscape(id) }

// linkTo is empty for an empty id.
func linkTo(kind, id string) cell {
	if id == "" {
		return cell{}
	}
	return cell{Text: id, Href: pathOf(kind, id)}
}

// streamCell links to a stream's page, where it has one.
func streamCell(stream string) cell {
	switch machine, id := fsm.SplitStream(stream); machine {
	case "revocation", "campaign", "block", "rotation", "incident", "account", "claim", "pool", "approval":
		return cell{Text: stream, Href: pathOf(machine, id)}
	case "class", "blocklist", "clusterca":
		cluster, _, _ := strings.Cut(id, "/")
		return cell{Text: stream, Href: pathOf("cluster", cluster)}
	}
	return text(stream)
}

func actorCell(actor *pb.Actor) cell { return text(headline.Actor(actor)) }

// stamp is in UTC, which means the same to everyone in an incident.
func stamp(t *timestamppb.Timestamp) string { return t.AsTime().Format("2006-01-02 15:04:05 UTC") }

// timeCell is empty for no time.
func timeCell(t *timestamppb.Timestamp) cell {
	if t == nil {
		return cell{}
	}
	return cell{Text: relative(t), Hint: stamp(t)}
}

// relative says how long ago a time is, or how far ahead.
func relative(t *timestamppb.Timestamp) string {
	switch d := time.Until(t.AsTime()); {
	case t == nil:
		return ""
	case d > 0:
		return "in " + roughly(d)
	case d > -time.Minute:
		return "just now"
	default:
		return roughly(-d) + " ago"
	}
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return "under a minute"
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute), " 0 min")
	}
	return fmt.Sprintf("%d days", d/day)
}

// sentence starts a message with a capital, and ends it with a full stop.
func sentence(message string) string {
	first, size := utf8.DecodeRuneInString(message)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(message[size:], ".") + "."
}

// capital starts a phrase with a capital.
func capital(phrase string) string { return strings.TrimSuffix(sentence(phrase), ".") }

func texts(all []string) (cells []cell) {
	for _, each := range all {
		cells = append(cells, text(each))
	}
	return cells
}

func namesOf[T any](items []T, name func(T) string) (names []string) {
	for _, each := range items {
		names = append(names, name(each))
	}
	return names
}
