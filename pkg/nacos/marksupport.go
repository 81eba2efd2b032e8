package nacos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// ErrUnsupported matches a failure of a call that this kind of server does not have.
var ErrUnsupported = errors.New("not supported by this server")

func unsupported(cause string) error {
	return &registrar.Error{Kind: registrar.ErrUnavailable, Cause: cause, Detail: ErrUnsupported}
}

// MarkSupport is how a server treats marks.
type MarkSupport uint8

// The kinds of support.
const (
	// NoMarks is Nacos 1.
	NoMarks MarkSupport = iota
	// MarksEraseSettings is Nacos 2 before 2.5, which erases a service's own settings when its last mark expires.
	MarksEraseSettings
	// MarksKeepSettings is Nacos 2.5 and later.
	MarksKeepSettings
)

// MarkSupport asks for the server's version. r-nacos has no marks, and can pass for Nacos 2 here: only
// [Client.Catalog] tells the two apart.
func (c *Client) MarkSupport(ctx context.Context) (MarkSupport, error) {
	var state struct {
		Version string `json:"version"`
	}
	var major, minor int
	err := c.read(ctx, "/v1/console/server/state", probeService, func(r reply) error {
		_ = json.Unmarshal(r.body, &state) // Anything else leaves the version unknown.
		return nil
	})
	if err != nil {
		return NoMarks, err
	}
	if _, err := fmt.Sscanf(state.Version, "%d.%d", &major, &minor); err == nil && major > 0 {
		return supportOf(major, minor), nil
	}
	// Nacos 3 has moved that call, and gateways often hide it. The newest API that answers gives the least version.
	for _, api := range []struct {
		path    string
		support MarkSupport
	}{{v3.listPath, MarksKeepSettings}, {"/v2/ns/instance/list", MarksEraseSettings}} {
		switch err := c.read(ctx, api.path, probeService, reply.failure); {
		case err == nil, errors.Is(err, errNoRights):
			return api.support, nil
		case !errors.Is(err, errNoSuchAPI):
			return NoMarks, err
		}
	}
	return NoMarks, nil
}

func supportOf(major, minor int) MarkSupport {
	switch {
	case major < 2:
		return NoMarks
	case major == 2 && minor < 5:
		return MarksEraseSettings
	default:
		return MarksKeepSettings
	}
}

type clusterSettings struct {
	Metadata map[string]string `json:"metadata"`
}

// HasSettings reports whether a service has a protectThreshold, metadata or a selector of its own, on Nacos 2.
func (c *Client) HasSettings(ctx context.Context, service Service) (bool, error) {
	var settings struct {
		ProtectThreshold float64           `json:"protectThreshold"`
		Metadata         map[string]string `json:"metadata"`
		Selector         struct {
			Type string `json:"type"`
		} `json:"selector"`
		Clusters []clusterSettings `json:"clusters"`
	}
	err := c.read(ctx, "/v1/ns/service", service, func(r reply) error {
		if r.mentions("service not found") {
			return nil
		}
		if err := r.failure(); err != nil {
			return err
		}
		if json.Unmarshal(r.body, &settings) != nil {
			return r.malformed()
		}
		return nil
	})
	return settings.ProtectThreshold > 0 || len(settings.Metadata) > 0 || (settings.Selector.Type != "" && settings.Selector.Type != "none") ||
		slices.ContainsFunc(settings.Clusters, func(cluster clusterSettings) bool { return len(cluster.Metadata) > 0 }), err
}

// read inspects a path that does not depend on the API in use.
func (c *Client) read(ctx context.Context, path string, service Service, read func(reply) error) error {
	return c.inspect(ctx, request{query: service.query(), service: &service}, path, path, read)
}
