// Package helm reads the records that Helm keeps of a release, to learn what it is doing now.
package helm

import (
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The annotations that Helm puts on each object of a release.
const (
	ReleaseAnnotation   = "meta.helm.sh/release-name"
	NamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// RecordLabels select the Secrets or ConfigMaps that hold a release's revisions.
func RecordLabels(release string) map[string]string {
	return map[string]string{"owner": "helm", "name": release}
}

// Record is the labels of one revision.
type Record map[string]string

// Latest returns nil if there are no records.
func Latest[T any, P interface {
	*T
	metav1.Object
}](records []T) Record {
	if len(records) == 0 {
		return nil
	}
	version := func(record T) int { return Record(P(&record).GetLabels()).number("version") }
	latest := slices.MaxFunc(records, func(a, b T) int { return version(a) - version(b) })
	return P(&latest).GetLabels()
}

// Status is Helm's word for the revision, such as "deployed".
func (r Record) Status() string { return r["status"] }

// Pending is true during an install, an upgrade or a rollback.
func (r Record) Pending() bool { return strings.HasPrefix(r.Status(), "pending-") }

// Modified is when Helm last wrote the record.
func (r Record) Modified() time.Time { return time.Unix(int64(r.number("modifiedAt")), 0) }

func (r Record) number(label string) int {
	n, _ := strconv.Atoi(r[label]) // A missing label counts as the oldest.
	return n
}
