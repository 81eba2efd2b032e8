package routes

import (
	"encoding/json"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registrarv1"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"
)

func show(session *cli.Session, format cli.Format, projections []*registryv1.ServiceConfigProjection) error {
	switch {
	case format.Structured():
		// Defaults are written out, so that a weight of 0 shows.
		text, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(&registrarv1.ListAllConfigResponse{Projections: projections})
		if err != nil {
			return err
		}
		return cli.Encode(session.Out, format, json.RawMessage(text))
	case len(projections) == 0:
		session.Err.Linef("There are no routes. A NacosServer shares those of its policies once it has spec.routes.")
	default:
		session.Out.Table(rowsOf(projections))
	}
	return nil
}

// rowsOf gives each match a row.
func rowsOf(projections []*registryv1.ServiceConfigProjection) [][]cli.Cell {
	rows := [][]cli.Cell{cli.Cells("SERVICE", "ORIGIN", "VERSION", "MATCH", "BACKENDS", "TIMEOUT")}
	for _, p := range projections {
		for _, route := range p.GetRoutes() {
			var backends []string
			for _, backend := range route.GetBackends() {
				backends = append(backends, fmt.Sprintf("%s=%d", backend.GetService(), backend.GetWeight()))
			}
			timeout := "-"
			if route.GetTimeout() != nil {
				timeout = route.GetTimeout().AsDuration().String()
			}
			for _, match := range route.GetMatches() {
				rows = append(rows, cli.Cells(p.GetService(), p.GetOriginCluster(), p.GetVersion(), describe(match), strings.Join(backends, ","), timeout))
			}
		}
	}
	return rows
}

func describe(match *registryv1.GammaMatch) string {
	text := "prefix " + match.GetPrefix()
	if match.GetExact() != "" {
		text = "exact " + match.GetExact()
	} else if match.GetRegex() != "" {
		text = "regex " + match.GetRegex()
	}
	for _, header := range match.GetHeaders() {
		text += fmt.Sprintf(" %s=%q", header.GetName(), header.GetValue())
	}
	return text
}
