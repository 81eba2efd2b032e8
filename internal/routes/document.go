package routes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/lifecycle"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

const formatVersion = 1

// document is one cluster's projections, each in protobuf's JSON form.
type document struct {
	FormatVersion int               `json:"formatVersion"`
	Projections   []json.RawMessage `json:"projections"`
}

// Location is where a cluster keeps its document.
func Location(nacosNamespace, origin string) nacos.Configuration {
	return nacos.Configuration{Namespace: nacosNamespace, Group: "nacos-registrar", DataID: "routes." + origin}
}

// Encode always gives the same text for the same projections, so that an unchanged document is not written.
func Encode(projections []*Projection) string {
	stored := document{FormatVersion: formatVersion, Projections: make([]json.RawMessage, len(projections))}
	for i, projection := range projections {
		stored.Projections[i] = encode(projection)
	}
	text, _ := json.Marshal(stored)
	return string(text)
}

// encode fails only on invalid UTF-8, which does not survive the API server's JSON.
func encode(projection *Projection) json.RawMessage {
	loose, _ := protojson.Marshal(projection)
	compact, _ := json.Marshal(json.RawMessage(loose)) // protojson varies its spaces from one build to the next.
	return compact
}

// sizeOf is what a projection adds to a document, once it has a version.
func sizeOf(p *Projection) int {
	return len(encode(&Projection{Service: p.GetService(), Routes: p.GetRoutes(), Version: version(time.Time{})})) + len(",")
}

// Decode returns the projections in a cluster's document, or why none of them can be trusted. The origin
// is the one whose location was read, whatever the contents say.
func Decode(text, origin string) ([]*Projection, lifecycle.Cause) {
	malformed := func(err error) ([]*Projection, lifecycle.Cause) {
		return nil, lifecycle.Because(v1alpha1.PeerMalformed, "The document is malformed: %s. Check that its cluster's controller runs, and that nothing else writes to it.", err)
	}
	// Another format may give the other fields other types, so a failure here still leaves the version.
	var stored document
	err := json.Unmarshal([]byte(text), &stored)
	switch {
	case stored.FormatVersion != 0 && stored.FormatVersion != formatVersion:
		return nil, lifecycle.Because(v1alpha1.PeerUnknownFormat,
			"The document has format version %d, and this controller reads only %d. Upgrade this controller.", stored.FormatVersion, formatVersion)
	case err != nil || stored.FormatVersion == 0 || stored.Projections == nil:
		return malformed(errors.New("it must be a JSON object with formatVersion and projections"))
	}

	var projections []*Projection
	seen := map[string]bool{}
	for i, raw := range stored.Projections {
		p := &Projection{}
		if protojson.Unmarshal(raw, p) != nil {
			return malformed(fmt.Errorf("projections[%d] has a field that is unknown or of the wrong type", i))
		}
		if err := cmp.Or(check(p), need(isVersion(p.GetVersion()), "version must be a UTC time with nine digits after the second"),
			need(!seen[p.GetService()], "service has an earlier projection")); err != nil {
			return malformed(fmt.Errorf("projections[%d].%w", i, err))
		}
		p.OriginCluster, seen[p.GetService()] = origin, true
		projections = append(projections, p)
	}
	return projections, lifecycle.Cause{}
}
