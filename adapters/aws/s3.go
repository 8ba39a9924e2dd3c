package aws

import (
	"cmp"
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

func (m *member) removeBucket(b *batch, r *pb.AwsResource) {
	t := bucket{client: m.s3(cmp.Or(r.GetRegion(), m.config.Region)), name: &r.Id, owner: &m.id}
	// The tenant's policy may deny the later calls. If the policy denies this call too, the later calls report that.
	send(b, t.client.DeleteBucketPolicy, &s3.DeleteBucketPolicyInput{Bucket: t.name, ExpectedBucketOwner: t.owner})
	b.forgive("AccessDenied", "NoSuchBucketPolicy")
	t.empty(b)
	send(b, t.client.DeleteBucket, &s3.DeleteBucketInput{Bucket: t.name, ExpectedBucketOwner: t.owner})
}

// empty holds one page in memory at a time. After deleting a page, it lists from the start again.
// An error gives an empty last page, which ends the loop.
func (t bucket) empty(b *batch) {
	first := s3.ListObjectVersionsInput{Bucket: t.name, ExpectedBucketOwner: t.owner, EncodingType: types.EncodingTypeUrl}
	for input := first; ; {
		page := send(b, t.client.ListObjectVersions, &input)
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
			t.delete(b, objects)
			input = first
		case sdk.ToBool(page.IsTruncated):
			input.KeyMarker, input.VersionIdMarker = decode(page.NextKeyMarker), page.NextVersionIdMarker
		default:
			return
		}
	}
}

func (t bucket) delete(b *batch, objects []types.ObjectIdentifier) {
	const atOnce = 1000
	var plain []types.ObjectIdentifier
	for _, o := range objects {
		if strings.ContainsFunc(sdk.ToString(o.Key), unicode.IsControl) { // XML cannot carry this key
			input := &s3.DeleteObjectInput{Bucket: t.name, ExpectedBucketOwner: t.owner, Key: o.Key, VersionId: o.VersionId}
			send(b, t.client.DeleteObject, input)
		} else {
			plain = append(plain, o)
		}
	}
	if len(plain) == 0 {
		return
	}
	some := &types.Delete{Objects: plain[:min(len(plain), atOnce)], Quiet: new(true)}
	input := &s3.DeleteObjectsInput{Bucket: t.name, ExpectedBucketOwner: t.owner, Delete: some}
	out := send(b, t.client.DeleteObjects, input)
	if len(out.Errors) == 0 {
		return
	}
	// The object's key is the tenant's data, and stays out of the log.
	code, class := sdk.ToString(out.Errors[0].Code), account.Refused
	if code == "InternalError" || code == "SlowDown" {
		class = account.Unavailable
	}
	message := "an object cannot be deleted: " + code + ": " + sdk.ToString(out.Errors[0].Message)
	b.err = &account.Error{Class: class, Code: code, Message: tidy(message)}
}
