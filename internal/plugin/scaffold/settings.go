package scaffold

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const discovery = "spring.cloud.nacos.discovery."

// settings are the Spring properties that a pod template shows. Those in the image or in a configuration server stay unseen.
type settings struct {
	// values are keyed by the relaxed name.
	values   map[string]string
	metadata map[string]string
}

// settingsOf reads the first container that has any Spring or Dubbo property.
func settingsOf(pod *corev1.PodSpec, dataOf configMaps) settings {
	for i := range pod.Containers {
		if s := containerSettings(&pod.Containers[i], dataOf); s.mention("spring.") || s.mention("dubbo.") {
			return s
		}
	}
	return settings{}
}

var (
	javaOptions = regexp.MustCompile(`(JAVA|JVM)\w*_(OPTS?|OPTIONS|ARGS)`)
	// A value ends at a space unless it is in quotes, because a shell's script is one argument.
	systemProperty = regexp.MustCompile(`(?:^|[\s"'])-D([^\s=]+)=("[^"]*"|'[^']*'|[^\s"';]*)`)
	argument       = regexp.MustCompile(`(?:^|[\s"'])--([^\s=]+)=("[^"]*"|'[^']*'|[^\s"';]*)`)
	metadataName   = regexp.MustCompile(`(?i)^` + regexp.QuoteMeta(discovery) + `metadata(?:\.?\[(.+)\]|\.(.+))$`)
)

// containerSettings reads the sources from the weakest to the strongest, as Spring ranks them.
func containerSettings(container *corev1.Container, dataOf configMaps) settings {
	s := settings{values: map[string]string{}, metadata: map[string]string{}}
	env := environmentOf(container, dataOf)
	var words []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if javaOptions.MatchString(name) {
			words = append(words, env[name])
		}
		property := name
		if !strings.Contains(name, ".") {
			property = strings.ToLower(strings.ReplaceAll(name, "_", "."))
		}
		s.set(property, expand(env[name], env))
	}
	line := expand(strings.Join(slices.Concat(words, container.Command, container.Args), " "), env)
	s.setOptions(systemProperty, line)
	s.setJSON("", json.RawMessage(s.values[relaxed("spring.application.json")]))
	s.setOptions(argument, line)
	return s
}

func (s settings) set(name, value string) {
	if key := metadataName.FindStringSubmatch(name); key != nil {
		s.metadata[key[1]+key[2]] = value
	}
	s.values[relaxed(name)] = value
}

func (s settings) setOptions(option *regexp.Regexp, line string) {
	for _, parts := range option.FindAllStringSubmatch(line, -1) {
		s.set(parts[1], strings.Trim(parts[2], `"'`))
	}
}

func (s settings) setJSON(name string, value json.RawMessage) {
	var fields map[string]json.RawMessage
	var text string
	switch {
	case json.Unmarshal(value, &fields) == nil:
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			s.setJSON(strings.TrimPrefix(name+"."+field, "."), fields[field])
		}
	case json.Unmarshal(value, &text) == nil:
		s.set(name, text)
	case name != "":
		s.set(name, string(value))
	}
}

var separators = strings.NewReplacer(".", "", "-", "", "_", "")

// relaxed gives one spelling to cluster-name, clusterName, CLUSTER_NAME and the like.
func relaxed(name string) string { return separators.Replace(strings.ToLower(name)) }

// get returns the first of the properties that is set, or "" if only the running pod knows its value.
func (s settings) get(names ...string) string {
	for _, name := range names {
		if value := s.values[relaxed(name)]; isUnresolved(value) {
			return ""
		} else if value != "" {
			return value
		}
	}
	return ""
}

func (s settings) isOff(name string) bool { return strings.EqualFold(s.get(name), "false") }

func (s settings) mention(prefix string) bool {
	prefix = relaxed(prefix)
	for name := range s.values {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// registersItself is a guess: an app that is told about Nacos's discovery registers there, unless told not to.
func (s settings) registersItself() bool {
	return (s.mention(discovery) || s.mention("spring.cloud.nacos.server-addr")) &&
		!s.isOff(discovery+"enabled") && !s.isOff(discovery+"register-enabled") &&
		!s.isOff("spring.cloud.service-registry.auto-registration.enabled")
}
