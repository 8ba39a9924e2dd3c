package aws

import (
	"cmp"
	"context"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/purser/purser/fsm/account"
)

// pager is what the SDK's paginators have in common.
type pager[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...Option) (Page, error)
}

// batch is a sequence of SDK calls. It keeps the first error, and skips every call after that.
type batch struct {
	ctx context.Context
	err error
}

// forgive clears the batch's error if the error has one of the codes, and reports whether it did.
func (b *batch) forgive(codes ...string) bool {
	if !account.HasCode(b.err, codes...) {
		return false
	}
	b.err = nil
	return true
}

// list returns every page, or none after an error. An empty page need not be the last.
// All pages are read first, so the caller may remove the items while it ranges over them.
func list[Page, Option any](b *batch, p pager[Page, Option]) (pages []Page) {
	for b.err == nil && p.HasMorePages() {
		page, err := p.NextPage(b.ctx)
		if b.err = err; err != nil {
			return nil
		}
		pages = append(pages, page)
	}
	return pages
}

// send makes one call. After an error it returns an empty output.
func send[In, Out, Option any](b *batch, call func(context.Context, *In, ...Option) (*Out, error), in *In) (out *Out) {
	if b.err == nil {
		out, b.err = call(b.ctx, in)
	}
	return cmp.Or(out, new(Out))
}

// remove makes a call that deletes or detaches something. It succeeds if the target is already gone.
func remove[In, Out, Option any](b *batch, call func(context.Context, In, ...Option) (Out, error), input In) {
	if b.err == nil {
		b.err = ignoreGone(errOf(call(b.ctx, input)))
	}
}

// errOf drops a call's output.
func errOf[Out any](_ Out, err error) error { return err }

// despite makes an attempt and, if AWS refuses it, lifts what protects the resource and tries again.
// The tenant set that protection, and it ends with the claim.
func despite(b *batch, attempt func(), lift func(*batch)) {
	if b.err != nil {
		return
	}
	attempt()
	if class := account.AsError(ignoreGone(b.err)).Class; class == account.Refused || class == account.Denied {
		lift(&batch{ctx: b.ctx}) // if that fails, the attempt's own error says more
		b.err = nil
		attempt()
	}
}

// pageSize is within each EC2 listing's bounds. Without a size, EC2 tries to send everything at once.
var pageSize = new(int32(100))

func parseTime(layout string, text *string) *time.Time {
	if t, err := time.Parse(layout, sdk.ToString(text)); err == nil {
		return &t
	}
	return nil
}
