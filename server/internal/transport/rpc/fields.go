package rpc

import (
	"cmp"
	"context"
	"encoding/base64"
	"regexp"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/words"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
)

const (
	maxIDLength = 128
	// maxNameLength is for an id that Purser composes, such as CAMPAIGN.CLUSTER.
	maxNameLength   = 400
	maxReasonLength = 1024

	defaultPageSize = 100
	maxPageSize     = 1000
	// maxPageBytes keeps a page within a client's default message size.
	maxPageBytes = 3 << 20
)

func invalidf(format string, args ...any) error { return apierr.InvalidField.Errorf(format, args...) }

var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func checkID(id string) error { return checkIDUpTo(id, maxIDLength) }

func checkName(id string) error { return checkIDUpTo(id, maxNameLength) }

func checkIDUpTo(id string, limit int) error {
	switch {
	case len(id) > limit:
		return invalidf("the id has %d bytes, and may have %d: shorten it", len(id), limit)
	case !idPattern.MatchString(id):
		return invalidf("the id %q must start with a letter or digit, and have only letters, digits, '.', '_' and '-'", id)
	}
	return nil
}

// keyLike matches a token or a key that was pasted in: in PEM, or as a kubeconfig or AWS's tools hold it.
var keyLike = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY|PRIVATE\+KEY\+|client-key-data["']?\s*:\s*\S{40}|` +
	`LS0tLS1CRUdJTiB(QUklWQVRF|SU0EgUFJJVkFURS|FQyBQUklWQVRF)|` +
	`eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10}|(?i:secret_?access_?key)["']?\s*[:=]\s*["']?[\w/+]{40}`)

// loggable reports whether a caller's text is fit for the log: not blank, short, and with no control character or key.
func loggable(text string, maxLength int) bool {
	return strings.TrimSpace(text) != "" && len(text) <= maxLength &&
		!strings.ContainsFunc(text, unicode.IsControl) && !keyLike.MatchString(text)
}

// CheckReason refuses what the log must not keep.
func CheckReason(reason string) error {
	switch {
	case len(reason) > maxReasonLength:
		return invalidf("the reason has %d bytes, and may have %d: shorten it, or point to a ticket",
			len(reason), maxReasonLength)
	case keyLike.MatchString(reason):
		return invalidf("the reason seems to hold a private key or a token, and the log keeps it for ever: leave it out")
	}
	return nil
}

func (a *API) findCluster(ctx context.Context, name string) (*clusters.Cluster, error) {
	incomplete, cluster := a.incomplete(ctx), a.Fleet.Cluster(name)
	covered := func(reach auth.Reach) bool { return cluster != nil && reach.Cluster(cluster.Labels) }
	missing := func() error { return a.unknownCluster(ctx, name, incomplete) }
	if err := a.Admit(ctx, "cluster "+name, covered, missing); err != nil {
		return nil, err
	}
	return cluster, nil
}

// listNames lists clusters or classes, or the first of very many.
func listNames(names []string) string {
	const shown = 30
	list := words.List(names, shown, ", ", func(name string) string { return name })
	if len(names) > shown {
		list += " (see purser class list)"
	}
	return list
}

func (a *API) unknownCluster(ctx context.Context, name, incomplete string) error {
	switch known := a.clusterNames(ctx); {
	case incomplete != "":
		return apierr.DiscoveryPending.Errorf("cluster %.128q is not among the known clusters [%s], and %s",
			name, listNames(known), incomplete)
	case len(known) > 0:
		return apierr.UnknownCluster.Errorf("there is no cluster %.128q: the clusters are %s", name, listNames(known))
	case !a.Rights(ctx).Sees.All():
		return apierr.UnknownCluster.Errorf("there is no cluster %.128q, and your grants cover none: see purser whoami", name)
	}
	return apierr.UnknownCluster.Errorf("there is no cluster %.128q: the server has none, so add one to its --config file",
		name)
}

func passes(filter, value string) bool { return filter == "" || filter == value }

// page collects one page of a list.
type page[M proto.Message] struct {
	items       []M
	size, bytes int
}

type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

// newPage returns an empty page of the named list, and the position in the request's token: "" for the first page.
func newPage[M proto.Message](list string, req pageRequest) (*page[M], string, error) {
	decoded, err := base64.RawURLEncoding.DecodeString(req.GetPageToken())
	position, ok := strings.CutPrefix(string(decoded), list+":")
	switch {
	case req.GetPageSize() < 0:
		return nil, "", invalidf("page_size must not be negative")
	case req.GetPageToken() != "" && (err != nil || !ok):
		return nil, "", errPageToken
	}
	return &page[M]{size: min(cmp.Or(int(req.GetPageSize()), defaultPageSize), maxPageSize)}, position, nil
}

func (p *page[M]) full() bool { return len(p.items) == p.size }

// add returns false, and adds nothing, if the item belongs on the next page.
func (p *page[M]) add(item M) bool {
	p.bytes += proto.Size(item)
	if p.full() || len(p.items) > 0 && p.bytes > maxPageBytes {
		return false
	}
	p.items = append(p.items, item)
	return true
}

// pageToken encodes the position at which the named list continues.
func pageToken(list, position string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(list + ":" + position))
}

var errPageToken = invalidf("page_token is not one that this list returned: start again without it")
