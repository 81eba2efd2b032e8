package supervisor

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/internal/supervision"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

const (
	// A catalog is read every idleInterval, and at most every leastInterval. A large one waits longer.
	idleInterval  = 3 * time.Second
	leastInterval = 250 * time.Millisecond
	// entriesPerMember says how much quicker it is to read an entry than to reconcile a pod.
	entriesPerMember = 4
)

// catalog needs the supervisor's lock.
type catalog struct {
	view
	readers   map[types.NamespacedName]*instance
	notBefore time.Time
}

// view is one read of a namespace. It is never changed.
type view struct {
	read, outage time.Time
	unread       lifecycle.Cause
	byIP         map[netip.Addr][]supervision.Sighting
	standIns     map[supervision.Address]bool
}

// follow returns the present view of an instance's namespace, and wakes the instance when it changes at those IPs.
func (s *Supervisor) follow(key types.NamespacedName, reader *instance, ips []netip.Addr) view {
	s.mu.Lock()
	defer s.mu.Unlock()
	followed := s.catalogs[reader.scope]
	if followed == nil {
		followed = &catalog{readers: map[types.NamespacedName]*instance{}}
		s.catalogs[reader.scope] = followed
		s.Look(0, reader.scope)
	}
	followed.readers[key], reader.ips = reader, ips
	return followed.view
}

// ReadCatalog reads one namespace for all its supervised pods, for as long as there are any.
func (s *Supervisor) ReadCatalog(ctx context.Context, scope Scope) (reconcile.Result, error) {
	before, wait, wanted := s.due(scope)
	if !wanted || wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	route, err := s.routeTo(ctx, scope.Server)
	if err != nil {
		return reconcile.Result{}, err
	}
	if route.hold.Present() {
		before.outage = time.Now()
		s.publish(scope, before, 0)
		return reconcile.Result{RequeueAfter: idleInterval}, nil
	}
	started := time.Now()
	entries, failure := route.connection.Client().Catalog(ctx, scope.Namespace)
	if failure != nil {
		if errors.Is(failure, registrar.ErrUnavailable) && !errors.Is(failure, nacos.ErrUnsupported) {
			before.outage = time.Now()
			route.connection.Recheck()
		}
		before.unread = lifecycle.Because(v1alpha1.ReasonUnverified, "The instances in the Nacos namespace %s cannot be read: %s.", scope.Namespace, registrar.Cause(failure))
		s.publish(scope, before, idleInterval)
		return reconcile.Result{RequeueAfter: idleInterval}, nil
	}
	after := s.newView(entries, started)
	after.outage = before.outage
	s.publish(scope, after, kube.Rest(leastInterval, len(entries)/entriesPerMember))
	return reconcile.Result{RequeueAfter: idleInterval}, s.sweep(ctx, scope, route, after)
}

func (s *Supervisor) due(scope Scope) (present view, wait time.Duration, wanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	followed := s.catalogs[scope]
	if followed == nil || len(followed.readers) == 0 {
		delete(s.catalogs, scope)
		return view{}, 0, false
	}
	return followed.view, time.Until(followed.notBefore), true
}

func (s *Supervisor) newView(entries []nacos.CatalogEntry, read time.Time) view {
	v := view{read: read, byIP: map[netip.Addr][]supervision.Sighting{}, standIns: map[supervision.Address]bool{}}
	for _, entry := range entries {
		name := v1alpha1.EntryName{Group: entry.Service.Group, Service: entry.Service.Name, Cluster: entry.Service.Cluster, Port: int32(entry.Port)}
		address, note := supervision.Address{EntryName: name, IP: entry.IP}, supervision.ParseNote(entry.Metadata[supervision.NoteKey])
		switch {
		case entry.Metadata[nacos.StandInKey] != "":
			v.standIns[address] = true
		case entry.Metadata[nacos.InstallationKey] != "" && note.Pod == "": // A lease holds it.
		case entry.Service.Validate() == nil && entry.Port > 0:
			v.byIP[address.Addr()] = append(v.byIP[address.Addr()],
				supervision.Sighting{Address: address, Weight: entry.Weight, Healthy: entry.Healthy, Offline: entry.Offline, Note: note})
		}
	}
	for _, seen := range v.byIP {
		slices.SortFunc(seen, func(a, b supervision.Sighting) int { return cmp.Or(a.Compare(b.EntryName), cmp.Compare(a.IP, b.IP)) })
	}
	return v
}

func (s *Supervisor) publish(scope Scope, after view, rest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	followed := s.catalogs[scope]
	if followed == nil {
		return
	}
	before := followed.view
	followed.view, followed.notBefore = after, time.Now().Add(rest)
	for key, reader := range followed.readers {
		if before.unread != after.unread || (after.read != before.read && (before.read.IsZero() || !before.read.After(reader.watchUntil))) ||
			slices.ContainsFunc(reader.ips, func(ip netip.Addr) bool { return !slices.Equal(before.byIP[ip], after.byIP[ip]) }) {
			s.Wake(key)
		}
	}
}
