package explain

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nacos-registrar.dev/nacos-registrar/internal/helm"
)

// edit says how to change an object so that the change lasts. After kubectl edit, Argo CD and Flux would undo it,
// and the next upgrade by Helm 4 would fail on a conflict.
func (f *facts) edit(kind string, object metav1.Object) string {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	flux := func(controller string) string {
		return labels[controller+".toolkit.fluxcd.io/namespace"] + "/" + labels[controller+".toolkit.fluxcd.io/name"]
	}
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	byArgo := func(fields metav1.ManagedFieldsEntry) bool { return fields.Manager == "argocd-controller" }
	switch release := annotations[helm.ReleaseAnnotation]; {
	case flux("helm") != "/":
		return "change the values of Flux's HelmRelease " + flux("helm") + " in Git"
	case flux("kustomize") != "/":
		return "change its manifest in Git, for Flux's Kustomization " + flux("kustomize")
	case application != "":
		return "change it in Git, for Argo CD's Application " + application
	case slices.ContainsFunc(object.GetManagedFields(), byArgo):
		return "change it in Git, for Argo CD"
	case release != "":
		return fmt.Sprintf("change the values of the Helm release %s in namespace %s, with helm upgrade", release, annotations[helm.NamespaceAnnotation])
	case labels["app.kubernetes.io/managed-by"] == "Helm":
		return "change the chart's values, and apply the output of helm template again"
	default:
		return f.kubectl(object.GetNamespace(), "edit", kind, object.GetName())
	}
}

func (f *facts) editServer(name string) string {
	if server := f.server(name); server != nil {
		return f.edit("nacosserver", server)
	}
	return "ask an administrator, who manages NacosServer " + name
}

func (f *facts) editPolicy(name string) string {
	if policy := f.policy(name); policy != nil {
		return f.edit("rpol", policy)
	}
	return "change RegistrationPolicy " + name
}
