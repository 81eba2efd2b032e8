// Package crds installs the CustomResourceDefinitions that this program was built with. Helm never
// upgrades a chart's crds folder, so the chart runs this in a job beforehand.
package crds

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"nacos-registrar.dev/nacos-registrar/config"
)

const (
	// fieldOwner is Helm's. Helm 4 applies a chart's CRDs at install without force, so a second owner
	// would make it refuse to install a newer version over those that an uninstall left.
	fieldOwner       = "helm"
	establishTimeout = time.Minute
)

// Install creates or upgrades each definition, and waits until the API server serves it. Labels and
// annotations that others have added stay. It needs get, create and patch on those definitions alone.
func Install(ctx context.Context, cluster *rest.Config) error {
	scheme := runtime.NewScheme()
	if err := apiextensionsv1.AddToScheme(scheme); err != nil {
		return err
	}
	c, err := client.New(cluster, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	definitions, err := embedded()
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		name := definition.GetName()
		err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(definition), client.FieldOwner(fieldOwner), client.ForceOwnership)
		if err != nil {
			return fmt.Errorf("applying %s: %w", name, err)
		}
		if err := awaitEstablished(ctx, c, name); err != nil {
			return fmt.Errorf("waiting for the API server to serve %s: %w", name, err)
		}
		log.FromContext(ctx).Info("Installed a CustomResourceDefinition", "name", name)
	}
	return nil
}

func embedded() ([]*unstructured.Unstructured, error) {
	paths, err := fs.Glob(config.CRDs, "crd/*.yaml")
	if err != nil {
		return nil, err
	}
	definitions := make([]*unstructured.Unstructured, len(paths))
	for i, path := range paths {
		manifest, err := config.CRDs.ReadFile(path)
		if err != nil {
			return nil, err
		}
		definitions[i] = &unstructured.Unstructured{}
		if err := yaml.Unmarshal(manifest, definitions[i]); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
	}
	return definitions, nil
}

func awaitEstablished(ctx context.Context, c client.Reader, name string) error {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, establishTimeout, true, func(ctx context.Context) (bool, error) {
		var definition apiextensionsv1.CustomResourceDefinition
		if err := c.Get(ctx, client.ObjectKey{Name: name}, &definition); err != nil {
			return false, err
		}
		return slices.ContainsFunc(definition.Status.Conditions, func(condition apiextensionsv1.CustomResourceDefinitionCondition) bool {
			return condition.Type == apiextensionsv1.Established && condition.Status == apiextensionsv1.ConditionTrue
		}), nil
	})
}
