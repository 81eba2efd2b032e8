// Package ports chooses loopback ports for servers that will listen later.
package ports

import (
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
)

// The ports lie below the range that the kernel hands out, so that no outgoing connection, and no listener
// on port 0, takes one while its server starts or is stopped.
const lowest, count = 12000, 17000

var (
	mu       sync.Mutex
	promised = map[int]bool{}
)

// Free returns a port that nothing listens on, and that this process has not been given before. The same
// holds at each offset from it.
func Free(offsets ...int) (int, error) {
	mu.Lock()
	defer mu.Unlock()
	offsets = append([]int{0}, offsets...)
	for range 100 {
		port := lowest + rand.IntN(count)
		if !slices.ContainsFunc(offsets, func(offset int) bool { return taken(port + offset) }) {
			for _, offset := range offsets {
				promised[port+offset] = true
			}
			return port, nil
		}
	}
	return 0, errors.New("found no free port")
}

func taken(port int) bool {
	if promised[port] {
		return true
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	return err != nil || listener.Close() != nil
}
