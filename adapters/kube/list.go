package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"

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
func decodeList[T any](body io.Reader, visit func(*T)) (meta metav1.ListMeta, err error) {
	decoder := json.NewDecoder(body)
	err = eachIn(decoder, '{', func() error {
		switch key, err := decoder.Token(); {
		case err != nil:
			return err
		case key == "metadata":
			return decoder.Decode(&meta)
		case key != "items":
			return decoder.Decode(new(json.RawMessage))
		}
		return eachIn(decoder, '[', func() error {
			item := new(T)
			err := decoder.Decode(item)
			if err == nil {
				visit(item)
			}
			return err
		})
	})
	return meta, err
}

// eachIn calls read for each member of the JSON object or array that comes next, which may be null.
func eachIn(decoder *json.Decoder, opening json.Delim, read func() error) error {
	switch token, err := decoder.Token(); {
	case err != nil || token == nil:
		return err
	case token != opening:
		return errors.New("the answer is not a Kubernetes list")
	}
	for decoder.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := decoder.Token() // fails if the answer was cut short
	return err
}
