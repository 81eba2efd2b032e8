package cli

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

func TestColourSurroundsEscapedTextAndTakesNoWidth(t *testing.T) {
	rows := [][]Cell{{{Text: "a\x1b", Colour: Red}, {Text: "b"}}, Cells("é", "d")}
	for colour, want := range map[bool]string{
		false: "a\\x1b  b\né      d\n",
		true:  "\x1b[1;31ma\\x1b\x1b[0m  b\né      d\n",
	} {
		var out strings.Builder
		terminal := NewTerminal(&out)
		if colour {
			terminal.colour = true
		}
		if terminal.Table(rows); out.String() != want {
			t.Errorf("with colour %t: got %q, want %q", colour, &out, want)
		}
	}
}

func FuzzNoOutputSteersTheTerminal(f *testing.F) {
	for _, seed := range []string{"plain 订单 😀", "\x1b]0;title\a", "\u009b2J\x7f", "\xc2", "a\u202eb\u2028", "one\n\ttwo\r", `\u001b`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var line, asJSON, asYAML strings.Builder
		NewTerminal(&line).Linef("%s", text)
		if err := errors.Join(Encode(NewTerminal(&asJSON), JSON, text), Encode(NewTerminal(&asYAML), YAML, text)); err != nil {
			t.Fatal(err)
		}
		for _, output := range []string{line.String(), asJSON.String(), asYAML.String()} {
			if !utf8.ValidString(output) || strings.ContainsFunc(strings.ReplaceAll(output, "\n", ""), unsafeRune) {
				t.Errorf("%q was printed as %q", text, output)
			}
		}
		if strings.Count(line.String(), "\n") != 1 {
			t.Errorf("%q took several lines", text)
		}
		var decoded string
		if err := json.Unmarshal([]byte(asJSON.String()), &decoded); err != nil || decoded != string([]rune(text)) {
			t.Errorf("%q came back from JSON as %q (%v)", text, decoded, err)
		}
		if _, err := yaml.YAMLToJSON([]byte(asYAML.String())); err != nil {
			t.Errorf("%q is not YAML: %v", &asYAML, err)
		}
	})
}

func FuzzPodNameNeverLeavesItsPathSegment(f *testing.F) {
	for _, seed := range []string{"orders-0", "pod/orders-0", "pod/", "pod/../secrets/x", "-n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if name, err := PodName(arg); err == nil && (name == "" || !strings.HasSuffix(arg, name) || strings.ContainsAny(name, "/%? ")) {
			t.Errorf("%q was read as %q", arg, name)
		}
	})
}
