package lab

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
)

// NewBalancer returns the address of a TCP proxy that takes the replicas in turn, until the test ends.
func NewBalancer(tb testing.TB, replicas ...*Replica) string {
	var connections atomic.Int64
	return relay(tb, listen(tb), func(net.Conn) *Replica { return replicas[int(connections.Add(1))%len(replicas)] })
}

// NewHTTPProxy returns the address of a proxy that answers CONNECT, and knows the replicas by these host:ports alone.
func NewHTTPProxy(tb testing.TB, replicas map[string]*Replica) string {
	return relay(tb, listen(tb), func(client net.Conn) *Replica {
		request, err := http.ReadRequest(bufio.NewReader(client))
		if err != nil || request.Method != http.MethodConnect || replicas[request.Host] == nil {
			return nil
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // the copy meets a failure too
		return replicas[request.Host]
	})
}

func listen(tb testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Need(tb, err)
	tb.Cleanup(func() { Need(tb, listener.Close()) })
	return listener
}

func relay(tb testing.TB, listener net.Listener, pick func(net.Conn) *Replica) string {
	serve := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		defer context.AfterFunc(tb.Context(), func() { _ = client.Close() })()
		replica := pick(client)
		if replica == nil {
			return
		}
		server, err := net.Dial("tcp", replica.Address())
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}
