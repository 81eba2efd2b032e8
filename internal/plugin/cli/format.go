package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// Format is the value of -o. The zero value is text for people.
type Format string

// The formats.
const (
	JSON Format = "json"
	YAML Format = "yaml"
	Wide Format = "wide"
)

// AddFlag registers -o.
func (f *Format) AddFlag(cmd *cobra.Command, choices ...Format) {
	AddChoice(cmd, f, "output", "o", "The format of the output.", choices...)
}

// Structured reports whether the format is for programs.
func (f *Format) Structured() bool { return *f == JSON || *f == YAML }

// Encode prints a value as JSON or YAML. Both encoders let some control characters through, so these
// are escaped here.
func Encode[T any](t *Terminal, format Format, value T) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	text := escapeJSON(buffer.String())
	if format == YAML {
		converted, err := yaml.JSONToYAML([]byte(text))
		if err != nil {
			return err
		}
		text = string(converted)
	}
	for line := range strings.Lines(text) {
		t.Linef("%s", strings.TrimSuffix(line, "\n"))
	}
	return nil
}

func escapeJSON(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r == '\n' || !unsafeRune(r) {
			escaped.WriteRune(r)
			continue
		}
		fmt.Fprintf(&escaped, `\u%04x`, r)
	}
	return escaped.String()
}
