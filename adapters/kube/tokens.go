package kube

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReviewToken returns a token's user, or nil if it is not valid. With audiences, it must be for one of them.
func (c *Client) ReviewToken(ctx context.Context, token string, audiences []string) (*authenticationv1.UserInfo, error) {
	review, err := call(ctx, c.config.Host, func(ctx context.Context) (*authenticationv1.TokenReview, error) {
		spec := authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences}
		return c.authentication.TokenReviews().Create(ctx, &authenticationv1.TokenReview{Spec: spec}, metav1.CreateOptions{})
	})
	if err != nil || !review.Status.Authenticated {
		return nil, c.advise(err, "the ClusterRole system:auth-delegator")
	}
	// An authenticator that knows no audiences answers with none of them.
	if len(audiences) > 0 && !slices.ContainsFunc(review.Status.Audiences, func(a string) bool { return slices.Contains(audiences, a) }) {
		return nil, nil
	}
	return &review.Status.User, nil
}
