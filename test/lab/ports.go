package lab

import (
	"errors"
	"math/rand/v2"
	"net"
	"sync"
)

// The ports are below those that Linux and macOS give to clients, so none is taken while its server restarts.
const firstPort, portCount = 20_000, 10_000

// reserved holds the UDP port of each TCP port that was handed out. That keeps other test processes away from it.
var reserved sync.Map

// FreePorts returns loopback ports that are free, and that no test gets again while this process runs.
func FreePorts(n int) (ports []int, _ error) {
	loopback := net.IPv4(127, 0, 0, 1)
	for tries := 0; len(ports) < n; tries++ {
		if tries > portCount {
			return nil, errors.New("no loopback port is free")
		}
		port := firstPort + rand.IntN(portCount)
		mark, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
		if err != nil {
			continue
		}
		reserved.Store(port, mark)
		if trial, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback, Port: port}); err == nil && trial.Close() == nil {
			ports = append(ports, port)
		}
	}
	return ports, nil
}
