// Package chart checks what the Helm chart renders. test/e2e runs it on a real kubelet.
package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

const (
	release   = "nacos-registrar"
	namespace = "platform"
)

var chartFolder = filepath.Join(testenv.Root(), "charts", "nacos-registrar")

// everything turns on each option that needs no other project's CRDs.
const everything = `
nacos: {url: "https://nacos:8848", api: V3, authSecretName: login, tlsSecretName: ca, routes: {peers: [west]}, access: [{services: ["orders*"]}]}
installationID: "1234"
image: {repository: registry.invalid/registrar, tag: "1.0"}
imagePullSecrets: [{name: pull}]
extraEnv: [{name: NO_PROXY, value: nacos}]
podLabels: {team: platform, app.kubernetes.io/name: other}
podAnnotations: {note: "a: b"}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {}}
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {team: platform}}}]
priorityClassName: system-cluster-critical
webhook: {namespaceSelector: {matchLabels: {nacos: "on"}, matchExpressions: [{key: team, operator: Exists}]}}
watch: {enabled: true, tls: {secretName: watch}, maxWatchers: 1000000}
`

var helmPath = sync.OnceValues(func() (string, error) { return testenv.Tool("helm") })

// template runs `helm template` with the values, which are YAML.
func template(t *testing.T, name, values string) (string, error) {
	t.Helper()
	helm, err := helmPath()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), helm, "template", name, chartFolder, "--namespace", namespace, "--kube-version", "1.30.0", "--values", "-")
	cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(t.TempDir(), "none"))
	cmd.Stdin = strings.NewReader(values)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &complaints)
	}
	return string(output), nil
}

type manifests []*unstructured.Unstructured

func render(t *testing.T, values string) manifests {
	t.Helper()
	text, err := template(t, release, values)
	check(t, err)
	return parse(t, text)
}

func parse(t *testing.T, text string) (objects manifests) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var document runtime.RawExtension
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects
		}
		check(t, err)
		if document.Raw != nil {
			object := &unstructured.Unstructured{}
			check(t, object.UnmarshalJSON(document.Raw))
			objects = append(objects, object)
		}
	}
}

func (m manifests) ofKind(kind string) manifests {
	return slices.DeleteFunc(slices.Clone(m), func(object *unstructured.Unstructured) bool { return object.GetKind() != kind })
}

// find returns the object of that kind and name as a T.
func find[T any](t *testing.T, m manifests, kind, name string) (typed T) {
	t.Helper()
	for _, object := range m.ofKind(kind) {
		if object.GetName() == name {
			encoded, err := object.MarshalJSON()
			check(t, err)
			check(t, json.Unmarshal(encoded, &typed))
			return typed
		}
	}
	t.Fatalf("there is no %s %s", kind, name)
	return typed
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
