package kubeconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/versioning"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/tools/clientcmd/api/latest"

	"github.com/purser/purser/adapters/yamltree"
)

var (
	kind       = schema.GroupVersionKind{Version: latest.Version, Kind: "Config"}
	serializer = json.NewSerializerWithOptions(json.DefaultMetaFactory, latest.Scheme, latest.Scheme,
		json.SerializerOptions{})
	jsonCodec = versioning.NewDefaultingCodecForScheme(latest.Scheme, serializer, serializer, kind.GroupVersion(),
		runtime.InternalGroupVersioner)
	// An extension keeps its JSON as it is written.
	asClientGo = []jsontext.Options{
		jsontext.AllowInvalidUTF8(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true),
	}
	errFirstIsRead = errors.New("only the first document counts")
)

// Parse is clientcmd.Load within the limits. It turns YAML into JSON itself, since client-go takes 400 bytes a node.
func Parse(data []byte) (*api.Config, error) {
	var out bytes.Buffer
	parser := yamltree.Parser{CostlyItems: true} // a user takes two kilobytes, however small it is
	err := parser.Parse(data, func(document yamltree.Node) error {
		return cmp.Or(writeJSON(jsontext.NewEncoder(&out, asClientGo...), document), errFirstIsRead)
	})
	if err == nil {
		return api.NewConfig(), nil
	} else if !errors.Is(err, errFirstIsRead) {
		return nil, err
	}
	file := api.NewConfig()
	_, _, err = jsonCodec.Decode(out.Bytes(), &kind, file)
	return file, err
}

func writeJSON(out *jsontext.Encoder, n yamltree.Node) (err error) {
	switch n.Kind() {
	case yaml.MappingNode:
		values := map[string]yamltree.Node{}
		err = cmp.Or(collect(values, n), out.WriteToken(jsontext.BeginObject))
		for _, key := range slices.Sorted(maps.Keys(values)) {
			err = cmp.Or(err, out.WriteToken(jsontext.String(key)), writeJSON(out, values[key]))
		}
		return cmp.Or(err, out.WriteToken(jsontext.EndObject))
	case yaml.SequenceNode:
		err = out.WriteToken(jsontext.BeginArray)
		for _, item := range n.Items() {
			err = cmp.Or(err, writeJSON(out, item))
		}
		return cmp.Or(err, out.WriteToken(jsontext.EndArray))
	default:
		return out.WriteToken(n.JSONScalar())
	}
}

// collect lets a later key replace an earlier one, as kubectl does with concatenated files.
func collect(values map[string]yamltree.Node, mapping yamltree.Node) (err error) {
	if mapping.Kind() != yaml.MappingNode {
		return fmt.Errorf("line %d: only mappings can be merged", mapping.Line())
	}
	for key, value := range mapping.Pairs() {
		switch name, ok := key.JSONKey(); {
		case !ok:
			return fmt.Errorf("line %d: a key must be a single value", key.Line())
		case key.Tag() != "!!merge":
			values[name] = value
		case value.Kind() != yaml.SequenceNode:
			err = cmp.Or(err, collect(values, value))
		default:
			var merged []yamltree.Node
			for _, item := range value.Items() {
				merged = append(merged, item)
			}
			for _, item := range slices.Backward(merged) {
				err = cmp.Or(err, collect(values, item))
			}
		}
	}
	return err
}
