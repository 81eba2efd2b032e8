package watchtest

import (
	"fmt"
	"strings"
)

const canary = `{"service":"shop/%[1]s","version":"2026-01-02T12:00:00.000000000Z","routes":[{
	"matches":[{"prefix":"/v2","headers":[{"name":"lane","value":"blue"}]}],
	"backends":[{"service":"shop/%[1]s-next","cluster":"%[1]s-next.shop.aether.internal","weight":10},
		{"service":"shop/%[1]s","cluster":"%[1]s.shop.aether.internal","weight":90}],
	"timeout":"2s"}]}`

// RoutesDocument returns what a peer would keep in Nacos for services of [Namespace] that each have a canary.
func RoutesDocument(services ...string) string {
	projections := make([]string, len(services))
	for i, service := range services {
		projections[i] = fmt.Sprintf(canary, service)
	}
	return `{"formatVersion":1,"projections":[` + strings.Join(projections, ",") + `]}`
}
