package nacos

import (
	"context"
	"net/http"
	"net/url"
)

// Entry is an instance as consumers see it.
type Entry struct {
	IP        string
	Port      int
	Weight    float64
	Healthy   bool
	Ephemeral bool
	Metadata  map[string]string
}

// host is an entry on the wire.
type host struct {
	IP        string            `json:"ip"`
	Port      int               `json:"port"`
	Weight    float64           `json:"weight"`
	Healthy   bool              `json:"healthy"`
	Ephemeral bool              `json:"ephemeral"`
	Cluster   string            `json:"clusterName"`
	Metadata  map[string]string `json:"metadata"`
}

// List returns the entries of one cluster of a service, healthy or not, with one request.
// Nacos leaves out those that an operator took offline, and its lists trail writes by up to two seconds.
func (c *Client) List(ctx context.Context, service Service) ([]Entry, error) {
	if err := service.Validate(); err != nil {
		return nil, err
	}
	via, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	err = c.send(ctx, via, via.dialect.listRequest(OpList, service), func(r reply) (err error) {
		entries, err = via.dialect.readList(r, service.Cluster)
		return err
	})
	return entries, err
}

func (d *dialect) listRequest(op Operation, service Service) request {
	req := request{
		op:      op,
		method:  http.MethodGet,
		path:    d.listPath,
		query:   service.query() + "&" + d.clusterFilter + "=" + url.QueryEscape(service.Cluster) + "&healthyOnly=false",
		service: &service,
		timeout: requestTimeout,
	}
	if op != OpProbe {
		req.limit = maxListBytes
	}
	return req
}

// readList filters by cluster itself, because r-nacos does not.
func (d *dialect) readList(r reply, cluster string) ([]Entry, error) {
	hosts, err := d.readHosts(r)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(hosts))
	for _, h := range hosts {
		if h.IP == "" {
			return nil, r.malformed()
		}
		if h.Cluster == cluster {
			entries = append(entries, Entry{IP: h.IP, Port: h.Port, Weight: h.Weight, Healthy: h.Healthy, Ephemeral: h.Ephemeral, Metadata: h.Metadata})
		}
	}
	return entries, nil
}
