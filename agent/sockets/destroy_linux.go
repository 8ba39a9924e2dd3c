package sockets

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// id is the kernel's inet_diag_sockid. Ports and addresses are big-endian.
type id struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	// Cookie is never used for another socket.
	Cookie [2]uint32
}

// socket is the start of an inet_diag_msg.
type socket struct {
	Family, State, _, _ uint8
	ID                  id
}

// request is an inet_diag_req_v2.
type request struct {
	Family, Protocol, _, _ uint8
	States                 uint32
	ID                     id
}

const (
	stateTimeWait = 6
	stateListen   = 10
	// A socket in TIME_WAIT carries no data.
	states = ^uint32(1 << stateTimeWait)
	// maxPasses allows for a socket that changes its state while it is being destroyed.
	maxPasses = 3
)

// Destroy resets each connection that was accepted on the port, in the caller's network namespace, and returns how many
// there were. It leaves listeners and all other ports alone. It fails if one of the connections is left.
func Destroy(port uint16) (int, error) {
	older, err := connections(port)
	left := older
	for pass := 0; err == nil && len(left) > 0; pass++ {
		if pass == maxPasses {
			return 0, fmt.Errorf("%d connections of port %d are still open", len(left), port)
		}
		for _, s := range left {
			if _, err := send(nl.SOCK_DESTROY, unix.NLM_F_ACK, s.Family, s.ID); err != nil && !isGone(err) {
				return 0, explain(err)
			}
		}
		left, err = among(older, port)
	}
	if err != nil {
		return 0, explain(err)
	}
	return len(older), nil
}

func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESTALE) }

// among returns the connections that are still there.
func among(older []socket, port uint16) ([]socket, error) {
	cookies := map[[2]uint32]bool{}
	for _, s := range older {
		cookies[s.ID.Cookie] = true
	}
	now, err := connections(port)
	return slices.DeleteFunc(now, func(s socket) bool { return !cookies[s.ID.Cookie] }), err
}

// connections lists twice, since a list that takes several reads can skip a socket when others close meanwhile.
// It leaves out an outgoing connection that happens to have the port on an address where nothing listens.
func connections(port uint16) (found []socket, _ error) {
	var wanted id
	binary.BigEndian.PutUint16(wanted.LocalPort[:], port)
	var listeners []socket
	seen := map[id]bool{}
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6, unix.AF_INET, unix.AF_INET6} {
		messages, err := send(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP, family, wanted)
		if err != nil && !errors.Is(err, unix.ENOENT) { // a kernel may lack IPv6
			return nil, err
		}
		for _, message := range messages {
			var s socket
			switch _, err := binary.Decode(message, binary.NativeEndian, &s); {
			case err != nil:
				return nil, err
			case s.ID.LocalPort != wanted.LocalPort || seen[s.ID]:
			case s.State == stateListen:
				listeners = append(listeners, s)
			default:
				found, seen[s.ID] = append(found, s), true
			}
		}
	}
	// An API server that is shutting down has sessions, and no listener.
	return slices.DeleteFunc(found, func(s socket) bool {
		accepts := func(l socket) bool { return l.ID.Local == [16]byte{} || l.ID.Local == s.ID.Local }
		return len(listeners) > 0 && !slices.ContainsFunc(listeners, accepts)
	}), nil
}

func send(kind, flags int, family uint8, socket id) ([][]byte, error) {
	data, err := binary.Append(nil, binary.NativeEndian, request{
		Family: family, Protocol: unix.IPPROTO_TCP, States: states, ID: socket,
	})
	if err != nil {
		return nil, err
	}
	message := nl.NewNetlinkRequest(kind, flags)
	message.AddRawData(data)
	return message.Execute(unix.NETLINK_INET_DIAG, 0)
}
