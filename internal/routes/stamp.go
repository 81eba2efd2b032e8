package routes

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"
)

const (
	// versionLayout has a fixed width, because clients compare versions as strings.
	versionLayout = "2006-01-02T15:04:05.000000000Z"
	// maxSkew is the lead beyond which a stored version is taken for damage, and not for another node's clock.
	maxSkew = 24 * time.Hour
)

// Stamp returns the wanted projections with versions, ordered by service. One whose routes are those of the
// latest known keeps its version. Any other gets a greater one, even if the clock has gone back.
func Stamp(wanted, known []*Projection, now time.Time) []*Projection {
	latest, horizon := map[string]*Projection{}, version(now.Add(maxSkew))
	for _, p := range known {
		if p.GetVersion() > latest[p.GetService()].GetVersion() && p.GetVersion() < horizon {
			latest[p.GetService()] = p
		}
	}
	stamped := make([]*Projection, len(wanted))
	for i, p := range wanted {
		stamped[i] = &Projection{Service: p.GetService(), Routes: p.GetRoutes(), Version: nextVersion(latest[p.GetService()], p, now)}
	}
	slices.SortFunc(stamped, func(a, b *Projection) int { return cmp.Compare(a.GetService(), b.GetService()) })
	return stamped
}

func nextVersion(before, after *Projection, now time.Time) string {
	last, err := time.Parse(versionLayout, before.GetVersion())
	switch {
	case err != nil:
		return version(now)
	case slices.EqualFunc(before.GetRoutes(), after.GetRoutes(), func(a, b *registryv1.GammaRoute) bool { return proto.Equal(a, b) }):
		return before.GetVersion()
	default:
		return max(version(now), version(last.Add(time.Nanosecond)))
	}
}

func version(at time.Time) string { return at.UTC().Format(versionLayout) }

func isVersion(text string) bool {
	at, err := time.Parse(versionLayout, text)
	return err == nil && version(at) == text
}
