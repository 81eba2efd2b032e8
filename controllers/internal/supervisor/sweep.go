package supervisor

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/metrics"
	"nacos-registrar.dev/nacos-registrar/internal/supervision"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// maxSwept keeps one sweep from delaying the next read of the catalog.
const maxSwept = 16

// sweep releases our marks that no instance has stored, as after its finalizer was removed by hand. Nacos shows
// a mark only once something has registered under it.
func (s *Supervisor) sweep(ctx context.Context, scope Scope, route route, v view) error {
	for _, seen := range s.suspects(scope, v) {
		release := s.claim(scope, seen.Addr())
		if release == nil {
			continue
		}
		err := s.releaseOrphan(ctx, scope, route, seen)
		if release(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Supervisor) suspects(scope Scope, v view) (suspects []supervision.Sighting) {
	followed := map[types.UID]bool{}
	s.mu.Lock()
	for _, reader := range cmp.Or(s.catalogs[scope], &catalog{}).readers {
		followed[reader.pod] = true
	}
	s.mu.Unlock()
	for _, sightings := range v.byIP {
		for _, seen := range sightings {
			byOperator := seen.Offline && !seen.Note.Hidden
			if seen.Note.Installation == s.Installation && !followed[seen.Note.Pod] && !byOperator && len(suspects) < maxSwept {
				suspects = append(suspects, seen)
			}
		}
	}
	return suspects
}

func (s *Supervisor) releaseOrphan(ctx context.Context, scope Scope, route route, seen supervision.Sighting) error {
	var all v1alpha1.SupervisedInstanceList
	if err := s.Client.List(ctx, &all); err != nil {
		return err
	}
	if slices.ContainsFunc(all.Items, func(object v1alpha1.SupervisedInstance) bool { return stores(&object, scope, seen.Address) }) {
		return nil
	}
	for _, write := range []supervision.Write{{Action: supervision.Release, Weight: cmp.Or(seen.Weight, 1)}, {Action: supervision.Expire}} {
		if err := s.send(ctx, route, scope, "", supervision.Step{Address: seen.Address, Write: write}); err != nil {
			logr.FromContextOrDiscard(ctx).Info("Cannot remove a mark that no pod needs", "cause", registrar.Cause(err))
			return nil
		}
	}
	metrics.OrphansRemoved.WithLabelValues(scope.Server).Inc()
	return nil
}

func stores(object *v1alpha1.SupervisedInstance, scope Scope, address supervision.Address) bool {
	return scopeOf(object) == scope &&
		slices.ContainsFunc(object.Status.Entries, func(entry v1alpha1.SupervisedEntry) bool { return supervision.AddressOf(entry) == address })
}
