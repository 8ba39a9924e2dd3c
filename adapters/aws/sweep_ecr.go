package aws

import (
	"github.com/aws/aws-sdk-go-v2/service/ecr"

	pb "github.com/purser/purser/proto/purser/v1"
)

var repositories = sweeper{
	Kind: regional("ecr-repository", "ecr"), arns: "repository",
	list: func(b *batch, in *place) {
		for _, page := range list(b, ecr.NewDescribeRepositoriesPaginator(ecr.NewFromConfig(in.config), nil)) {
			for _, repository := range page.Repositories {
				in.add(repository.RepositoryName, nil, repository.CreatedAt)
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		send(b, ecr.NewFromConfig(in.config).DeleteRepository, &ecr.DeleteRepositoryInput{RepositoryName: &r.Id, Force: true})
	},
}
