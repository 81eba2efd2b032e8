package metrics

import "github.com/prometheus/client_golang/prometheus"

var (
	// RoutesStale is 1 while the last read of a cluster's routes failed. Every replica reports it.
	RoutesStale = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nacos_registrar_routes_stale",
		Help: "Whether this replica's last read of a cluster's routes failed.",
	}, []string{"server", "origin"})
	// RoutesLastRead is absent until a read has succeeded.
	RoutesLastRead = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nacos_registrar_routes_last_read_timestamp_seconds",
		Help: "When this replica last read a cluster's routes with success.",
	}, []string{"server", "origin"})
	// RoutedServices counts the projections in the last good copy.
	RoutedServices = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nacos_registrar_routes_services",
		Help: "Services for which this replica holds a cluster's routes.",
	}, []string{"server", "origin"})
	// RoutesPublished is 1 while a server's RoutesPublished condition is True. The leader reports it.
	RoutesPublished = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nacos_registrar_routes_published",
		Help: "Whether Nacos has this cluster's current routes.",
	}, []string{"server"})
)
