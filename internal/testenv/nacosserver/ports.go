package nacosserver

import (
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
)

// freePort returns an HTTP port whose gRPC and Raft ports are free too. All lie below the range that the
// kernel hands out, so that no outgoing connection takes one while the server starts or is stopped.
func freePort() (int, error) {
	for range 100 {
		port := 12000 + rand.IntN(17000)
		if !slices.ContainsFunc([]int{port, port + 1000, port + 1001, port - 1000}, taken) {
			return port, nil
		}
	}
	return 0, errors.New("found no free ports for Nacos")
}

func taken(port int) bool {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	return err != nil || listener.Close() != nil
}
