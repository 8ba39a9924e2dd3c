package rpc

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/class"
	pb "github.com/purser/purser/proto/purser/v1"
)

const credentialList = "credential"

// ListCredentials includes the classes that have left the config, since their credentials may still work.
func (s credentialService) ListCredentials(ctx context.Context,
	req *pb.ListCredentialsRequest) (*pb.ListCredentialsResponse, error) {
	page, from, err := newPage[*pb.Credential](credentialList, req)
	if err != nil {
		return nil, err
	}
	if name := req.GetCluster(); name != "" && !s.onceKnown(ctx, name) {
		if _, err := s.findCluster(ctx, name); err != nil {
			return nil, err
		}
	}
	rights := s.Rights(ctx)
	viewer := rights.May.BesidesMember()
	type entry struct {
		position string
		class    *pb.Class
		issued   *pb.Credential
	}
	var entries []entry
	for _, stream := range s.Projection.Names(class.Machine.Name()) {
		c, _ := s.Projection.Peek(stream).Snapshot.(*pb.Class)
		if !passes(req.GetCluster(), c.GetCluster()) || !s.coversClass(rights.May, c) {
			continue
		}
		all := s.coversClass(viewer, c)
		for _, issued := range class.Credentials(c, s.Now()) {
			position := c.GetId() + " " + issued.GetFingerprint()
			if position >= from && passes(req.GetUser(), issued.GetUser()) &&
				(all || issued.GetUser() == rights.Actor.GetName()) {
				entries = append(entries, entry{position, c, issued})
			}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.position, b.position) })
	for _, e := range entries {
		listed := proto.CloneOf(e.issued)
		if listed.Cluster, listed.SignerClass = e.class.GetCluster(), e.class.GetName(); !page.add(listed) {
			next := pageToken(credentialList, e.position)
			return &pb.ListCredentialsResponse{Credentials: page.items, NextPageToken: next}, nil
		}
	}
	return &pb.ListCredentialsResponse{Credentials: page.items}, nil
}
