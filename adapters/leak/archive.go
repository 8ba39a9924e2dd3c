package leak

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
)

const (
	// MaxUnpacked bounds all that one file's archives unpack to.
	MaxUnpacked = 4 * MaxSize
	// minMember is what a member counts for at least, so that an archive which holds itself comes to an end.
	minMember = 4 << 10
)

var errUnopened = errors.New("the archive cannot be read in full")

// unpacker returns the function that searches data, or nil if data is no archive.
func unpacker(data []byte) func(s *search, data []byte, source string) error {
	has := func(offset int, magic string) bool {
		return len(data) > offset && bytes.HasPrefix(data[offset:], []byte(magic))
	}
	switch {
	case has(0, "BZh") && has(4, "1AY&SY"):
		return func(s *search, data []byte, source string) error {
			return s.readUnpacked(bzip2.NewReader(bytes.NewReader(data)), source)
		}
	case has(0, zipMemberMagic):
		return (*search).readZip
	case has(257, "ustar\x00"), has(257, "ustar  \x00"):
		return (*search).readTar
	case has(0, "\xfd7zXZ\x00"), has(0, "\x28\xb5\x2f\xfd"), has(0, "7z\xbc\xaf\x27\x1c"), has(0, "Rar!\x1a\x07"):
		return func(*search, []byte, string) error { return errUnopened }
	}
	return nil
}

// readUnpacked also searches the part before an error.
func (s *search) readUnpacked(r io.Reader, source string) error {
	if s.unpacked >= MaxUnpacked {
		return errUnopened
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(MaxUnpacked-s.unpacked)))
	if s.unpacked += max(len(data), minMember); s.unpacked >= MaxUnpacked {
		err = errUnopened
	}
	s.read(data, source)
	return err
}

const gzipMagic = "\x1f\x8b\x08"

// readStreams searches zlib, as in a Git object, and gzip and zip at any offset, as in a captured HTTP response.
func (s *search) readStreams(data []byte, source string) {
	rest, failed := data, false
	if stream := bytes.NewReader(data); isZlib(data) {
		r, err := zlib.NewReader(stream)
		if err == nil {
			err = s.readUnpacked(r, source)
		}
		if failed = errors.Is(err, errUnopened); err == nil { // two bytes may match by chance
			rest = data[len(data)-stream.Len():]
		}
	}
	for !failed {
		at := bytes.Index(rest, []byte(gzipMagic))
		if at < 0 {
			s.readEmbeddedZips(rest, source)
			return
		}
		s.readEmbeddedZips(rest[:at], source) // not within a stream, which may show pieces of a zip that it holds
		stream := bytes.NewReader(rest[at:])
		r, err := gzip.NewReader(stream)
		if err == nil {
			r.Multistream(false)
			err = s.readUnpacked(r, source)
		}
		rest, failed = rest[len(rest)-stream.Len():], err != nil
	}
	s.warn(cmp.Or(source, s.member), Archive)
}

func isZlib(data []byte) bool {
	return len(data) > 1 && data[0] == 'x' && (data[1] == 0x01 || data[1] == 0x9c || data[1] == 0xda)
}

// packed reports whether data starts like an archive or a compressed stream.
func packed(data []byte) bool {
	return bytes.HasPrefix(data, []byte(gzipMagic)) || isZlib(data) || unpacker(data) != nil
}

func (s *search) readMember(name string, r io.Reader, source string) error {
	defer func(outer string) { s.member = outer }(s.member)
	s.member = fmt.Sprintf("file %.200q", name)
	return s.readUnpacked(r, source)
}

// readAppended searches what follows an archive's end, as after cat.
func (s *search) readAppended(rest []byte, source string) error {
	if rest = bytes.TrimLeft(rest, "\x00"); len(rest) == 0 {
		return nil
	}
	return s.readUnpacked(bytes.NewReader(rest), cmp.Or(source, "the end of the archive"))
}

func (s *search) readTar(data []byte, source string) error {
	stream := bytes.NewReader(data)
	for archive := tar.NewReader(stream); ; {
		end := len(data) - stream.Len()
		header, err := archive.Next()
		if err == nil {
			err = s.readMember(header.Name, archive, source)
		}
		if errors.Is(err, io.EOF) {
			return s.readAppended(data[end:], source)
		} else if err != nil {
			return err
		}
	}
}
