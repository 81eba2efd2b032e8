// Package supervisor has the reads and writes of a SupervisedInstance's reconcile. Its rules are in
// internal/supervision.
package supervisor

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/internal/kube"
	"nacos-registrar.dev/nacos-registrar/controllers/nodes"
	"nacos-registrar.dev/nacos-registrar/controllers/policy"
	"nacos-registrar.dev/nacos-registrar/controllers/server"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/internal/supervision"
)

// Config is what a [Supervisor] needs.
type Config struct {
	Client       client.Client
	Events       events.EventRecorder
	Policies     *policy.Index
	Nodes        *nodes.Census
	Servers      *server.Pool
	Installation string
	// Fresh reports whether this replica may write to Nacos now.
	Fresh func() bool
	// Wake asks for a reconcile of an instance, and Look for a read of a catalog.
	Wake func(types.NamespacedName)
	Look func(after time.Duration, scopes ...Scope)
}

// Scope is one namespace of one NacosServer. All its supervised pods share one catalog.
type Scope struct{ Server, Namespace string }

func scopeOf(object *v1alpha1.SupervisedInstance) Scope {
	return Scope{object.Spec.Nacos.Server, object.Spec.Nacos.Namespace}
}

// Supervisor remembers what this leader has read and sent. None of it is needed by the next.
type Supervisor struct {
	Config
	writes   kube.Writes
	verdicts *utilcache.Expiring

	mu        sync.Mutex
	instances map[types.NamespacedName]*instance
	catalogs  map[Scope]*catalog
	// busy has the IPs whose marks are being decided or written.
	busy map[claim]bool
}

type claim struct {
	Scope
	ip netip.Addr
}

type instance struct {
	uid, pod types.UID
	scope    Scope
	// These belong to the instance's reconcile.
	sent    map[supervision.Address]supervision.Write
	left    map[supervision.Address]time.Time
	failure lifecycle.Cause
	// These need the supervisor's lock. Each read of the catalog that begins before watchUntil wakes the instance.
	ips        []netip.Addr
	watchUntil time.Time
}

// New returns a supervisor that knows nothing yet.
func New(config Config) *Supervisor {
	s := &Supervisor{Config: config, verdicts: utilcache.NewExpiring(), busy: map[claim]bool{}}
	s.Reset()
	return s
}

// Reset forgets what was read and sent, since another leader may have written meanwhile.
func (s *Supervisor) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.instances, s.catalogs = map[types.NamespacedName]*instance{}, map[Scope]*catalog{}
}

// Forget drops an instance that is gone.
func (s *Supervisor) Forget(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(key)
}

func (s *Supervisor) forget(key types.NamespacedName) {
	if known := s.instances[key]; known != nil && s.catalogs[known.scope] != nil {
		delete(s.catalogs[known.scope].readers, key)
	}
	delete(s.instances, key)
}

func (s *Supervisor) instanceOf(object *v1alpha1.SupervisedInstance) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := client.ObjectKeyFromObject(object)
	if known := s.instances[key]; known == nil || known.uid != object.UID {
		s.forget(key)
		s.instances[key] = &instance{
			uid: object.UID, pod: object.Spec.Pod.UID, scope: scopeOf(object),
			sent: map[supervision.Address]supervision.Write{}, left: map[supervision.Address]time.Time{},
		}
	}
	return s.instances[key]
}

// Scopes returns the catalogs that are being read from a server.
func (s *Supervisor) Scopes(server string) (scopes []Scope) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for scope := range s.catalogs {
		if scope.Server == server {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// Claim returns nil while another reconcile works at one of the entries' IPs. Without it, a pod that has left an
// address could decide to show it, and do so just after the next pod has hidden it.
func (s *Supervisor) Claim(object *v1alpha1.SupervisedInstance) (release func()) {
	return s.claim(scopeOf(object), ipsOf(object.Status.Entries)...)
}

func (s *Supervisor) claim(scope Scope, ips ...netip.Addr) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(ips, func(ip netip.Addr) bool { return s.busy[claim{scope, ip}] }) {
		return nil
	}
	for _, ip := range ips {
		s.busy[claim{scope, ip}] = true
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, ip := range ips {
			delete(s.busy, claim{scope, ip})
		}
	}
}

func ipsOf(entries []v1alpha1.SupervisedEntry, more ...netip.Addr) []netip.Addr {
	for _, entry := range entries {
		more = append(more, supervision.AddressOf(entry).Addr())
	}
	slices.SortFunc(more, netip.Addr.Compare)
	return slices.Clone(slices.Compact(more))
}
