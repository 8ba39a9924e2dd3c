package kube

import (
	"context"

	authnv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// ReviewToken returns a token's user, or nil if the token is invalid or matches none of the given audiences.
func (c *Client) ReviewToken(ctx context.Context, token string, audiences []string) (*authnv1.UserInfo, error) {
	review, err := call(ctx, c.config.Host, func(ctx context.Context) (*authnv1.TokenReview, error) {
		spec := authnv1.TokenReviewSpec{Token: token, Audiences: audiences}
		return c.authentication.TokenReviews().Create(ctx, &authnv1.TokenReview{Spec: spec}, metav1.CreateOptions{})
	})
	if err != nil || !review.Status.Authenticated {
		return nil, c.advise(err, "the ClusterRole system:auth-delegator")
	}
	// An authenticator that does not support audiences returns none of them.
	if len(audiences) > 0 && !sets.New(audiences...).HasAny(review.Status.Audiences...) {
		return nil, nil
	}
	return &review.Status.User, nil
}
