//go:build !noaws

package lab

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
)

// AWSCall is one request to AWS.
type AWSCall struct {
	Service, Region string
	// Request has the method, the path, the target header and the body.
	Request string
}

// Interceptor answers a call. forward sends the call to moto, and writes moto's answer.
type Interceptor func(call AWSCall, w http.ResponseWriter, forward func(http.ResponseWriter))

// Intercept puts an interceptor in front of moto, or with nil removes it.
func (m *Moto) Intercept(intercept Interceptor) { m.intercept.Store(&intercept) }

var signedFor = regexp.MustCompile(`Credential=[^/]*/[0-9]+/([^/]+)/([^/]+)/`)

func (m *Moto) startProxy(address string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	m.Intercept(nil)
	m.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a caller that is gone reads no answer
		if bytes.Contains(body, []byte("Action=DescribeRegions")) {
			body = append(body, "&RegionName.1="+MotoRegion+"&RegionName.2="+SecondRegion...)
		}
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		forward := func(w http.ResponseWriter) { proxy.ServeHTTP(w, r) }
		intercept, scope := *m.intercept.Load(), signedFor.FindStringSubmatch(r.Header.Get("Authorization"))
		if intercept == nil || scope == nil {
			forward(w)
			return
		}
		request := fmt.Sprintln(r.Method, r.URL, r.Header.Get("X-Amz-Target"), string(body))
		intercept(AWSCall{Service: scope[2], Region: scope[1], Request: request}, w, forward)
	}))
	m.URL = m.proxy.URL
}
