package aws

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"unicode"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (m *member) s3(region string) *s3.Client {
	return s3.NewFromConfig(m.in(region), func(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil })
}

func (m *member) buckets(ctx context.Context) (found account.Resources, err error) {
	// S3 names each bucket's region only if it is asked for pages.
	listed, err := all(ctx, s3.NewListBucketsPaginator(m.s3(m.config.Region), &s3.ListBucketsInput{}, func(o *s3.ListBucketsPaginatorOptions) { o.Limit = 1000 }),
		func(page *s3.ListBucketsOutput) []types.Bucket { return page.Buckets })
	for _, b := range listed {
		found = append(found, &pb.AwsResource{Kind: account.KindBucket, Id: sdk.ToString(b.Name), Region: sdk.ToString(b.BucketRegion)})
	}
	return found, err
}

// bucket names its owner in each call, since bucket names are global.
type bucket struct {
	client      *s3.Client
	name, owner *string
}

func (m *member) removeBucket(ctx context.Context, r *pb.AwsResource) error {
	b := bucket{client: m.s3(cmp.Or(r.GetRegion(), m.config.Region)), name: &r.Id, owner: &m.id}
	return inTurn(func() error {
		// The tenant's policy may deny the rest. If it denies this too, the rest will tell.
		return ignore(errOf(b.client.DeleteBucketPolicy(ctx, &s3.DeleteBucketPolicyInput{Bucket: b.name, ExpectedBucketOwner: b.owner})), "AccessDenied", "NoSuchBucketPolicy")
	}, func() error {
		return b.empty(ctx)
	}, func() error {
		return errOf(b.client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: b.name, ExpectedBucketOwner: b.owner}))
	})
}

// empty holds one page at a time. After it has deleted one, it lists from the start again.
func (b bucket) empty(ctx context.Context) error {
	first := s3.ListObjectVersionsInput{Bucket: b.name, ExpectedBucketOwner: b.owner, EncodingType: types.EncodingTypeUrl}
	for input := first; ; {
		page, err := b.client.ListObjectVersions(ctx, &input)
		if err != nil {
			return err
		}
		decode := func(key *string) *string {
			if decoded, err := url.QueryUnescape(sdk.ToString(key)); err == nil && page.EncodingType == types.EncodingTypeUrl {
				return &decoded
			}
			return key
		}
		var objects []types.ObjectIdentifier
		for _, v := range page.Versions {
			objects = append(objects, types.ObjectIdentifier{Key: decode(v.Key), VersionId: v.VersionId})
		}
		for _, v := range page.DeleteMarkers {
			objects = append(objects, types.ObjectIdentifier{Key: decode(v.Key), VersionId: v.VersionId})
		}
		switch {
		case len(objects) > 0:
			input, err = first, b.delete(ctx, objects)
		case sdk.ToBool(page.IsTruncated):
			input.KeyMarker, input.VersionIdMarker = decode(page.NextKeyMarker), page.NextVersionIdMarker
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (b bucket) delete(ctx context.Context, objects []types.ObjectIdentifier) error {
	const atOnce = 1000
	var batch []types.ObjectIdentifier
	for _, o := range objects {
		if !strings.ContainsFunc(sdk.ToString(o.Key), unicode.IsControl) {
			batch = append(batch, o)
			continue
		}
		// XML cannot carry this key.
		if _, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, ExpectedBucketOwner: b.owner, Key: o.Key, VersionId: o.VersionId}); err != nil {
			return err
		}
	}
	if len(batch) == 0 {
		return nil
	}
	out, err := b.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: b.name, ExpectedBucketOwner: b.owner, Delete: &types.Delete{Objects: batch[:min(len(batch), atOnce)], Quiet: new(true)}})
	if err != nil || len(out.Errors) == 0 {
		return err
	}
	// The object's key is the tenant's data, and stays out of the log.
	code, class := sdk.ToString(out.Errors[0].Code), account.Refused
	if code == "InternalError" || code == "SlowDown" {
		class = account.Unavailable
	}
	return &account.Error{Class: class, Code: code, Message: tidy("an object cannot be deleted: " + code + ": " + sdk.ToString(out.Errors[0].Message))}
}
