package watch

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/bits"

	"google.golang.org/protobuf/proto"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
)

// digest is a 256-bit number, least significant word first. A snapshot's is the sum of its endpoints'
// SHA-256, so it depends on neither order nor history, and a change costs the same in a snapshot of any size.
type digest [4]uint64

func digestOf(e *endpoint) (d digest) {
	// Marshalling fails only on invalid UTF-8, which does not survive the API server's JSON.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(
		e.event(registrarv1.WatchEndpointsResponse_EVENT_TYPE_UNSPECIFIED).message(""))
	sum := sha256.Sum256(encoded)
	for i := range d {
		d[i] = binary.LittleEndian.Uint64(sum[8*i:])
	}
	return d
}

func (d *digest) add(other digest) {
	var carry uint64
	for i := range d {
		d[i], carry = bits.Add64(d[i], other[i], carry)
	}
}

func (d *digest) subtract(other digest) {
	var borrow uint64
	for i := range d {
		d[i], borrow = bits.Sub64(d[i], other[i], borrow)
	}
}

// version takes the protocol's one form that has no revision, which replicas could not agree on.
func (d *digest) version() string {
	var words [sha256.Size]byte
	for i, word := range d {
		binary.LittleEndian.PutUint64(words[8*i:], word)
	}
	sum := sha256.Sum256(words[:])
	return "hash:" + hex.EncodeToString(sum[:8])
}
