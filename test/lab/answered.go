package lab

import (
	"context"
	"errors"
	"net/http"
	"syscall"
)

// Answered repeats a request that gets no answer: an agent that ends sessions closes the test's connections too.
// A write that had arrived then meets its own result, such as a conflict, which its caller sees.
func Answered[T any](ctx context.Context, request func() (T, error)) (T, error) {
	const tries = 5
	for try := 1; ; try++ {
		answer, err := request()
		if err == nil || try == tries || errors.Is(err, syscall.ECONNREFUSED) || ctx.Err() != nil {
			return answer, err
		}
	}
}

// insistent sends each request through Answered.
type insistent struct{ next http.RoundTripper }

func (i insistent) RoundTrip(request *http.Request) (*http.Response, error) {
	return Answered(request.Context(), func() (_ *http.Response, err error) {
		try := request.Clone(request.Context())
		if request.GetBody != nil {
			if try.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		return i.next.RoundTrip(try)
	})
}
