package nacostest

// Flavour is a server whose behaviour the simulator copies.
type Flavour string

// The flavours.
const (
	Nacos142 Flavour = "nacos-1.4.2"
	Nacos231 Flavour = "nacos-2.3.1"
	// Nacos251 is the default.
	Nacos251 Flavour = "nacos-2.5.1"
	Nacos303 Flavour = "nacos-3.0.3"
	// Nacos303V1Off has the v1 API switched off, and is the nearest to 3.2, which has none.
	Nacos303V1Off Flavour = "nacos-3.0.3-v1-off"
	RNacos088     Flavour = "r-nacos-0.8.8"
)

// Flavours returns them all.
func Flavours() []Flavour {
	return []Flavour{Nacos142, Nacos231, Nacos251, Nacos303, Nacos303V1Off, RNacos088}
}

// modern servers are Nacos 2 and later, which share one model of instances.
func (f Flavour) modern() bool { return f != Nacos142 && f != RNacos088 }

func (f Flavour) hasV3() bool { return f == Nacos303 || f == Nacos303V1Off }
