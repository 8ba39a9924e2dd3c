package admission

import (
	"embed"
	"strings"
	"sync"
)

// Each line of these files is a path that Hive knows, its type, and whether Hive
// holds it as a pointer, in which case absent differs from empty.
//
//go:embed shapes
var shapeFiles embed.FS

type kind string

const (
	kindStruct   kind = "struct"
	kindMap      kind = "map"
	kindSlice    kind = "slice"
	kindString   kind = "string"
	kindBool     kind = "bool"
	kindInt32    kind = "int32"
	kindInt64    kind = "int64"
	kindDuration kind = "duration"
	kindTime     kind = "time"
	kindQuantity kind = "quantity"
)

// shape is the type of one path.
type shape struct {
	name, path string
	kind       kind
	pointer    bool
	// A struct has fields, and a slice or a map has an item.
	fields []*shape
	byName map[string]*shape
	item   *shape
}

func shapeOf(files ...string) func() *shape {
	return sync.OnceValue(func() *shape { return loadShape(files...) })
}

func loadShape(files ...string) *shape {
	shapes := map[string]*shape{"": {kind: kindStruct, byName: map[string]*shape{}}}
	for _, file := range files {
		text, err := shapeFiles.ReadFile("shapes/" + file + ".tsv")
		if err != nil {
			panic(err)
		}
		for line := range strings.Lines(string(text)) {
			columns := strings.Fields(line)
			path := columns[0]
			s := &shape{path: path, kind: kind(columns[1]), pointer: columns[2] == "pointer", byName: map[string]*shape{}}
			if shapes[path] = s; strings.HasSuffix(path, "[]") || strings.HasSuffix(path, "{}") {
				shapes[path[:len(path)-2]].item = s
				continue
			}
			dot := strings.LastIndex(path, ".")
			parent := shapes[path[:max(dot, 0)]]
			s.name = path[dot+1:]
			parent.fields, parent.byName[s.name] = append(parent.fields, s), s
		}
	}
	return shapes[""]
}
