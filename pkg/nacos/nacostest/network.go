package nacostest

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing/iotest"
	"time"
)

// malformedStatus is what Nacos 2.3.1 sends for a wrong password.
const malformedStatus = "HTTP/1.1 0 \r\n\r\n"

// Listen returns a server at a TCP address, for use outside a test. The caller closes it.
func Listen(address string, options ...Option) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen for the Nacos simulator: %w", err)
	}
	s := New(options...)
	s.URL = "http://" + listener.Addr().String() + "/nacos"
	if s.authority != nil {
		s.URL = "https://" + listener.Addr().String() + "/nacos"
		listener = tls.NewListener(listener, &tls.Config{GetConfigForClient: s.tlsConfig})
	}
	s.listener = &http.Server{
		Handler:           s,
		ReadHeaderTimeout: time.Minute,
		ConnState:         s.track,
		// Tests break handshakes on purpose.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	s.serving.Go(func() { _ = s.listener.Serve(listener) })
	return s, nil
}

func (s *Server) track(connection net.Conn, state http.ConnState) {
	if state == http.StateActive || state == http.StateIdle {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case state != http.StateNew:
		delete(s.connections, connection)
	case s.stopped():
		reset(connection)
	default:
		s.connections[connection] = struct{}{}
	}
}

func reset(connection net.Conn) {
	if secure, ok := connection.(*tls.Conn); ok {
		connection = secure.NetConn()
	}
	if tcp, ok := connection.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = connection.Close()
}

// ServeHTTP answers under the context path /nacos.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := s.exchange(r)
	if answer.lost {
		panic(http.ErrAbortHandler)
	}
	if answer.status == 0 {
		connection, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(connection, malformedStatus)
		_ = connection.Close()
		return
	}
	w.Header().Set("Content-Type", answer.contentType())
	w.Header().Set("Content-Length", strconv.Itoa(len(answer.body)))
	w.WriteHeader(answer.status)
	if answer.cut {
		_, _ = w.Write(answer.body[:len(answer.body)/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	_, _ = w.Write(answer.body)
}

// Transport reaches the server without a network, whatever the host in the URL. It honours faults,
// outages and contexts, and starts no goroutine.
func (s *Server) Transport() http.RoundTripper { return memoryTransport{s} }

type memoryTransport struct{ server *Server }

func (t memoryTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	answer := t.server.exchange(r)
	switch {
	case r.Context().Err() != nil:
		return nil, r.Context().Err()
	case answer.refused:
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	case answer.lost:
		return nil, &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	case answer.status == 0:
		return http.ReadResponse(bufio.NewReader(strings.NewReader(malformedStatus)), r)
	}
	var body io.Reader = bytes.NewReader(answer.body)
	if answer.cut {
		body = io.MultiReader(io.LimitReader(body, int64(len(answer.body)/2)), iotest.ErrReader(io.ErrUnexpectedEOF))
	}
	return &http.Response{
		StatusCode:    answer.status,
		Header:        http.Header{"Content-Type": {answer.contentType()}},
		Body:          io.NopCloser(body),
		ContentLength: int64(len(answer.body)),
		Request:       r,
	}, nil
}
