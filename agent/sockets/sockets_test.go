package sockets_test

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/purser/purser/agent/sockets"
	"github.com/purser/purser/test/lab"
)

// connect returns a client of a new listener, which echoes.
func connect(t *testing.T, network, host string) (listener net.Listener, client net.Conn) {
	listener, err := net.Listen(network, net.JoinHostPort(host, "0"))
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
	return listener, dial(t, listener)
}

func dial(t *testing.T, listener net.Listener) net.Conn {
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil || echo(client) != nil {
		t.Fatal("no echo:", err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func echo(conn net.Conn) error {
	_, writeErr := conn.Write([]byte{1})
	_, err := conn.Read(make([]byte, 1))
	return errors.Join(writeErr, err)
}

func TestOnlyThePortsConnectionsAreClosed(t *testing.T) {
	lab.Need(t, lab.AgentsEndSessions())
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			listener, first := connect(t, "tcp", host)
			_, other := connect(t, "tcp", host)
			clients := []net.Conn{first}
			for range 300 { // more than one read of the kernel's list
				clients = append(clients, dial(t, listener))
			}
			closed, err := sockets.Destroy(listener.Addr().(*net.TCPAddr).AddrPort().Port())
			if err != nil || closed != len(clients) {
				t.Fatalf("closed %d of %d: %v", closed, len(clients), err)
			}
			for _, client := range clients {
				if err := echo(client); !errors.Is(err, syscall.ECONNRESET) {
					t.Fatalf("a connection gives %v", err)
				}
			}
			if err := errors.Join(echo(other), echo(dial(t, listener))); err != nil {
				t.Errorf("another port's connection, or the listener, is closed: %v", err)
			}
		})
	}
}
