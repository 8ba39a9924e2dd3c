package admission

import "strings"

// cursor walks JSON whose syntax has been checked. A parser would check it again, and could not skip a
// part that it has seen before. On text that is not JSON, a cursor is safe, but its results are meaningless.
type cursor struct {
	text string
	at   int
}

// peek goes to the next value or closing bracket, and returns its first byte. At the end it returns 0.
func (c *cursor) peek() byte {
	for ; c.at < len(c.text); c.at++ {
		if b := c.text[c.at]; b > ' ' && b != ',' && b != ':' {
			return b
		}
	}
	return 0
}

// take returns the next value, and goes past it.
func (c *cursor) take() string {
	c.peek()
	start := c.at
	for depth := 0; c.at < len(c.text); {
		switch c.peek() {
		case 0:
		case '"':
			c.passString()
		case '{', '[':
			c.at, depth = c.at+1, depth+1
		case '}', ']':
			c.at, depth = c.at+1, depth-1
		default:
			for c.at++; c.at < len(c.text) && !strings.ContainsRune(",]} \t\r\n", rune(c.text[c.at])); {
				c.at++
			}
		}
		if depth <= 0 {
			break
		}
	}
	return c.text[start:c.at]
}

func (c *cursor) passString() {
	for c.at++; c.at < len(c.text); c.at++ {
		switch c.text[c.at] {
		case '"':
			c.at++
			return
		case '\\':
			c.at++
		}
	}
	c.at = len(c.text)
}
