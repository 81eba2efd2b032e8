package main

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/rpc"
	"time"
)

// floorMessage is about the size of an event. It starts with the time at which it was made.
type floorMessage [200]byte

// FanOut says where the floor's messages go.
type FanOut struct {
	Address string
	Sockets int
}

// WriteBare writes a window's worth of messages to bare TCP sockets, at the pace of ChangeHot.
func (*Child) WriteBare(to FanOut, _ *struct{}) (err error) {
	sockets := make([]io.Writer, to.Sockets)
	for i := range sockets {
		if sockets[i], err = net.Dial("tcp", to.Address); err != nil {
			return err
		}
	}
	all := io.MultiWriter(sockets...)
	pace(window, changes, func(int) {
		var message floorMessage
		binary.BigEndian.PutUint64(message[:], uint64(time.Now().UnixNano()))
		_, writeErr := all.Write(message[:])
		err = errors.Join(err, writeErr)
	})
	return err
}

// measureFloor times the same fan-out between the same two processes, with no gRPC, TLS or snapshot.
func measureFloor(certs certificates, sockets int) (floor latency, _ error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return floor, err
	}
	defer listener.Close()
	delays := make(chan time.Duration, changes*sockets)
	for range sockets {
		go readBare(listener, delays)
	}
	if err := withChild(certs, func(child *rpc.Client) error {
		return child.Call("Child.WriteBare", FanOut{listener.Addr().String(), sockets}, &struct{}{})
	}); err != nil {
		return floor, err
	}
	return collect(delays, cap(delays))
}

// readBare just stops at an error, which collect reports as missing deliveries.
func readBare(listener net.Listener, delays chan<- time.Duration) {
	socket, err := listener.Accept()
	if err != nil {
		return
	}
	defer socket.Close()
	for {
		var message floorMessage
		if _, err := io.ReadFull(socket, message[:]); err != nil {
			return
		}
		delays <- time.Since(time.Unix(0, int64(binary.BigEndian.Uint64(message[:]))))
	}
}
