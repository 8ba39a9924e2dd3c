package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// streamList sends a list request, and decodes the response with decodeList.
func streamList[T any](ctx context.Context, request *rest.Request, visit func(*T)) (metav1.ListMeta, error) {
	body, err := request.Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer func() { _ = body.Close() }()
	return decodeList(body, visit)
}

// decodeList visits each item of a JSON list as it arrives, and keeps none.
func decodeList[T any](body io.Reader, visit func(*T)) (metav1.ListMeta, error) {
	type visited struct{}
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []visited       `json:"items"`
	}
	visitItem := jsonv2.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *visited) error {
		item := new(T)
		raw, err := decoder.ReadValue()
		if err = cmp.Or(err, json.Unmarshal(raw, item)); err == nil {
			visit(item)
		}
		return err
	})
	err := jsonv2.UnmarshalRead(body, &list, jsonv2.WithUnmarshalers(visitItem), jsontext.AllowInvalidUTF8(true))
	return list.Metadata, err
}
