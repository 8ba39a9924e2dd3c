package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
)

// maxAllManifests bounds the memory of one run.
const maxAllManifests = 256 << 20

var (
	manifestExtensions = []string{".yaml", ".yml", ".json"}
	// An example in prose is applied to no cluster.
	proseExtensions = []string{".md", ".adoc", ".rst", ".html"}
)

// manifestFiles collects the files of validate.
type manifestFiles struct {
	files []*pb.ManifestFile
	bytes int
	// above has the directories that lead to the one being read, since a symbolic link may lead back to one.
	above []os.FileInfo
}

func readManifests(paths ...string) ([]*pb.ManifestFile, error) {
	var m manifestFiles
	for _, path := range paths {
		before, read := len(m.files), m.add
		if path == "" {
			return nil, badInputf("a file's name is empty")
		}
		if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
			read = func(path string) error { return m.addDirectory(path, info) }
		}
		if err := read(path); err != nil {
			return nil, err
		}
		if len(m.files) == before {
			return nil, badInputf("%s has no file that ends in %s, so nothing there was checked",
				path, strings.Join(manifestExtensions, ", "))
		}
	}
	return m.files, nil
}

func (m *manifestFiles) add(path string) error {
	content, err := readWithin(server.ManifestLimit, path)
	m.files = append(m.files, &pb.ManifestFile{Name: strings.ToValidUTF8(inputName(path), "\uFFFD"), Content: content})
	if m.bytes += len(content); m.bytes > maxAllManifests {
		return badInputf("the files are larger than %d MiB, the limit: check fewer at once", maxAllManifests>>20)
	}
	return err
}

func (m *manifestFiles) addDirectory(dir string, info os.FileInfo) error {
	if slices.ContainsFunc(m.above, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
		return nil
	}
	m.above = append(m.above, info)
	defer func() { m.above = m.above[:len(m.above)-1] }()
	entries, err := os.ReadDir(dir)
	if err != nil {
		return badInput(err)
	}
	for _, entry := range entries {
		if err := m.addEntry(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (m *manifestFiles) addEntry(path string) error {
	info, err := os.Stat(path)
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case filepath.Base(path) == ".git":
		return nil
	case err == nil && info.IsDir():
		return m.addDirectory(path, info)
	case err == nil && !info.Mode().IsRegular():
		return nil
	case slices.Contains(manifestExtensions, extension), filepath.Base(path) == "Kustomization":
		return m.add(path)
	case err != nil || slices.Contains(proseExtensions, extension):
		return nil
	}
	// Any other file may have any size, so only its start is searched.
	content, err := readFile(path, func(r io.Reader) ([]byte, error) {
		start, err := io.ReadAll(io.LimitReader(r, int64(server.ManifestLimit.Size)))
		if err != nil {
			return nil, badInput(err)
		}
		return start, nil
	})
	if isText := !slices.Contains(content, 0); isText && server.MentionsClusterDeployment(string(content)) {
		return badInputf("%s seems to have a ClusterDeployment, but is not named as YAML or JSON: "+
			"render or rename it, or name the files to check", path)
	}
	return err
}
