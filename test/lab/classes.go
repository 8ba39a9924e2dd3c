package lab

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/purser/purser/proto/purser/v1"
)

// classes asks the server itself, since a command that is started again and again takes a core from the servers.
func (s *Site) classes(ctx context.Context, cluster string) (*pb.ListClassesResponse, error) {
	conn, err := grpc.NewClient(s.Address(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return pb.NewClassServiceClient(conn).ListClasses(ctx, &pb.ListClassesRequest{Cluster: cluster})
}

// AwaitTrusted waits until a cluster has classes, and all replicas accept each.
func (s *Site) AwaitTrusted(ctx context.Context, cluster string) error {
	return s.Server.Until(ctx, func() error {
		list, err := s.classes(ctx, cluster)
		if err == nil && len(list.GetClasses()) == 0 {
			return fmt.Errorf("cluster %s has no class", cluster)
		}
		for _, c := range list.GetClasses() {
			if c.GetState() != "Trusted" {
				return fmt.Errorf("class %s is %s", c.GetId(), c.GetState())
			}
		}
		return err
	})
}
