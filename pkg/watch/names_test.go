package watch

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func FuzzServiceName(f *testing.F) {
	for _, service := range []string{"orders", "a/b", "a%2Fb", "%", "//", "providers:com.shop.Orders:1.0:"} {
		f.Add(service)
	}
	f.Fuzz(func(t *testing.T, service string) {
		name := ServiceName("shop", service)
		if err := checkServiceName(name); (err == nil) != (service != "") {
			t.Errorf("checking %q: %v", name, err)
		}
		if got, err := url.PathUnescape(strings.TrimPrefix(name, "shop/")); err != nil || got != service {
			t.Errorf("%q unescapes to %q (%v), want %q", name, got, err, service)
		}
	})
}

func FuzzSameContents(f *testing.F) {
	f.Add(uint64(7), "7")
	f.Add(uint64(0), "hash:")
	f.Add(uint64(12), "1.2+3")
	f.Fuzz(func(t *testing.T, revision uint64, hash string) {
		for _, prefix := range []string{"hash:", fmt.Sprint(revision, "."), fmt.Sprint(revision, "+")} {
			if got := SameContents(prefix+hash, "hash:"+hash); got != (hash != "") {
				t.Errorf("SameContents(%q, %q) = %v", prefix+hash, "hash:"+hash, got)
			}
			if SameContents(prefix+hash, prefix+hash+"0") {
				t.Errorf("%q equals a longer hash", prefix+hash)
			}
		}
		if counter := fmt.Sprint(revision); SameContents(counter, counter) {
			t.Errorf("the bare counter %s names a snapshot", counter)
		}
	})
}
