package scaffold

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

// unknown stands for a value that only the running pod has, such as a Secret's.
const unknown = "${?}"

// configMaps returns the data of one in the workload's namespace, or nil.
type configMaps func(name string) map[string]string

// environmentOf returns a container's variables as the kubelet would set them.
func environmentOf(container *corev1.Container, dataOf configMaps) map[string]string {
	env := map[string]string{}
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef != nil {
			for key, value := range dataOf(source.ConfigMapRef.Name) {
				env[source.Prefix+key] = value
			}
		}
	}
	for _, variable := range container.Env {
		value, known := expand(variable.Value, env), variable.ValueFrom == nil
		if !known && variable.ValueFrom.ConfigMapKeyRef != nil {
			ref := variable.ValueFrom.ConfigMapKeyRef
			value, known = dataOf(ref.Name)[ref.Key]
		}
		if !known {
			value = unknown
		}
		env[variable.Name] = value
	}
	return env
}

// reference matches the kubelet's $(NAME), a shell's $NAME, and ${NAME} with a shell's or Spring's default.
var reference = regexp.MustCompile(`\$\(([\w.-]+)\)|\$(\w+)|\$\{([\w.-]+)(:-?([^{}]*))?\}`)

// expand fills in the references that it can, and leaves the others.
func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		parts := reference.FindStringSubmatch(written)
		name, hasDefault, fallback := parts[1]+parts[2]+parts[3], parts[4] != "", parts[5]
		if value, set := env[name]; set {
			return value
		}
		if hasDefault {
			return fallback
		}
		return written
	})
}

func isUnresolved(value string) bool { return unresolved.MatchString(value) }

var unresolved = regexp.MustCompile(`\$[({\w]`)
