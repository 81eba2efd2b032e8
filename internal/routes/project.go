package routes

import (
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/utils/ptr"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/pkg/watch"
	"nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"
)

func serviceOf(policy *v1alpha1.RegistrationPolicy) string {
	return watch.ServiceName(policy.Namespace, policy.Spec.Template.Nacos.Service)
}

// project puts a policy's routes in the protocol's terms. Every name that it makes is in the policy's namespace.
func project(policy *v1alpha1.RegistrationPolicy, meshDomain string) *Projection {
	projection := &Projection{Service: serviceOf(policy)}
	for _, route := range policy.Spec.Routes {
		projected := &registryv1.GammaRoute{}
		for _, match := range route.Matches {
			projected.Matches = append(projected.Matches, projectMatch(match))
		}
		for _, backend := range route.Backends {
			service := watch.ServiceName(policy.Namespace, backend.Service)
			namespace, name, _ := strings.Cut(service, "/")
			projected.Backends = append(projected.Backends, &registryv1.GammaBackend{
				Service: service, Cluster: name + "." + namespace + "." + meshDomain, Weight: uint32(ptr.Deref(backend.Weight, 1)),
			})
		}
		if route.Timeout != nil {
			projected.Timeout = durationpb.New(route.Timeout.Duration)
		}
		projection.Routes = append(projection.Routes, projected)
	}
	return projection
}

func projectMatch(match v1alpha1.RouteMatch) *registryv1.GammaMatch {
	projected := &registryv1.GammaMatch{Prefix: string(match.Prefix), Exact: string(match.Exact), Regex: match.Regex}
	for _, header := range match.Headers {
		projected.Headers = append(projected.Headers, &registryv1.GammaHeaderMatch{Name: header.Name, Value: header.Value})
	}
	return projected
}
