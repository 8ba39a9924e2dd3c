package authz

import (
	"fmt"
	"strings"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// maxLiterals leaves room for one more name within the 100,000 characters that an expression may have.
const maxLiterals = 80_000

// Expressions returns CEL that matches the denied identities, and trust.Canary. A list of constants compiles to a set,
// so a request costs the same however many there are.
func Expressions(denials []*pb.Denial) (expressions []string) {
	lists, size := map[pb.BlockTarget_Kind][]string{}, 0
	for _, d := range append([]*pb.Denial{{Target: trust.Canary}}, denials...) {
		if size > maxLiterals {
			expressions, lists, size = append(expressions, expression(lists)), map[pb.BlockTarget_Kind][]string{}, 0
		}
		if t := d.GetTarget(); !d.GetAnnounced() && matched(t) != "" {
			literal := quote(matched(t))
			lists[t.GetKind()], size = append(lists[t.GetKind()], literal), size+len(literal)+len(", ")
		}
	}
	if size == 0 {
		return expressions
	}
	return append(expressions, expression(lists))
}

// matched returns the signed value that a target is known by, or "" for one that this agent cannot deny.
func matched(t *pb.BlockTarget) string {
	const maxName = 2048
	switch {
	case len(t.GetUser())+len(t.GetId()) > maxName:
	case t.GetKind() == pb.BlockTarget_KIND_USER:
		return t.GetUser()
	case t.GetKind() == pb.BlockTarget_KIND_CREDENTIAL:
		return trust.CredentialGroup + t.GetId()
	case t.GetKind() == pb.BlockTarget_KIND_TOKEN:
		return trust.JTIPrefix + t.GetId()
	}
	return ""
}

func expression(lists map[pb.BlockTarget_Kind][]string) string {
	var clauses []string
	add := func(kind pb.BlockTarget_Kind, format string) {
		if len(lists[kind]) > 0 {
			clauses = append(clauses, fmt.Sprintf(format, strings.Join(lists[kind], ", ")))
		}
	}
	add(pb.BlockTarget_KIND_USER, "request.user in [%s]")
	add(pb.BlockTarget_KIND_CREDENTIAL, "request.groups.exists(g, g in [%s])")
	// Without the ?, a user who has no such key would be an error, and so be denied.
	add(pb.BlockTarget_KIND_TOKEN, "request.extra[?'"+trust.CredentialIDKey+"'].orValue([]).exists(i, i in [%s])")
	return strings.Join(clauses, " || ")
}

// quote escapes all but a few harmless characters.
func quote(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', strings.ContainsRune(":@._=/-", r):
			b.WriteRune(r)
		case r <= 0xFFFF:
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			fmt.Fprintf(&b, `\U%08x`, r)
		}
	}
	return "'" + b.String() + "'"
}
