// Package sockets closes the TCP connections of one local port, through the kernel's sock_diag interface.
package sockets

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// Try returns why this process cannot destroy sockets, or nil. It destroys a connection of its own to find out.
func Try() error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return fmt.Errorf("cannot try it on loopback: %w", err)
	}
	defer func() { _ = listener.Close() }()
	address, _ := listener.Addr().(*net.TCPAddr)
	conn, err := net.DialTCP("tcp", nil, address)
	if err != nil {
		return fmt.Errorf("cannot try it on loopback: %w", err)
	}
	defer func() { _ = conn.Close() }()
	accepted, err := listener.Accept()
	if err != nil {
		return fmt.Errorf("cannot try it on loopback: %w", err)
	}
	defer func() { _ = accepted.Close() }()
	closed, err := Destroy(address.AddrPort().Port())
	if err == nil && closed == 0 {
		err = errors.New("the kernel lists no sockets: load its module tcp_diag")
	}
	return err
}

func explain(err error) error {
	switch {
	case errors.Is(err, syscall.EPERM):
		return errors.New("it lacks CAP_NET_ADMIN, which deploy/systemd/purser-agent.service grants")
	case errors.Is(err, syscall.EAFNOSUPPORT):
		return errors.New("it may not use AF_NETLINK, which deploy/systemd/purser-agent.service allows")
	case errors.Is(err, syscall.EOPNOTSUPP):
		return errors.New("the kernel is built without CONFIG_INET_DIAG_DESTROY")
	}
	return fmt.Errorf("sock_diag fails: %w", err)
}
