package watch

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"nacos-registrar.dev/nacos-registrar/pkg/watch"
)

// The real client talks gRPC to two real servers, in fake time. A failure prints its seed, which
// -rapid.seed replays, and -rapid.checks sets how many runs there are.
func TestAClientsCacheEqualsTheSnapshotThatItsVersionNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t)
			t.Repeat(map[string]func(*rapid.T){
				"change":  w.change,
				"undo":    w.undo,
				"sync":    w.sync,
				"restart": w.restart,
				"filter":  w.refilter,
				"read":    w.read,
				"drain":   func(t *rapid.T) { w.readAll(t) },
				"cut":     w.cut,
				"wait":    func(*rapid.T) { time.Sleep(markerInterval) },
				"":        w.verify,
			})
			w.settle(t)
		})
	})
}

// world is the truth, two replicas that each lag it in their own way, and a client.
type world struct {
	t *rapid.T
	// history ends with the truth.
	history  []contents
	replicas [2]*replica
	seen     [2]contents
	// named holds the contents behind each version that a replica has had, and versions the reverse.
	named    map[string]contents
	versions map[string]string

	link   *link
	conns  [2]*grpc.ClientConn
	at     int
	client *watch.Client
	filter watch.Filter
}

func newWorld(t *rapid.T) *world {
	w := &world{
		t:        t,
		history:  []contents{rapid.MapOf(rapid.SampledFrom(modelNames), anyEntry).Draw(t, "contents")},
		named:    map[string]contents{},
		versions: map[string]string{},
		link:     &link{passes: make(chan struct{}), cuts: make(chan error)},
		filter:   anyFilter.Draw(t, "filter"),
	}
	w.start(t, 0)
	w.start(t, 1)
	w.client = runClient(t, w.link, w.filter)
	return w
}

func (w *world) truth() contents { return w.history[len(w.history)-1] }

func (w *world) start(t *rapid.T, i int) {
	w.replicas[i], w.seen[i] = inMemory(w.t, 10), contents{}
	w.catchUp(t, i)
	w.replicas[i].MarkSynced()
	w.conns[i] = w.replicas[i].dial()
	w.link.conn.Store(w.conns[w.at])
}

// catchUp tells a replica the truth in any order, as a relist would.
func (w *world) catchUp(t *rapid.T, i int) {
	for _, name := range rapid.Permutation(modelNames).Draw(t, "order") {
		w.truth()[name].tell(w.replicas[i], name)
		w.seen[i] = maps.Clone(w.seen[i])
		w.seen[i][name] = w.truth()[name]

		version, all := w.replicas[i].version(), strings.Join(w.seen[i].expected(watch.All()), "")
		if _, used := w.named[version]; used && w.versions[all] != version {
			t.Fatalf("%s names both %v and %v", version, w.named[version], w.seen[i])
		} else if !used && w.versions[all] != "" {
			t.Fatalf("%v is both %s and %s", w.seen[i], version, w.versions[all])
		}
		w.named[version], w.versions[all] = w.seen[i], version
	}
}

func (w *world) change(t *rapid.T) {
	next := maps.Clone(w.truth())
	next[rapid.SampledFrom(modelNames).Draw(t, "name")] = rapid.OneOf(anyEntry, rapid.Just(entry{})).Draw(t, "entry")
	w.history = append(w.history, next)
	w.catchUp(t, w.at)
}

// undo returns to earlier contents, which makes an old version current again.
func (w *world) undo(t *rapid.T) {
	back := rapid.IntRange(1, len(w.history)).Draw(t, "back")
	w.history = append(w.history, w.history[len(w.history)-back])
	w.catchUp(t, w.at)
}

func (w *world) sync(t *rapid.T) { w.catchUp(t, rapid.IntRange(0, 1).Draw(t, "replica")) }

func (w *world) restart(t *rapid.T) {
	i := rapid.IntRange(0, 1).Draw(t, "replica")
	w.replicas[i].stop()
	w.start(t, i)
}

func (w *world) refilter(t *rapid.T) {
	w.filter = anyFilter.Draw(t, "filter")
	check(t, w.client.SetFilter(w.filter))
}

func (w *world) read(t *rapid.T) {
	for range rapid.IntRange(1, 4).Draw(t, "messages") {
		w.link.pass()
		w.verify(t)
	}
}

func (w *world) readAll(t *rapid.T) {
	for w.link.pass() {
		w.verify(t)
	}
}

// cut breaks the stream wherever it stands, and lets the client come back, to either replica.
func (w *world) cut(t *rapid.T) {
	w.at = rapid.IntRange(0, 1).Draw(t, "replica")
	w.link.conn.Store(w.conns[w.at])
	w.link.cut(status.Error(rapid.SampledFrom([]codes.Code{codes.Unavailable, codes.Canceled, codes.DataLoss}).Draw(t, "code"), "cut"))
	time.Sleep(30 * time.Second)
}

// verify is stronger than equality at the current version: it holds at every version.
func (w *world) verify(t *rapid.T) {
	synctest.Wait()
	snapshot := w.client.Snapshot()
	if snapshot.Version == "" {
		return
	}
	named, known := w.named[snapshot.Version]
	if got, want := linesOf(snapshot), named.expected(w.filter); !known || !slices.Equal(got, want) {
		t.Fatalf("at %s the client holds\n%q, want\n%q", snapshot.Version, got, want)
	}
}

// settle proves that, left alone, the client comes to hold the current version.
func (w *world) settle(t *rapid.T) {
	w.catchUp(t, 0)
	w.catchUp(t, 1)
	for range 3 { // Read a broken stream to its end, then the next opening, then its marker.
		time.Sleep(30 * time.Second)
		w.readAll(t)
	}
	for _, r := range w.replicas {
		if got := w.client.Snapshot().Version; got != r.version() {
			t.Fatalf("the client stays at %q, and a replica at %q", got, r.version())
		}
	}
}
