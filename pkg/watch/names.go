package watch

import (
	"fmt"
	"strings"
)

var serviceEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// ServiceName returns the stream's name for a Nacos service that is listed from a Kubernetes
// namespace. A name holds exactly one slash, so the service's own are escaped, and so is the escape.
func ServiceName(namespace, nacosService string) string {
	return namespace + "/" + serviceEscaper.Replace(nacosService)
}

func checkServiceName(name string) error {
	namespace, service, _ := strings.Cut(name, "/")
	if namespace == "" || service == "" || strings.Contains(service, "/") {
		return fmt.Errorf("service %q must be <Kubernetes namespace>/<Nacos service>, with %%2F for any other slash", name)
	}
	return nil
}

// SameContents reports whether two versions name the same snapshot. The protocol writes a version
// as hash:<hash>, <revision>.<hash> or <revision>+<hash>, and the hash alone decides. Any other text
// names no snapshot.
func SameContents(a, b string) bool {
	hash := contentHash(a)
	return hash != "" && hash == contentHash(b)
}

func contentHash(version string) string {
	if hash, ok := strings.CutPrefix(version, "hash:"); ok {
		return hash
	}
	if i := strings.IndexAny(version, ".+"); i >= 0 {
		return version[i+1:]
	}
	return ""
}
