// Package monitoring checks the metrics, the logs, the alert rules and the dashboard with promtool and a
// real Prometheus. Its tests have the build tag nacos: run make test-monitoring.
package monitoring
