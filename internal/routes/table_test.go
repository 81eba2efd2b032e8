package routes

import (
	"errors"
	"strings"
	"testing"
	"time"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

var (
	east, west = Source{"default", "east"}, Source{"default", "west"}
	errDown    = errors.New("down")
)

// wantListing compares the origins and hours that a table lists, or the start of its error.
func wantListing(t *testing.T, table *Table, want string) {
	t.Helper()
	var got []string
	listing, err := table.List()
	for _, p := range listing.GetProjections() {
		got = append(got, p.GetOriginCluster()+"@"+p.GetVersion()[11:13])
	}
	if (err == nil && strings.Join(got, " ") != want) || (err != nil && (want == "" || !strings.Contains(err.Error(), want))) {
		t.Errorf("got %v, %v, want %q", got, err, want)
	}
}

func TestATableAnswersOnceEverySourceWasFetched(t *testing.T) {
	var table Table
	wantListing(t, &table, "still starting")
	table.Expect()
	wantListing(t, &table, "")

	table.Expect(west, east)
	table.Record(west, stored, nil, noon)
	table.Record(east, "", errDown, noon)
	wantListing(t, &table, "not yet read the routes of east")
	table.Record(east, "", nil, noon)
	wantListing(t, &table, "west@12")
	table.Record(east, stored, nil, noon)
	wantListing(t, &table, "east@12 west@12")

	twin := Source{"second", "east"}
	table.Expect(east, twin)
	table.Record(west, stored, nil, noon)
	table.Record(twin, strings.Replace(stored, "T12", "T13", 1), nil, noon)
	wantListing(t, &table, "east@13")
}

func TestABadReadLeavesTheLastGoodCopy(t *testing.T) {
	for reason, bad := range map[string]struct {
		text string
		err  error
	}{
		v1alpha1.PeerNotRead:       {err: errDown},
		v1alpha1.PeerTooLarge:      {err: nacos.ErrConfigurationTooLarge},
		v1alpha1.PeerMalformed:     {text: "{"},
		v1alpha1.PeerUnknownFormat: {text: `{"formatVersion":2}`},
	} {
		t.Run(reason, func(t *testing.T) {
			var table Table
			table.Expect(east, west)
			table.Record(west, stored, nil, noon)
			if table.Record(east, bad.text, bad.err, noon); reason != v1alpha1.PeerNotRead {
				wantListing(t, &table, "west@12") // With no good copy yet, it still holds up no other peer.
			}
			for range 2 {
				table.Record(east, stored, nil, noon)
				if got := table.Reading(east); got.Stale() {
					t.Errorf("after a good read: %+v", got.Cause)
				}
				table.Record(east, bad.text, bad.err, noon.Add(time.Hour))
				table.Record(west, strings.Replace(stored, "T12", "T13", 1), nil, noon)
				wantListing(t, &table, "east@12 west@13")
				if got := table.Reading(east); got.Reason != reason || !got.Stale() || !got.Time.Equal(noon) {
					t.Errorf("got %+v at %s", got.Cause, got.Time)
				}
			}
		})
	}
}

func TestALostDocumentIsServedUntilItsClusterCouldHaveRestoredIt(t *testing.T) {
	var table Table
	table.Expect(west)
	now := noon
	for _, read := range []struct {
		text, want string
	}{{stored, "west@12"}, {"", "west@12"}, {"", "west@12"}, {stored, "west@12"}, {"", "west@12"}, {"", "west@12"}, {"", ""}} {
		now = now.Add(10 * time.Second)
		table.Record(west, read.text, nil, now)
		wantListing(t, &table, read.want)
	}
}
