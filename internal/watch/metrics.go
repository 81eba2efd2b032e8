package watch

import "github.com/prometheus/client_golang/prometheus"

// The reasons for a drop.
const (
	dropSlow     = "slow"
	dropReplaced = "replaced"
	dropLimit    = "limit"
)

// collector holds one server's metrics.
type collector struct {
	watchers prometheus.Gauge
	resends  prometheus.Counter
	drops    *prometheus.CounterVec
}

func newCollector() *collector {
	c := &collector{
		watchers: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "nacos_registrar_watch_watchers",
			Help: "Watch streams that are open on this replica.",
		}),
		resends: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "nacos_registrar_watch_resends_total",
			Help: "Watchers that asked to resume, but held other contents and were sent a full snapshot.",
		}),
		drops: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "nacos_registrar_watch_drops_total",
			Help: "Watch streams that the server ended: slow, replaced by one of the same name, or refused at the limit.",
		}, []string{"reason"}),
	}
	// A series that starts at zero lets rate() see the first drop.
	for _, reason := range []string{dropSlow, dropReplaced, dropLimit} {
		c.drops.WithLabelValues(reason)
	}
	return c
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, descriptions)
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(samples chan<- prometheus.Metric) {
	c.watchers.Collect(samples)
	c.resends.Collect(samples)
	c.drops.Collect(samples)
}
