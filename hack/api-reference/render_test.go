package main

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func kindWith(name string, spec schema) apiextensionsv1.CustomResourceDefinition {
	root := &schema{Properties: map[string]schema{"spec": spec}}
	return apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Names:    apiextensionsv1.CustomResourceDefinitionNames{Kind: name},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root}}},
	}}
}

func TestASharedTypeIsListedOnce(t *testing.T) {
	port := schema{Type: "object", Required: []string{"name"}, Properties: map[string]schema{
		"name":   {Type: "string", Description: "A | B,\nor C.", MaxLength: new(int64(15))},
		"weight": {Type: "integer", Description: "Its share.", Default: &apiextensionsv1.JSON{Raw: []byte("1")}},
	}}
	spec := schema{Properties: map[string]schema{
		"ports": {Type: "array", Description: "The ports.", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &port}},
	}}
	text, err := render([]apiextensionsv1.CustomResourceDefinition{kindWith("First", spec), kindWith("Second", spec)})
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{
		"| `spec.ports[].name` | string, at most 15 characters | required | A \\| B, or C. |\n",
		"| `spec.ports[].weight` | integer | `1` | Its share. |\n",
		"| `spec.ports` | list of objects |  | The ports. It has the same fields as `spec.ports[]` of [First](#first). |\n",
	} {
		if n := strings.Count(text, row); n != 1 {
			t.Errorf("%q appears %d times in:\n%s", row, n, text)
		}
	}
}

func TestAFieldNeedsADescription(t *testing.T) {
	_, err := render([]apiextensionsv1.CustomResourceDefinition{kindWith("First", schema{Properties: map[string]schema{"url": {Type: "string"}}})})
	if err == nil || !strings.Contains(err.Error(), "spec.url of First") {
		t.Errorf("got %v, want an error that names the field", err)
	}
}
