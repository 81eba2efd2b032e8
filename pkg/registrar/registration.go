package registrar

import (
	"math"
	"net/netip"
	"strings"
)

// Registration binds one ready instance to the exact release that it runs.
// A lease takes a private copy, so later changes to the value do not reach it.
type Registration struct {
	Target   ReleaseTarget
	Instance Instance
}

// ReleaseTarget names a release. It is compared byte for byte with ==, is never normalised,
// and is never published to the registry.
type ReleaseTarget struct {
	// Name is the application or agent. It is required.
	Name string
	// ReleaseID tells this release from the others of that name. It is required.
	ReleaseID string
	// Version is the release's version for people.
	Version string
	// Digest is empty, or 64 lower-case hexadecimal digits.
	Digest string
	// Endpoint is the release's canonical URL.
	Endpoint string
	// Audience is the origin of that URL.
	Audience string
}

// Instance is one running copy of a release.
type Instance struct {
	// ID tells this copy from others that had or will have its address. It is required, and published.
	ID string
	// Ready must be true: an instance that cannot serve is not registered.
	Ready bool
	// Endpoints are the instance's ports. An adapter publishes the one that it was configured for.
	Endpoints []Endpoint
	// Weight is the instance's share of traffic. Zero is a real weight: listed, but sent nothing.
	Weight float64
	// Metadata is published as it is.
	Metadata map[string]string
}

// Protocol is an endpoint's transport protocol.
type Protocol string

// TCP is the only protocol that can be registered.
const TCP Protocol = "TCP"

// Endpoint is one port of an instance.
type Endpoint struct {
	PortName string
	// Address is an IPv4 or IPv6 address, spelled as [netip.Addr.String] spells it.
	Address  string
	Port     int
	Protocol Protocol
}

// Validate returns an [ErrInvalid] error if no registry could take the registration.
// Adapters add the limits of their own registry.
func (r Registration) Validate() error {
	switch weight := r.Instance.Weight; {
	case r.Target.Name == "":
		return Errorf(ErrInvalid, "the release target needs a name")
	case r.Target.ReleaseID == "":
		return Errorf(ErrInvalid, "the release target needs a release ID")
	case r.Target.Digest != "" && !isDigest(r.Target.Digest):
		return Errorf(ErrInvalid, "the release target's digest must be 64 lower-case hexadecimal digits, with no sha256: in front")
	case r.Instance.ID == "":
		return Errorf(ErrInvalid, "the instance needs an ID")
	case !r.Instance.Ready:
		return Errorf(ErrInvalid, "the instance is not ready: register it once it can serve")
	case weight < 0 || math.IsNaN(weight) || math.IsInf(weight, 0):
		return Errorf(ErrInvalid, "the weight must be a number, 0 or more")
	}
	return nil
}

func isDigest(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}

// Endpoint returns the one valid endpoint under a port name, or an [ErrInvalid] error.
func (i Instance) Endpoint(portName string) (Endpoint, error) {
	var found Endpoint
	matches := 0
	for _, endpoint := range i.Endpoints {
		if endpoint.PortName == portName {
			found = endpoint
			matches++
		}
	}
	if matches != 1 {
		return Endpoint{}, Errorf(ErrInvalid, "the instance needs exactly one endpoint with the port name %.64q, and has %d", portName, matches)
	}
	if err := found.Validate(); err != nil {
		return Endpoint{}, err
	}
	return found, nil
}

// Validate returns an [ErrInvalid] error unless the endpoint is a TCP port at a canonical unicast address.
// Registries compare addresses as text, so a second spelling would be a second instance.
func (e Endpoint) Validate() error {
	address, err := netip.ParseAddr(e.Address)
	canonical := address.WithZone("").Unmap()
	switch {
	case err != nil:
		return Errorf(ErrInvalid, "the endpoint's address %.64q is not an IPv4 or IPv6 address", e.Address)
	case canonical.String() != e.Address:
		return Errorf(ErrInvalid, "the endpoint's address %.64q must be written %s", e.Address, canonical)
	case address.IsUnspecified() || address.IsMulticast():
		return Errorf(ErrInvalid, "the endpoint's address %s is not the address of one host", address)
	case e.Port < 1 || e.Port > math.MaxUint16:
		return Errorf(ErrInvalid, "the endpoint's port %d must be from 1 to 65535", e.Port)
	case e.Protocol != TCP:
		return Errorf(ErrInvalid, "the endpoint's protocol %.16q must be TCP", string(e.Protocol))
	}
	return nil
}
