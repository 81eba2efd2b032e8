package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

// guess drafts a policy from the flags, else the workload's settings, else the defaults.
func (p *plan) guess(w *workload) ([]draft, error) {
	o, s := p.options, w.settings.asSprings()
	wantedPort := cmp.Or(o.port, s.get(discovery+"port", "server.port"))
	port, err := choosePort(wantedPort, cli.Ports(&w.template.Spec))
	if err != nil {
		return nil, err
	}
	d := draft{selfRegistration: o.selfRegistration, isSprings: s.mention("spring."), Listing: v1alpha1.Listing{
		Endpoint: v1alpha1.Endpoint{Port: port, IPFamily: p.guessFamily(w)},
		Nacos: v1alpha1.NacosTarget{
			Namespace: cmp.Or(o.target.Namespace, s.get(discovery+"namespace")),
			Group:     cmp.Or(o.target.Group, s.get(discovery+"group")),
			Service:   cmp.Or(o.target.Service, s.get(discovery+"service", "spring.application.name")),
			Cluster:   cmp.Or(o.target.Cluster, s.get(discovery+"cluster-name")),
		},
		Metadata: maps.Clone(s.metadata),
	}}
	if weight, err := strconv.ParseFloat(s.get(discovery+"weight"), 64); err == nil {
		d.Weight = &weight
	}
	maps.DeleteFunc(d.Metadata, func(key, _ string) bool { return isReserved(key) })
	d.dropMetadata(w, "only a running pod knows the value", func(_, value string) bool { return isUnresolved(value) })

	var guessed []string
	for _, field := range []struct{ name, known, fallback string }{
		{"namespace", d.Nacos.Namespace, defaultNamespace},
		{"group", d.Nacos.Group, defaultGroup},
		{"service", d.Nacos.Service, w.name},
		{"cluster", d.Nacos.Cluster, defaultCluster},
		{"port", wantedPort, port.String()},
	} {
		if field.known == "" {
			guessed = append(guessed, fmt.Sprintf("%s %s", field.name, field.fallback))
		}
	}
	d.Nacos.Service = cmp.Or(d.Nacos.Service, w.name)
	if o.selfRegistration == "" {
		if w.settings.isDubbo() {
			d.selfRegistration = v1alpha1.SelfRegistrationSupervise
		} else if s.registersItself() {
			d.selfRegistration = v1alpha1.SelfRegistrationReplace
		}
		guessed = append(guessed, "selfRegistration "+string(cmp.Or(d.selfRegistration, v1alpha1.SelfRegistrationNone)))
	}
	if len(guessed) > 0 {
		w.notef("Guessed %s.", strings.Join(guessed, ", "))
	}
	return []draft{d}, nil
}
