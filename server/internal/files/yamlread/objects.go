package yamlread

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/purser/purser/adapters/yamltree"
)

// What is kept of an object takes kilobytes, however small it is. An export of 19,000 accounts still fits.
const freeObjects, bytesPerObject = 5000, 320

// CheckCount refuses the object that is one too many to keep of files of so many bytes.
func (v Value) CheckCount(objects, size int) error {
	if most := freeObjects + size/bytesPerObject; objects > most {
		return v.Errorf("there are more than %d such objects, the limit for this size (%d, and one for each %d bytes): "+
			"give fewer at once", most, freeObjects, bytesPerObject)
	}
	return nil
}

// Objects reads each Kubernetes object of a file, whether or not it is in a List, and counts the Lists.
// kind is "" for a value that has no kind or is not a mapping. Errors include the object's name.
func Objects(name string, data []byte, read func(kind string, object Value) error) (lists int, err error) {
	const maxDepth = 4
	// The items of a typed List need not name their kind.
	var object func(implied string, depth int) Reader
	object = func(implied string, depth int) Reader {
		return func(v Value) error {
			switch {
			case depth > maxDepth:
				return v.Errorf("lists are nested too deeply")
			case v.IsList():
				lists++
				return v.List(object(implied, depth+1))
			case !v.IsMapping():
				return read("", v)
			}
			if err := v.entries(func(_, _ yamltree.Node) error { return nil }); err != nil {
				return err
			}
			kind, items := cmp.Or(v.Field("kind").String(), implied), v.Field("items")
			if name := v.Field("metadata", "name").String(); name != "" {
				v.object, v.path = fmt.Sprintf("%.60s %.253q", cmp.Or(kind, "object"), name), "" // errors now start here
			}
			item, isList := strings.CutSuffix(kind, "List")
			// A kind such as AllowList may be an object, with items of its own.
			if !isList || item != "" && !items.IsList() {
				return read(kind, v)
			}
			if lists++; !items.Given() {
				return v.Mapping(Keys{"apiVersion": Skip, "kind": Skip, "metadata": Skip, "items": Skip})
			}
			return items.List(object(item, depth+1))
		}
	}
	err = Documents(name, data, object("", 0))
	return lists, err
}
