package audit

import (
	"net/netip"

	"nacos-registrar.dev/nacos-registrar/controllers/lease"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

// Address returns a listed entry's address, if it is spelled without brackets.
//
// Deprecated: Use [lease.LocationOf], which knows both spellings.
func Address(entry nacos.Entry) (netip.AddrPort, bool) {
	at, ok := lease.LocationOf(entry)
	return at.Address, ok && !at.Bracketed
}
