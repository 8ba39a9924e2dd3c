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

func (m *member) buckets(b *batch) (found account.Resources) {
	// S3 names each bucket's region only in a paginated listing.
	paginate := func(o *s3.ListBucketsPaginatorOptions) { o.Limit = 1000 }
	for _, page := range list(b, s3.NewListBucketsPaginator(m.s3(m.config.Region), nil, paginate)) {
		for _, listed := range page.Buckets {
			name, region := sdk.ToString(listed.Name), sdk.ToString(listed.BucketRegion)
			found = append(found, &pb.AwsResource{Kind: account.KindBucket, Id: name, Region: region})
		}
	}
	return found
}

// bucket names its owner in each call, since bucket names are global.
type bucket struct {
	client      *s3.Client
	name, owner *string
}

func (m *member) removeBucket(ctx context.Context, r *pb.AwsResource) error {
	b := bucket{client: m.s3(cmp.Or(r.GetRegion(), m.config.Region)), name: &r.Id, owner: &m.id}
	// The tenant's policy may deny the later calls. If it denies this one too, they will report it.
	_, err := b.client.DeleteBucketPolicy(ctx, &s3.DeleteBucketPolicyInput{Bucket: b.name, ExpectedBucketOwner: b.owner})
	if ignore(err, "AccessDenied", "NoSuchBucketPolicy") != nil {
		return err
	}
	if err := b.empty(ctx); err != nil {
		return err
	}
	return errOf(b.client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: b.name, ExpectedBucketOwner: b.owner}))
}

// empty holds one page in memory at a time. After deleting a page, it lists from the start again.
func (b bucket) empty(ctx context.Context) error {
	first := s3.ListObjectVersionsInput{Bucket: b.name, ExpectedBucketOwner: b.owner, EncodingType: types.EncodingTypeUrl}
	for input := first; ; {
		page, err := b.client.ListObjectVersions(ctx, &input)
		if err != nil {
			return err
		}
		decode := func(key *string) *string {
			decoded, err := url.QueryUnescape(sdk.ToString(key))
			if err == nil && page.EncodingType == types.EncodingTypeUrl {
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
		input := &s3.DeleteObjectInput{Bucket: b.name, ExpectedBucketOwner: b.owner, Key: o.Key, VersionId: o.VersionId}
		if _, err := b.client.DeleteObject(ctx, input); err != nil {
			return err
		}
	}
	if len(batch) == 0 {
		return nil
	}
	some := &types.Delete{Objects: batch[:min(len(batch), atOnce)], Quiet: new(true)}
	input := &s3.DeleteObjectsInput{Bucket: b.name, ExpectedBucketOwner: b.owner, Delete: some}
	out, err := b.client.DeleteObjects(ctx, input)
	if err != nil || len(out.Errors) == 0 {
		return err
	}
	// The object's key is the tenant's data, and stays out of the log.
	code, class := sdk.ToString(out.Errors[0].Code), account.Refused
	if code == "InternalError" || code == "SlowDown" {
		class = account.Unavailable
	}
	message := "an object cannot be deleted: " + code + ": " + sdk.ToString(out.Errors[0].Message)
	return &account.Error{Class: class, Code: code, Message: tidy(message)}
}
