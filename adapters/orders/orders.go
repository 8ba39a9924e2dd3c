// Package orders is the format of what Purser and its agents send each other through a cluster, and an agent's rules
// for taking an order. Orders and reports are signed notes (golang.org/x/mod/sumdb/note) with one message in base64.
package orders

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Key is where a ConfigMap holds the order.
const Key = "purser-order"

// The first lines keep a signature for one purpose from serving another.
const (
	orderHeader  = "purser order v1\n"
	reportHeader = "purser agent report v1\n"
)

// ErrOtherKey says that none of the expected keys has signed a text.
var ErrOtherKey = errors.New("it is signed by another key")

var errUnreadable = errors.New("it is unsigned or damaged")

func encode(header string, m proto.Message) string {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m) // its strings are valid UTF-8
	return header + base64.StdEncoding.EncodeToString(data) + "\n"
}

// decode reads a text, whether or not it is signed.
func decode(header, text string, m proto.Message) error {
	body, ok := strings.CutPrefix(text, header)
	line, _, _ := strings.Cut(body, "\n")
	data, err := base64.StdEncoding.DecodeString(line)
	if !ok || err != nil || proto.Unmarshal(data, m) != nil {
		return errUnreadable
	}
	return nil
}

// verified has the digests of texts with the keys that have signed them, since each snapshot has the same few again.
var verified, _ = lru.New[[2][sha256.Size]byte, struct{}](1024)

// verify checks that the key has signed the text.
func verify(text, key string) error {
	digests := [2][sha256.Size]byte{sha256.Sum256([]byte(text)), sha256.Sum256([]byte(key))}
	if _, known := verified.Get(digests); known {
		return nil
	}
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return errUnreadable
	}
	switch _, err := note.Open([]byte(text), note.VerifierList(verifier)); {
	case errors.As(err, new(*note.UnverifiedNoteError)):
		return ErrOtherKey
	case err != nil:
		return errUnreadable
	}
	verified.Add(digests, struct{}{})
	return nil
}

// Text returns what is to be signed for an order.
func Text(order *pb.Order) string { return encode(orderHeader, order) }

// Open returns an order that the key it names has signed. Whether to trust that key is up to the caller.
func Open(signed string) (*pb.Order, error) {
	order := &pb.Order{}
	if decode(orderHeader, signed, order) != nil || verify(signed, order.GetKey()) != nil {
		return nil, errUnreadable
	}
	return order, nil
}

// File returns an order as a person hands it to an agent: with the certificates that the agent may lack.
func File(signed string, cas trust.Certs) string { return signed + pki.EncodeCerts(cas) }

// SplitFile undoes File, also after an editor or a terminal has changed the line ends or padded the lines.
func SplitFile(text string) (signed string, cas trust.Certs) {
	var trimmed strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	cas, _ = pki.ParseBundle(trimmed.String())
	signed, _, _ = strings.Cut(trimmed.String(), "-----BEGIN")
	return strings.TrimSpace(signed) + "\n", cas
}
