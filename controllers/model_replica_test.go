package controllers

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/controllers/leader"
	"nacos-registrar.dev/nacos-registrar/controllers/pods"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
)

const modelInstallation = "model"

var (
	watchedKinds = []string{"Pod", "InstanceRegistration", "RegistrationPolicy", "NacosServer"}
	errCrashed   = errors.New("the process has crashed")
)

// replica is the real controller, with its informers and work queues turned by hand.
type replica struct {
	*controller

	api     *fakeAPI
	cache   *objects
	network http.RoundTripper
	// steps each run one queued reconcile, and report whether there was one.
	steps   []func() bool
	endTerm context.CancelFunc

	stale, crashed atomic.Bool
	// writesLeft, when positive, counts down the writes to Kubernetes and Nacos until a crash.
	writesLeft atomic.Int32
}

func startReplica(api *fakeAPI, nacos *nacostest.Server) (*replica, error) {
	r := &replica{api: api, cache: &objects{byName: map[string]client.Object{}}, network: nacos.Transport()}
	options := DefaultOptions()
	options.Namespace, options.InstallationID, options.AuditInterval = "home", modelInstallation, 20*time.Second
	r.controller = newController(world{
		client: fakeClient{cache: r.cache, api: api, guard: r.guard}, live: api,
		pods:   pods.Store{Indexer: toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, pods.Indexers())},
		events: &events.FakeRecorder{}, log: logr.Discard(), transport: r,
		fresh: func() bool { return !r.stale.Load() },
	}, options)
	r.steps = []func() bool{turnByHand(r.audits), turnByHand(r.ledgerWrites)}
	for _, l := range r.keyedLoops() {
		r.steps = append(r.steps, turnByHand(l))
	}
	for _, kind := range watchedKinds {
		api.events[kind] = nil
		for _, object := range api.all(kind) {
			api.events[kind] = append(api.events[kind], event{after: object})
		}
	}
	return r, r.beginTerm()
}

func (r *replica) beginTerm() error {
	for _, kind := range watchedKinds {
		for len(r.api.events[kind]) > 0 {
			r.deliver(kind)
		}
	}
	r.stale.Store(false)
	var term context.Context
	term, r.endTerm = context.WithCancel(context.Background())
	return r.takeOver(term)
}

func (r *replica) loseLock() {
	r.stale.Store(true)
	r.endTerm()
	r.pause()
}

func (r *replica) stop() {
	r.loseLock()
	r.StandDown()
}

func (r *replica) guard(write func() error) error {
	if r.stale.Load() || r.crashed.Load() {
		return leader.ErrStaleLock
	}
	defer r.countWrite()
	return write()
}

func (r *replica) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.crashed.Load() {
		return nil, errCrashed
	}
	if request.Method == http.MethodPost || request.Method == http.MethodDelete {
		defer r.countWrite()
	}
	return r.network.RoundTrip(request)
}

func (r *replica) countWrite() {
	if r.writesLeft.Add(-1) == 0 {
		r.crashed.Store(true)
	}
}

// deliver hands the oldest event of a kind to the cache and the triggers, and reports whether there was one.
func (r *replica) deliver(kind string) bool {
	if len(r.api.events[kind]) == 0 {
		return false
	}
	e := r.api.events[kind][0]
	r.api.events[kind] = r.api.events[kind][1:]
	r.cache.apply(e)
	switch kind {
	case "Pod":
		r.deliverPod(sides[corev1.Pod](e))
	case "InstanceRegistration":
		r.registrationChanged(sides[v1alpha1.InstanceRegistration](e))
	case "RegistrationPolicy":
		r.policyChanged(sides[v1alpha1.RegistrationPolicy](e))
	case "NacosServer":
		r.serverChanged(sides[v1alpha1.NacosServer](e))
	}
	return true
}

func sides[T any](e event) (before, after *T) {
	before, _ = any(e.before).(*T)
	after, _ = any(e.after).(*T)
	return before, after
}

func (r *replica) deliverPod(before, after *corev1.Pod) {
	var was, now *pods.Pod
	if before != nil {
		was = pods.Reduce(before)
		_ = r.pods.Indexer.Delete(was)
	}
	if after != nil {
		now = pods.Reduce(after)
		_ = r.pods.Indexer.Add(now)
	}
	r.podChanged(was, now)
}

// drain does all that can be done without time passing.
func (r *replica) drain() {
	for progress := true; progress; {
		synctest.Wait()
		progress = false
		for _, kind := range watchedKinds {
			progress = r.deliver(kind) || progress
		}
		for _, step := range r.steps {
			progress = step() || progress
		}
	}
}

type handQueue[Key comparable] struct {
	mu  sync.Mutex
	due map[Key]time.Time
	// order keeps runs repeatable.
	order []Key
}

func (q *handQueue[Key]) AddWithOpts(options priorityqueue.AddOpts, keys ...Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, key := range keys {
		at, queued := q.due[key]
		if !queued {
			q.order = append(q.order, key)
		}
		if due := time.Now().Add(options.After); !queued || due.Before(at) {
			q.due[key] = due
		}
	}
}

func (q *handQueue[Key]) next() (key Key, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.order, func(key Key) bool { return !q.due[key].After(time.Now()) })
	if i < 0 {
		return key, false
	}
	key = q.order[i]
	q.order = slices.Delete(q.order, i, i+1)
	delete(q.due, key)
	return key, true
}

func turnByHand[Key comparable](l *loop[Key]) func() bool {
	queue := &handQueue[Key]{due: map[Key]time.Time{}}
	l.queue = queue
	return func() bool {
		key, ok := queue.next()
		if !ok {
			return false
		}
		if result, err := l.Reconcile(context.Background(), key); err != nil || result.RequeueAfter > 0 {
			queue.AddWithOpts(priorityqueue.AddOpts{After: max(result.RequeueAfter, 100*time.Millisecond)}, key)
		}
		return true
	}
}
