package console

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// callTimeout is for all the calls of one page.
	callTimeout = 30 * time.Second
	// maxFormSize has room for the certificates of the largest incident.
	maxFormSize = 8 << 20
	rowsPerPage = 100
	maxPageSize = 1000
)

type api struct {
	access      pb.AccessServiceClient
	accounts    pb.AccountServiceClient
	approvals   pb.ApprovalServiceClient
	audit       pb.AuditServiceClient
	blocks      pb.BlockServiceClient
	campaigns   pb.CampaignServiceClient
	claims      pb.ClaimServiceClient
	classes     pb.ClassServiceClient
	clusters    pb.ClusterServiceClient
	credentials pb.CredentialServiceClient
	history     pb.HistoryServiceClient
	incidents   pb.IncidentServiceClient
	pools       pb.PoolServiceClient
	revocations pb.RevocationServiceClient
	rotations   pb.RotationServiceClient
}

func newAPI(conn grpc.ClientConnInterface) api {
	return api{
		access: pb.NewAccessServiceClient(conn), accounts: pb.NewAccountServiceClient(conn),
		approvals: pb.NewApprovalServiceClient(conn), audit: pb.NewAuditServiceClient(conn),
		blocks: pb.NewBlockServiceClient(conn), campaigns: pb.NewCampaignServiceClient(conn),
		claims: pb.NewClaimServiceClient(conn), classes: pb.NewClassServiceClient(conn),
		clusters: pb.NewClusterServiceClient(conn), credentials: pb.NewCredentialServiceClient(conn),
		history: pb.NewHistoryServiceClient(conn), incidents: pb.NewIncidentServiceClient(conn),
		pools: pb.NewPoolServiceClient(conn), revocations: pb.NewRevocationServiceClient(conn),
		rotations: pb.NewRotationServiceClient(conn),
	}
}

// visit is one request for a page.
type visit struct {
	api
	ctx      context.Context
	request  *http.Request
	identity *pb.Identity
}

// id returns the id in the page's path.
func (v *visit) id() string { return v.request.PathValue("id") }

// value returns a parameter of the URL or of the form.
func (v *visit) value(name string) string { return v.request.Form.Get(name) }

// withValue returns this page's address with one parameter changed.
func (v *visit) withValue(name, value string) string {
	query := v.request.URL.Query()
	query.Set(name, value)
	return v.request.URL.EscapedPath() + "?" + query.Encode()
}

// The roles that decide which buttons a page has. Only the server decides what a visitor may do.
const (
	viewer   = "viewer"
	auditor  = "auditor"
	operator = "operator"
	claimant = "claimant"
	member   = "member"
	admin    = "admin"
)

// has reports whether the visitor is an admin, or has one of the roles, anywhere.
func (v *visit) has(roles ...string) bool {
	return slices.ContainsFunc(v.identity.GetGrants(), func(g *pb.Grant) bool {
		return g.GetRole() == admin || slices.Contains(roles, g.GetRole())
	})
}

func (v *visit) seesClusters() bool { return v.has(viewer, auditor, operator) }

// seesAccounts is false for a grant with a selector, which covers only clusters.
func (v *visit) seesAccounts() bool {
	return slices.ContainsFunc(v.identity.GetGrants(), func(g *pb.Grant) bool {
		return g.GetClusterSelector() == "" && slices.Contains([]string{viewer, auditor, operator, admin}, g.GetRole())
	})
}

// hasClaims reports whether the visitor can make claims. An admin with a selector cannot.
func (v *visit) hasClaims() bool {
	return slices.ContainsFunc(v.identity.GetGrants(), func(g *pb.Grant) bool {
		return g.GetRole() == claimant || g.GetRole() == admin && g.GetClusterSelector() == ""
	})
}

type pagedResponse interface{ GetNextPageToken() string }

// listAll calls a list method until its last page. token is the request's page_token.
func listAll[Q, M proto.Message, R pagedResponse](v *visit,
	list func(context.Context, Q, ...grpc.CallOption) (R, error),
	request Q, token *string, items func(R) []M) (all []M, _ error) {
	for {
		response, err := list(v.ctx, request)
		if err != nil {
			return nil, err
		}
		if all, *token = append(all, items(response)...), response.GetNextPageToken(); *token == "" {
			return all, nil
		}
	}
}

// receive calls each with every message of a stream, until its end.
func receive[M any](stream grpc.ServerStreamingClient[M], each func(*M) error) error {
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = each(message)
		}
		if err != nil {
			return err
		}
	}
}

// records returns all records of a stream, oldest first.
func (v *visit) records(stream string) (records []*pb.Record, err error) {
	reading, err := v.history.ReadHistory(v.ctx, &pb.ReadHistoryRequest{Stream: stream})
	if err == nil {
		err = receive(reading, func(r *pb.Record) error { records = append(records, r); return nil })
	}
	return records, err
}

// address returns a path with a query, from names and values in turn. Empty values are left out.
func address(path string, namesAndValues ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(namesAndValues, 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// commandLine returns a purser command. Of the flags, given as names and values in turn, empty ones are left out.
func commandLine(command string, flagsAndValues ...string) string {
	line := "purser " + command
	for pair := range slices.Chunk(flagsAndValues, 2) {
		if pair[1] != "" {
			line += " --" + pair[0] + " " + words.Quote(pair[1])
		}
	}
	return line
}

// requireRole is for a page that makes no call which the server could deny.
func (v *visit) requireRole(role string) error {
	if v.has(role) {
		return nil
	}
	return status.Errorf(codes.PermissionDenied, "this needs the role %s", role)
}
