package aws

import (
	"net/url"
	"strings"
	"unicode"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/s3control"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (in *place) s3() *s3.Client {
	return s3.NewFromConfig(in.config, func(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil })
}

var buckets = sweeper{
	Kind: global(account.KindBucket, "s3", account.StageRest), arns: "*",
	list: func(b *batch, in *place) {
		// S3 names each bucket's region only in a paginated listing.
		paginate := func(o *s3.ListBucketsPaginatorOptions) { o.Limit = 1000 }
		for _, page := range list(b, s3.NewListBucketsPaginator(in.s3(), nil, paginate)) {
			for _, listed := range page.Buckets {
				in.add(listed.Name, nil, listed.CreationDate).Region = sdk.ToString(listed.BucketRegion)
			}
		}
	},
	remove: removeBucket,
}

var directoryBuckets = sweeper{
	Kind: regional("directory-bucket", "s3express"), arns: "bucket", optional: true,
	list: func(b *batch, in *place) {
		// that needs a bucket
		client := s3.New(in.s3().Options(), func(o *s3.Options) { o.DisableS3ExpressSessionAuth = new(true) })
		for _, page := range list(b, s3.NewListDirectoryBucketsPaginator(client, nil)) {
			for _, listed := range page.Buckets {
				if strings.HasSuffix(sdk.ToString(listed.Name), "--x-s3") { // an endpoint for all of S3 lists the others too
					in.add(listed.Name, nil, listed.CreationDate)
				}
			}
		}
	},
	remove: func(b *batch, in *place, r *pb.AwsResource) {
		t := bucket{client: in.s3(), name: &r.Id, owner: &in.id}
		for _, page := range list(b,
			s3.NewListMultipartUploadsPaginator(t.client, &s3.ListMultipartUploadsInput{Bucket: t.name})) {
			for _, u := range page.Uploads {
				remove(b, t.client.AbortMultipartUpload,
					&s3.AbortMultipartUploadInput{Bucket: t.name, Key: u.Key, UploadId: u.UploadId})
			}
		}
		for more := true; more; {
			var objects []types.ObjectIdentifier
			for _, object := range send(b, t.client.ListObjectsV2, &s3.ListObjectsV2Input{Bucket: t.name}).Contents {
				objects = append(objects, types.ObjectIdentifier{Key: object.Key})
			}
			t.delete(b, objects)
			more = len(objects) > 0
		}
		send(b, t.client.DeleteBucket, &s3.DeleteBucketInput{Bucket: t.name})
	},
}

// bucket names its owner in each call, since bucket names are global.
type bucket struct {
	client      *s3.Client
	name, owner *string
	// bypass overrides retention in governance mode. S3 refuses it for a bucket without object lock.
	bypass *bool
}

func removeBucket(b *batch, in *place, r *pb.AwsResource) {
	t := bucket{client: in.s3(), name: &r.Id, owner: &in.id}
	// The tenant's policy may deny the later calls. If the policy denies this call too, the later calls report that.
	send(b, t.client.DeleteBucketPolicy, &s3.DeleteBucketPolicyInput{Bucket: t.name, ExpectedBucketOwner: t.owner})
	b.forgive("AccessDenied", "NoSuchBucketPolicy")
	despite(b, func() { t.empty(b) }, func(b *batch) {
		input := &s3.GetObjectLockConfigurationInput{Bucket: t.name, ExpectedBucketOwner: t.owner}
		if send(b, t.client.GetObjectLockConfiguration, input).ObjectLockConfiguration != nil {
			t.bypass = new(true)
		}
	})
	removeEmpty := func() {
		send(b, t.client.DeleteBucket, &s3.DeleteBucketInput{Bucket: t.name, ExpectedBucketOwner: t.owner})
	}
	if removeEmpty(); b.forgive("BucketHasAccessPointsAttached") {
		control := s3control.NewFromConfig(in.config)
		attached := &s3control.ListAccessPointsInput{AccountId: t.owner, Bucket: t.name}
		for _, page := range list(b, s3control.NewListAccessPointsPaginator(control, attached)) {
			for _, point := range page.AccessPointList {
				remove(b, control.DeleteAccessPoint, &s3control.DeleteAccessPointInput{AccountId: t.owner, Name: point.Name})
			}
		}
		removeEmpty()
	}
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
			input.BypassGovernanceRetention = t.bypass
			send(b, t.client.DeleteObject, input)
		} else {
			plain = append(plain, o)
		}
	}
	if len(plain) == 0 {
		return
	}
	some := &types.Delete{Objects: plain[:min(len(plain), atOnce)], Quiet: new(true)}
	input := &s3.DeleteObjectsInput{Bucket: t.name, ExpectedBucketOwner: t.owner, Delete: some,
		BypassGovernanceRetention: t.bypass}
	out := send(b, t.client.DeleteObjects, input)
	if len(out.Errors) == 0 {
		return
	}
	if t.bypass != nil && t.liftLegalHolds(b, out.Errors) {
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

// liftLegalHolds reports whether it has lifted any, so that a new attempt can get further.
func (t bucket) liftLegalHolds(b *batch, failed []types.Error) (lifted bool) {
	for _, o := range failed {
		try := &batch{ctx: b.ctx}
		hold := send(try, t.client.GetObjectLegalHold, &s3.GetObjectLegalHoldInput{
			Bucket: t.name, ExpectedBucketOwner: t.owner, Key: o.Key, VersionId: o.VersionId,
		}).LegalHold
		if hold != nil && hold.Status == types.ObjectLockLegalHoldStatusOn {
			send(try, t.client.PutObjectLegalHold, &s3.PutObjectLegalHoldInput{
				Bucket: t.name, ExpectedBucketOwner: t.owner, Key: o.Key, VersionId: o.VersionId,
				LegalHold: &types.ObjectLockLegalHold{Status: types.ObjectLockLegalHoldStatusOff},
			})
			lifted = lifted || try.err == nil
		}
	}
	return lifted
}
