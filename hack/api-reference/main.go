// Command api-reference prints docs/api.md: the fields of the CRDs in the files that it is given, in that order.
// hack/generate runs it.
package main

import (
	"fmt"
	"os"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "api-reference:", err)
		os.Exit(1)
	}
}

func run(files []string) error {
	crds := make([]apiextensionsv1.CustomResourceDefinition, len(files))
	for i, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := yaml.UnmarshalStrict(text, &crds[i]); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	text, err := render(crds)
	if err != nil {
		return err
	}
	_, err = fmt.Print(text)
	return err
}
