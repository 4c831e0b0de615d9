package terminal

import "testing"

func TestCleanAndLine(t *testing.T) {
	for _, c := range []struct{ text, clean, line string }{
		{"0.1 → 0.2 ✓", "0.1 → 0.2 ✓", "0.1 → 0.2 ✓"},
		{"a\x1b[2Jb\a", `a\x1b[2Jb\a`, `a\x1b[2Jb\a`},
		{"a\r\n\tb", "a\\r\n\tb", `a\r\n\tb`},
		{"\u009b1m\u202e", `\u009b1m\u202e`, `\u009b1m\u202e`},
		{"\x9b1m", "\ufffd1m", "\ufffd1m"},
	} {
		if clean, line := Clean(c.text), Line(c.text); clean != c.clean || line != c.line {
			t.Errorf("%q: got %q and %q, want %q and %q", c.text, clean, line, c.clean, c.line)
		}
	}
}
