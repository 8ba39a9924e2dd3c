package hook

import (
	"strings"
	"unicode"
	"unicode/utf16"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Slack's limits, in characters.
const (
	maxHeader  = 150
	maxSection = 3000
)

// slackMessage keeps users' words in plain_text objects, where Slack applies no formatting and makes no link.
type slackMessage struct {
	// Text is for push notifications.
	Text        string       `json:"text"`
	Mrkdwn      bool         `json:"mrkdwn"`
	Parse       string       `json:"parse"`
	UnfurlLinks bool         `json:"unfurl_links"`
	Blocks      []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Emoji    *bool  `json:"emoji,omitempty"`
	Verbatim bool   `json:"verbatim,omitempty"`
}

func forSlack(d *pb.NotificationData) slackMessage {
	title := d.GetTitle()
	if d.GetNeedsAttention() {
		title = "⚠️ " + title
	}
	m := slackMessage{Text: escape(maxSection, title), Parse: "none"}
	addPlain := func(kind string, limit int, lines ...string) {
		if text := escape(limit, lines...); strings.TrimSpace(text) != "" {
			m.Blocks = append(m.Blocks, slackBlock{kind, slackText{Type: "plain_text", Text: text, Emoji: new(false)}})
		}
	}
	addPlain("header", maxHeader, title)
	addPlain("section", maxSection, d.GetSummary())
	addPlain("section", maxSection, d.GetDetails()...)
	addPlain("section", maxSection, "Next: "+d.GetCommand())
	if d.GetLink() != "" {
		link := "<" + escape(maxSection/2, d.GetLink()) + "|Open in Purser>"
		m.Text += " " + link
		m.Blocks = append(m.Blocks, slackBlock{"section", slackText{Type: "mrkdwn", Text: link, Verbatim: true}})
	}
	return m
}

var entities = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;"}

// escape joins lines, and cuts the result to limit UTF-16 units without splitting an entity.
// A line's own breaks become spaces, so that no reason can pose as a line of Purser's.
func escape(limit int, lines ...string) string {
	var out strings.Builder
	for i, line := range lines {
		if i > 0 {
			out.WriteByte('\n')
			limit--
		}
		for _, r := range line {
			if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
				r = ' '
			}
			piece, size := string(r), utf16.RuneLen(r)
			if entity, special := entities[r]; special {
				piece, size = entity, len(entity)
			}
			if limit -= size; limit < len("\n.") {
				return out.String() + "…"
			}
			out.WriteString(piece)
		}
	}
	return out.String()
}
