package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	defaultRequestsPerSecond = 500
	defaultOpenStreams       = 128
	maxLimit                 = 1_000_000
	// These two keep a change of all grants within one record.
	maxGrants     = 2000
	maxGrantBytes = 1 << 20
	maxUserLength = 512
)

// GRPC is the grpc section.
type GRPC struct {
	Listener
	// TokenReview is nil if a cluster's tokens are not accepted, and OIDC if ID tokens are not.
	TokenReview                    *TokenReview
	OIDC                           *OIDC
	RequestsPerSecond, OpenStreams int
}

// TokenReview names the cluster whose tokens are accepted.
type TokenReview struct {
	Kubeconfig File
	Audiences  []string
}

func (p *parser) grpc(v yamlread.Value) error {
	g := &GRPC{RequestsPerSecond: defaultRequestsPerSecond, OpenStreams: defaultOpenStreams}
	p.config.GRPC = g
	known := p.listenerKeys(&g.Listener)
	known["requestsPerSecond"] = yamlread.Integer(&g.RequestsPerSecond, 1, maxLimit)
	known["openStreams"] = yamlread.Integer(&g.OpenStreams, 1, maxLimit)
	known["oidc"] = p.oidc
	known["tokenReview"] = func(v yamlread.Value) error {
		t := &TokenReview{Kubeconfig: File{at: v}}
		g.TokenReview = t
		return v.Mapping(yamlread.Keys{"kubeconfig": p.path(&t.Kubeconfig), "audiences": set(&t.Audiences, checkHolder)})
	}
	switch err := v.Mapping(known); {
	case err != nil:
		return err
	case g.Address == "" || g.CertFile.Path == "" || g.KeyFile.Path == "":
		return v.Errorf("address, certFile and keyFile are required: there is no mode without TLS")
	case g.ClientCAFile.Path == "" && g.TokenReview == nil && g.OIDC == nil:
		return v.Errorf("oidc, clientCAFile or tokenReview is required: there is no anonymous mode")
	}
	return nil
}

func (p *parser) metrics(v yamlread.Value) error {
	err := v.Mapping(yamlread.Keys{"address": yamlread.Text(&p.config.MetricsAddress, checkAddress)})
	if err == nil && p.config.MetricsAddress == "" {
		return v.Errorf("address is required, such as 127.0.0.1:9090")
	}
	return err
}

// set reads a list of strings, sorted and without duplicates.
func set(into *[]string, check func(string) string) yamlread.Reader {
	return func(v yamlread.Value) error {
		err := yamlread.Texts(into, check)(v)
		slices.Sort(*into)
		*into = slices.Compact(*into)
		return err
	}
}

func checkHolder(s string) string {
	switch {
	case s == "" || len(s) > maxUserLength || s != strings.TrimSpace(s) || strings.ContainsFunc(s, unicode.IsControl):
		return fmt.Sprintf("must be a name of 1 to %d bytes, with no space at either end and no control character",
			maxUserLength)
	case strings.Contains(s, "*"):
		return "there are no patterns: give each name in full, or name a group"
	}
	return ""
}

const noClusterSelector = "it is empty: name a label, or leave the key out to cover all"

func (p *parser) grant(v yamlread.Value) error {
	g := &pb.Grant{}
	var maxTTL time.Duration
	known := memberKeys(g, &maxTTL)
	maps.Copy(known, yamlread.Keys{
		"role":            yamlread.Text(&g.Role, yamlread.OneOf(auth.Roles...)),
		"users":           set(&g.Users, checkHolder),
		"groups":          set(&g.Groups, checkHolder),
		"clusterSelector": yamlread.Text(&g.ClusterSelector, selecting(noClusterSelector)),
		"pools":           set(&g.Pools, checkPoolName),
		"namespaces":      set(&g.Namespaces, checkLabelName),
	})
	err := v.Mapping(known)
	if err == nil && g.GetRole() != "" {
		err = finishMember(v, g, maxTTL)
	}
	if err == nil {
		// A template whose value is missing must not widen a grant.
		err = refuseNull(v, "clusterSelector", noClusterSelector)
	}
	claimant := g.GetRole() == auth.Claimant
	switch p.grantBytes += proto.Size(g); {
	case err != nil:
		return err
	case g.GetRole() == "":
		return v.Errorf("role is required: %s", strings.Join(auth.Roles, ", "))
	case len(g.GetUsers())+len(g.GetGroups()) == 0:
		return v.Errorf("users or groups is required")
	case claimant && (len(g.GetPools()) == 0 || len(g.GetNamespaces()) == 0):
		return v.Errorf("a claimant needs pools and namespaces: " +
			"it may claim only from those pools, into Secrets of those namespaces")
	case claimant && g.GetClusterSelector() != "":
		return v.Errorf("a claimant has no clusters: take clusterSelector out")
	case !claimant && (v.Field("pools").Given() || v.Field("namespaces").Given()):
		return v.Errorf("pools and namespaces limit only a claimant: take them out")
	case len(p.config.Access) == maxGrants || p.grantBytes > maxGrantBytes:
		return v.Errorf("there may be %d grants, of %d MiB together: use groups, not users", maxGrants, maxGrantBytes>>20)
	}
	if !slices.ContainsFunc(p.config.Access, func(other *pb.Grant) bool { return proto.Equal(g, other) }) {
		p.config.Access = append(p.config.Access, g)
	}
	return nil
}
