// Package words has the phrases that several machines' messages share.
package words

import (
	"fmt"
	"strings"
)

// List names the first few items, and counts the rest.
func List[T any](items []T, shown int, separator string, name func(T) string) string {
	return FirstOf(items[:min(len(items), shown)], len(items), separator, name)
}

// FirstOf is List for a caller that has kept only the first items of so many.
func FirstOf[T any](first []T, total int, separator string, name func(T) string) string {
	var names []string
	for _, item := range first {
		names = append(names, name(item))
	}
	if more := total - len(first); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, separator)
}

// Join names all the items.
func Join[T any](items []T, separator string, name func(T) string) string {
	return List(items, len(items), separator, name)
}

// Count returns "1 noun" or "n nouns".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Quote makes a text one word of a shell command.
func Quote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-=/"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
