package nacos

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
)

// onePage asks for everything at once: versions number their pages differently, and keep no order between requests.
const onePage = "&pageNo=1&pageSize=1000000"

// CatalogEntry is an instance as operators see it.
type CatalogEntry struct {
	Service Service
	IP      string
	Port    int
	Weight  float64
	Healthy bool
	// Offline entries are hidden from consumers.
	Offline  bool
	Metadata map[string]string
}

// catalogService is a service and its instances on the wire.
type catalogService struct {
	Name     string `json:"serviceName"`
	Group    string `json:"groupName"`
	Clusters map[string]struct {
		Hosts []struct {
			host
			// Valid is v1's word for healthy.
			Valid   bool `json:"valid"`
			Enabled bool `json:"enabled"`
		} `json:"hosts"`
	} `json:"clusterMap"`
}

// Catalog returns the instances of every group and service in a namespace, in no order, with one request.
// It takes the right to read the whole namespace, and on Nacos 3 a login. r-nacos has no such call.
func (c *Client) Catalog(ctx context.Context, namespace string) ([]CatalogEntry, error) {
	req := request{
		query:   "namespaceId=" + url.QueryEscape(namespace) + "&withInstances=true" + onePage,
		service: &Service{Namespace: namespace, Group: "*", Name: "*"},
	}
	var services []catalogService
	err := c.inspect(ctx, req, "/v1/ns/catalog/services", "/v3/admin/ns/service/list", func(r reply) (err error) {
		services, err = readCatalog(r)
		return err
	})
	var size int
	for _, service := range services {
		for _, cluster := range service.Clusters {
			size += len(cluster.Hosts)
		}
	}
	entries := slices.Grow([]CatalogEntry(nil), size)
	for _, service := range services {
		for name, cluster := range service.Clusters {
			for _, h := range cluster.Hosts {
				entries = append(entries, CatalogEntry{
					Service: Service{Namespace: namespace, Group: service.Group, Name: service.Name, Cluster: name},
					IP:      h.IP, Port: h.Port, Weight: h.Weight, Healthy: h.Healthy || h.Valid, Offline: !h.Enabled, Metadata: h.Metadata,
				})
			}
		}
	}
	return entries, err
}

// readCatalog reads v1's bare list, or v3's page in its envelope.
func readCatalog(r reply) ([]catalogService, error) {
	if err := r.failure(); err != nil {
		return nil, err
	}
	var bare []catalogService
	if json.Unmarshal(r.body, &bare) == nil {
		return bare, nil
	}
	var envelope struct {
		Data struct {
			Page []catalogService `json:"pageItems"`
		} `json:"data"`
	}
	switch {
	case json.Unmarshal(r.body, &envelope) == nil && envelope.Data.Page != nil:
		return envelope.Data.Page, nil
	case r.mentions(`"serviceList"`):
		return nil, unsupported("the server cannot list a whole namespace: Nacos can, but r-nacos cannot")
	}
	return nil, r.malformed()
}

// NamespacesInUse returns the sorted IDs under which services are registered, including IDs that were never
// created and so are not among [Client.Namespaces]. Only Nacos 1 and 2 tell, to a login that may read public.
func (c *Client) NamespacesInUse(ctx context.Context) ([]string, error) {
	const path = "/v1/ns/service/names"
	var found struct {
		Services map[string][]string `json:"services"`
		// Nacos 2 misspells the key.
		Misspelt map[string][]string `json:"META-INF/services"`
	}
	// The search names every namespace that it looked in, even if it found nothing there.
	err := c.inspect(ctx, request{query: "expr=" + ProbeService, service: &probeService}, path, path, func(r reply) error {
		if err := r.failure(); err != nil {
			return err
		}
		if json.Unmarshal(r.body, &found) != nil || (found.Services == nil && found.Misspelt == nil) {
			return r.malformed()
		}
		return nil
	})
	if found.Services == nil {
		found.Services = found.Misspelt
	}
	return slices.Sorted(maps.Keys(found.Services)), err
}
