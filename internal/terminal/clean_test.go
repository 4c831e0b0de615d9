package terminal

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v2"
)

func TestCleanAndLine(t *testing.T) {
	for _, c := range []struct{ text, clean, line string }{
		{"0.1 → 0.2 ✓", "0.1 → 0.2 ✓", "0.1 → 0.2 ✓"},
		{"a\x1b[2Jb\a", `a\x1b[2Jb\a`, `a\x1b[2Jb\a`},
		{"a\r\n\tb", "a\\r\n  \tb", `a\r\n\tb`},
		{"\u009b1m\u202e", `\u009b1m\u202e`, `\u009b1m\u202e`},
		{"a\n ::error::b", "a\n   \\x3a:error::b", `a\n ::error::b`},
		{"a ##vso[b] [::1]", `a #\x23vso[b] [::1]`, `a #\x23vso[b] [::1]`},
		{"https://me:pw@a", "https://***@a", "https://***@a"},
		{"\x9b1m", "\ufffd1m", "\ufffd1m"},
	} {
		if clean, line := Clean(c.text), Line(c.text); clean != c.clean || line != c.line {
			t.Errorf("%q: got %q and %q, want %q and %q", c.text, clean, line, c.clean, c.line)
		}
	}
}

func TestDataStaysTextAndMeansTheSame(t *testing.T) {
	for _, text := range []string{
		"a\u202eb", "a\n\u2066b\n", "a\u2028b\u0085c\nd", "\U000e0041 😀",
		"\x1b[2J\x7f\u009b", "a\n::error::b", "a ##[error]b",
		strings.Repeat("word ", 16) + strings.Repeat("::error::b ", 20),
	} {
		value := map[string][]string{"list": {text, "off", "010", "a\nb"}, text: {"1.20"}}
		asJSON, _ := json.Marshal(value) //nolint:errchkjson // Strings always encode.
		asYAML, err := yaml.Marshal(value)
		if err == nil {
			asYAML, err = CleanYAML(asYAML)
		}
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		for document, decode := range map[string]func([]byte, any) error{
			string(CleanJSON(asJSON)): json.Unmarshal, string(asYAML): yaml.Unmarshal,
		} {
			var again map[string][]string
			if err := decode([]byte(document), &again); err != nil || !reflect.DeepEqual(again, value) {
				t.Errorf("%q reads back as %q, %v", text, again, err)
			}
			for line := range strings.SplitSeq(document, "\n") {
				if Line(line) != line {
					t.Errorf("%q gives the line %q", text, line)
				}
			}
		}
	}
}
