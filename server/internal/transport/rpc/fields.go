package rpc

import (
	"context"
	"encoding/base64"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
)

const (
	maxIDLength = 128
	// maxNameLength is for an id that Purser has put together, such as a campaign's, a dot and a cluster's name.
	maxNameLength   = 400
	maxReasonLength = 1024

	defaultPageSize = 100
	maxPageSize     = 1000
	// maxPageBytes keeps a page within a client's default message size.
	maxPageBytes = 3 << 20
)

var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func checkID(id string) error { return checkIDUpTo(id, maxIDLength) }

func checkName(id string) error { return checkIDUpTo(id, maxNameLength) }

func checkIDUpTo(id string, limit int) error {
	switch {
	case len(id) > limit:
		return apierr.InvalidField.Errorf("the id has %d bytes, and may have %d: shorten it", len(id), limit)
	case !idPattern.MatchString(id):
		return apierr.InvalidField.Errorf("the id %q must start with a letter or digit, and have only letters, digits, '.', '_' and '-'", id)
	}
	return nil
}

// keyLike matches a key that was pasted in: in PEM, or as a kubeconfig or AWS's tools hold it.
var keyLike = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY|PRIVATE\+KEY\+|client-key-data["']?\s*:\s*\S{40}|LS0tLS1CRUdJTiB(QUklWQVRF|SU0EgUFJJVkFURS|FQyBQUklWQVRF)|(?i:secret_?access_?key)["']?\s*[:=]\s*["']?[\w/+]{40}`)

// CheckReason refuses what the log must not keep.
func CheckReason(reason string) error {
	switch {
	case len(reason) > maxReasonLength:
		return apierr.InvalidField.Errorf("the reason has %d bytes, and may have %d: shorten it, or point to a ticket", len(reason), maxReasonLength)
	case keyLike.MatchString(reason):
		return apierr.InvalidField.Errorf("the reason seems to hold a private key, and the log keeps it for ever: leave the key out")
	}
	return nil
}

func (a *API) findCluster(ctx context.Context, name string) (*clusters.Cluster, error) {
	rights, incomplete := a.Rights(ctx), a.incomplete(ctx)
	switch cluster := a.Fleet.Cluster(name); {
	case cluster == nil || !rights.Sees.Cluster(cluster.Labels):
		return nil, rights.May.Conceal(a.unknownCluster(ctx, name, incomplete))
	case !rights.May.Cluster(cluster.Labels):
		return nil, auth.Forbid(rights.Actor, "no grant that allows this covers cluster %s", name)
	default:
		return cluster, nil
	}
}

func (a *API) unknownCluster(ctx context.Context, name, incomplete string) error {
	switch known := a.clusterNames(ctx); {
	case incomplete != "":
		return apierr.DiscoveryPending.Errorf("cluster %.128q is not among the known clusters [%s], and %s", name, listNames(known), incomplete)
	case len(known) > 0:
		return apierr.UnknownCluster.Errorf("there is no cluster %.128q: the clusters are %s", name, listNames(known))
	case !a.Rights(ctx).Sees.All():
		return apierr.UnknownCluster.Errorf("there is no cluster %.128q, and your grants cover none: see purser whoami", name)
	}
	return apierr.UnknownCluster.Errorf("there is no cluster %.128q: the server has none, so add one to its --config file", name)
}

func passes(filter, value string) bool { return filter == "" || filter == value }

// page collects one page of a list.
type page[M proto.Message] struct {
	items       []M
	size, bytes int
}

func newPage[M proto.Message](size int32) (*page[M], error) {
	switch {
	case size < 0:
		return nil, apierr.InvalidField.Errorf("page_size must not be negative")
	case size == 0:
		size = defaultPageSize
	}
	return &page[M]{size: min(int(size), maxPageSize)}, nil
}

// add returns false, and adds nothing, if the item belongs on the next page.
func (p *page[M]) add(item M) bool {
	p.bytes += proto.Size(item)
	if len(p.items) == p.size || len(p.items) > 0 && p.bytes > maxPageBytes {
		return false
	}
	p.items = append(p.items, item)
	return true
}

// pageToken hides the position at which a kind of list goes on.
func pageToken(list, position string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(list + ":" + position))
}

var errPageToken = apierr.InvalidField.Errorf("page_token is not one that this list returned: start again without it")

// pagePosition returns "" for the first page.
func pagePosition(list, token string) (string, error) {
	decoded, err := base64.RawURLEncoding.DecodeString(token)
	position, ok := strings.CutPrefix(string(decoded), list+":")
	if token != "" && (err != nil || !ok) {
		return "", errPageToken
	}
	return position, nil
}
