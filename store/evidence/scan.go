package evidence

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// scanner reads JSON one value at a time, and builds no tree. It refuses unknown and repeated keys, which could show
// a reader what was never signed, or hide what was.
type scanner struct {
	decoder *jsontext.Decoder
	source  *metered
}

// fields has the reader of each key of an object.
type fields map[string]func() error

func newScanner(r io.Reader) *scanner {
	source := &metered{Reader: r}
	// The decoder's own check for repeated keys would keep each key of a wide object.
	return &scanner{jsontext.NewDecoder(source, jsontext.AllowDuplicateNames(true)), source}
}

// metered bounds what the decoder holds, and what it reads in all.
type metered struct {
	io.Reader
	read, valueStart int64
}

func (m *metered) Read(p []byte) (int, error) {
	switch {
	case m.read > maxReceiptSize:
		return 0, errReceiptSize
	case m.read-m.valueStart > maxLineSize:
		return 0, unreadablef("a value is longer than %d MiB, the limit for a receipt", maxLineSize>>20)
	}
	n, err := m.Reader.Read(p[:min(len(p), bufferSize)])
	if m.read += int64(n); err != nil && err != io.EOF {
		err = unreadable{err}
	}
	return n, err
}

func malformed(err error) error {
	if cause, ok := errors.AsType[unreadable](err); ok {
		return cause
	}
	return fmt.Errorf("the JSON is cut short, edited, or from a newer Purser (%.200w)", err)
}

// value returns the next value, which is valid until the next call.
func (s *scanner) value() (jsontext.Value, error) {
	value, err := s.decoder.ReadValue()
	if s.source.valueStart = s.decoder.InputOffset(); err != nil {
		return nil, malformed(err)
	}
	return value, nil
}

func (s *scanner) token(want jsontext.Kind) (jsontext.Token, error) {
	token, err := s.decoder.ReadToken()
	if s.source.valueStart = s.decoder.InputOffset(); err == nil && token.Kind() != want {
		err = fmt.Errorf("found %v instead of %v", token.Kind(), want)
	}
	if err != nil {
		return token, malformed(err)
	}
	return token, nil
}

// each reads an object or an array.
func (s *scanner) each(open, end jsontext.Kind, item func() error) error {
	_, err := s.token(open)
	for err == nil && s.decoder.PeekKind() != end {
		err = item()
	}
	if err == nil {
		_, err = s.token(end)
	}
	return err
}

func (s *scanner) array(item func() error) error { return s.each('[', ']', item) }

func (s *scanner) object(known fields) error {
	var seen []string
	return s.each('{', '}', func() error {
		var key string
		switch err := s.text(&key)(); {
		case err != nil:
			return err
		case known[key] == nil || slices.Contains(seen, key):
			return malformed(fmt.Errorf("the key %.60q is unknown or repeated", key))
		}
		seen = append(seen, key)
		return known[key]()
	})
}

// whole reads an object that nothing may follow.
func (s *scanner) whole(known fields) error {
	if err := s.object(known); err != nil {
		return err
	}
	switch _, err := s.decoder.ReadToken(); {
	case err == nil:
		return malformed(errors.New("more follows its end"))
	case err != io.EOF: //nolint:errorlint // a wrapped EOF is in the middle of a value
		return malformed(err)
	}
	return nil
}

func (s *scanner) text(into *string) func() error {
	return func() error {
		token, err := s.token('"')
		if err == nil {
			*into = token.String()
		}
		return err
	}
}

// note reads a checkpoint or a statement.
func (s *scanner) note(into *string) func() error {
	return func() error {
		err := s.text(into)()
		if len(*into) > maxNoteSize {
			return unreadablef("a signed note is larger than %d KiB, the limit", maxNoteSize>>10)
		}
		return err
	}
}

func (s *scanner) bytes(into *[]byte) func() error {
	return func() (err error) {
		var text string
		if err := s.text(&text)(); err != nil {
			return err
		}
		if *into, err = base64.StdEncoding.Strict().DecodeString(text); err != nil {
			return malformed(err)
		}
		return nil
	}
}

// compact reads any value, and keeps a copy without its white space.
func (s *scanner) compact(into *jsontext.Value) func() error {
	return func() error {
		value, err := s.value()
		if err == nil {
			*into, err = jsontext.AppendFormat((*into)[:0], value, jsontext.AllowDuplicateNames(true),
				jsontext.PreserveRawStrings(true))
		}
		return err
	}
}
