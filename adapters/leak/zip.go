package leak

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"regexp"
	"slices"
)

const (
	zipMemberMagic, zipEndMagic = "PK\x03\x04", "PK\x05\x06"
	zipEndSize                  = 22
)

// zipMember has the version too, since four bytes may match by chance.
var zipMember = regexp.MustCompile(zipMemberMagic + `[\x0a-\x3f][\x00\x03]`)

// readEmbeddedZips searches the archives amid other bytes, as in a captured HTTP response.
func (s *search) readEmbeddedZips(data []byte, source string) {
	for at := zipMember.FindIndex(data); at != nil; at = zipMember.FindIndex(data) {
		var err error
		if data, err = s.readFirstZip(data[at[0]:], source); err != nil {
			s.warn(cmp.Or(source, s.member), Archive)
			return
		}
	}
}

func (s *search) readZip(data []byte, source string) error {
	rest, err := s.readFirstZip(data, source)
	return cmp.Or(err, s.readAppended(rest, source))
}

// readFirstZip returns what follows the archive, its comment included.
func (s *search) readFirstZip(data []byte, source string) (rest []byte, failure error) {
	end, comment := zipEnd(data)
	data, rest = data[:min(end+comment, len(data))], data[end:]
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	if hasUnlistedMembers(data[:end], archive.File) || bytes.Contains(data[end:], []byte(zipEndMagic)) {
		failure = errUnopened
	}
	for _, file := range archive.File {
		r, err := file.Open()
		if err == nil {
			err = errors.Join(s.readMember(file.Name, r, source), r.Close())
		}
		failure = cmp.Or(failure, err)
	}
	return rest, failure
}

// hasUnlistedMembers counts the headers between the contents of the members that the directory lists.
func hasUnlistedMembers(data []byte, listed []*zip.File) bool {
	type extent struct{ from, to int }
	contents := []extent{{len(data), len(data)}}
	for _, file := range listed {
		at, _ := file.DataOffset() // Open reports the error
		from := int(min(at, int64(len(data))))
		contents = append(contents, extent{from, from + int(min(file.CompressedSize64, MaxUnpacked))})
	}
	slices.SortFunc(contents, func(a, b extent) int { return a.from - b.from })
	var headers, passed int
	for _, content := range contents {
		headers += bytes.Count(data[min(passed, content.from):content.from], []byte(zipMemberMagic))
		passed = max(passed, content.to)
	}
	return headers > len(listed)
}

// zipEnd finds the end of the archive that data starts with. archive/zip looks from the back, and of two archives in
// one file would read only one.
func zipEnd(data []byte) (end, commentLength int) {
	const directorySize, directoryOffset, comment = 12, 16, 20
	end = len(data)
	for at := 0; ; at++ {
		next := bytes.Index(data[at:], []byte(zipEndMagic))
		if at += next; next < 0 || at+zipEndSize > len(data) {
			return end, commentLength
		}
		record, number := data[at:], binary.LittleEndian
		end, commentLength = at+zipEndSize, int(number.Uint16(record[comment:]))
		if int(number.Uint32(record[directoryOffset:]))+int(number.Uint32(record[directorySize:])) == at {
			return end, commentLength
		}
	}
}
